//! Getting an AMA2 token that a person approves in a browser.

use std::time::Instant;

use super::{TOKEN, connection, describe};
use crate::channels::ama2::signup::{self, Grant, Identity, Poll};
use crate::cli::output::{remark, say};
use crate::cli::prompt;
use crate::cli::setup::Session;
use crate::exit::{self, Exit};
use crate::failure::Failure;
use crate::net::{HttpClient, Url};
use crate::redact::Secret;
use crate::text::{one_line, span};

pub struct DeviceFlow<'a> {
    session: &'a mut Session,
    http: HttpClient,
    base: Url,
}

pub fn by_device_flow(
    session: &mut Session,
    run: impl FnOnce(DeviceFlow) -> Result<(), Exit>,
) -> Result<(), Exit> {
    // A stand-in, so that a fault in the rest of the config shows before AMA2 is asked for anything.
    session.draft.config.set(&TOKEN.path(), "ama_eat_still-to-come");
    let (config, http) = connection(session)?;
    if session.manner.dry_run {
        session.checks = false;
        session.notes.push("A real run gets the token from AMA2 first.".into());
        return Ok(());
    }
    run(DeviceFlow { session, http, base: config.server.base_url })
}

impl DeviceFlow<'_> {
    pub fn sign_up(mut self, name: &str) -> Result<(), Exit> {
        let grant = signup::start_signup(&self.http, &self.base, name.trim())?;
        let token = wait(&grant, || signup::poll_signup(&self.http, &self.base, &grant))?;
        self.keep(&token)?;
        if let Err(failure) = signup::acknowledge_signup(&self.http, &self.base, &grant) {
            remark(format_args!(
                "warning: AMA2 may keep its copy of the token until the code expires: {failure}"
            ));
        }
        Ok(())
    }

    pub fn log_in(mut self, wanted: Option<&str>) -> Result<(), Exit> {
        remark("This login is unverified. If it fails, use --sign-up or --key-stdin.");
        let grant = signup::start_login(&self.http, &self.base)?;
        let setup_token = wait(&grant, || signup::poll_login(&self.http, &self.base, &grant))?;
        let mut agents = signup::list_agents(&self.http, &self.base, &setup_token)?;
        let listed: Vec<_> = agents.iter().map(describe).collect();
        if let Some(wanted) = wanted {
            let names =
                |agent: &Identity| [Some(agent.actor_id.clone()), agent.name.clone(), agent.slug.clone()];
            agents.retain(|agent| {
                names(agent).iter().flatten().any(|name| name.eq_ignore_ascii_case(wanted.trim()))
            });
        }
        let chosen = match agents.len() {
            1 => 0,
            2.. if self.session.is_interactive() => {
                prompt::choose("Which agent?", &agents.iter().map(describe).collect::<Vec<_>>())?
            }
            _ => {
                return Err(Exit::new(
                    exit::USAGE,
                    format!("--log-in must name one of your agents: [{}]", listed.join("; ")),
                ));
            }
        };
        self.keep(&signup::mint(&self.http, &self.base, &setup_token, &agents[chosen])?)
    }

    /// Saved at once, since AMA2 gives it only this one time.
    fn keep(&mut self, token: &Secret) -> Result<(), Exit> {
        let draft = &mut self.session.draft;
        draft.config.set(&TOKEN.path(), token.expose());
        draft.save()?;
        draft.original = draft.config.clone();
        say(format_args!("Approved. The token is saved in {}.", draft.home.config().display()));
        Ok(())
    }
}

fn wait(grant: &Grant, poll: impl Fn() -> Result<Poll, Failure>) -> Result<Secret, Exit> {
    say(format_args!("Open this page, and approve the code {}:", one_line(&grant.user_code, 80)));
    say(format_args!("  {}", one_line(&grant.approval_url, 2000)));
    say(format_args!("Waiting for up to {}…", span(grant.expires_in)));
    let (deadline, mut pause) = (Instant::now() + grant.expires_in, grant.poll_interval);
    while Instant::now() < deadline {
        std::thread::sleep(pause);
        match poll() {
            Ok(Poll::Pending(next)) => pause = next,
            Ok(Poll::Approved(token)) => return Ok(token),
            Ok(Poll::Denied) => {
                return Err(Exit::new(exit::FAILED, "the request was denied; nothing was saved"));
            }
            Ok(Poll::Expired | Poll::Delivered) => break,
            Err(failure) if failure.is_final() => return Err(failure.into()),
            Err(failure) => remark(format_args!("trying again: {}", one_line(&failure.message, 400))),
        }
    }
    Err(Exit::new(exit::TRY_AGAIN, "the code has expired; run the command again for a new one"))
}
