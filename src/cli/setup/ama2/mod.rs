//! `setup ama2`: the server, a token, owners and the identity block.

mod device_flow;

use std::path::PathBuf;

use super::credential::{self, Slot};
use super::gather::{Field, url};
use super::session::{Session, full_path};
use crate::channels::ama2::Config;
use crate::channels::ama2::signup::{self, Identity};
use crate::cli::prompt;
use crate::exit::{self, Exit};
use crate::net::{Dialler, HttpClient, NetSettings};
use crate::setup::{identity, migration};
use crate::text::one_line;
use device_flow::by_device_flow;

/// Connect to AMA2, and tell the agent in AGENTS.md who it is there
///
/// AMA2 does not publish its frames, and this channel has not met a real server.
#[derive(clap::Args, Default, PartialEq)]
#[group(id = "ama2")]
#[command(
    after_help = "Example:\n  clawpost setup ama2 --sign-up Juno\n  clawpost setup ama2 --key-stdin < token.txt"
)]
pub struct Args {
    /// The server [default: https://api.ama2.me]
    #[arg(long, alias = "base-url")]
    url: Option<String>,
    /// Make a new agent by this name, once you approve it in a browser
    #[arg(long, value_name = "NAME", conflicts_with_all = ["credential", "log_in", "runtime_id"])]
    sign_up: Option<String>,
    /// Log in, and make a token for an agent that you have (unverified: AMA2 does not publish this flow)
    #[arg(long, value_name = "AGENT", conflicts_with_all = ["credential", "runtime_id"])]
    log_in: Option<Option<String>>,
    /// Use hosted mode, with this runtime and its credential
    #[arg(long, value_name = "ID")]
    runtime_id: Option<String>,
    /// Give owner rights in OpenClaw to this actor id, or with `owner` to whoever AMA2 marks as the agent's owner
    #[arg(long, value_name = "ID")]
    owner: Vec<String>,
    /// Where AGENTS.md is [default: the workspace of the agent that answers on ama2]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Take over from AMA2's own plugin, and disable it
    #[arg(long)]
    replace_plugin: bool,
    /// Do not carry over that plugin's settings
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    token: credential::Args,
}

const NAME: &str = "ama2";
const TOKEN: Slot = Slot { channel: NAME, key: "credential", name: "agent token" };
const URL: Field = Field {
    path: &["channels", NAME, "baseUrl"],
    flag: "--url",
    question: "URL of the AMA2 server",
    required: false,
    parse: url,
};

impl Args {
    pub fn run(self, mut session: Session) -> Result<(), Exit> {
        let is_new = session.draft.config.get(&["channels", NAME]).is_none();
        self.displace_rival(&mut session)?;
        let mut reviewed = self == Self::default();
        if let Some(openclaw) = session.openclaw.as_ref().filter(|_| is_new && !self.fresh) {
            reviewed &= !migration::carry_over(&mut session.draft, openclaw, NAME, &[])?;
        }
        let config = &mut session.draft.config;
        if config.get(URL.path).or(config.get(&["channels", NAME, "wsUrl"])).is_none() {
            config.set(URL.path, "https://api.ama2.me");
        }
        if let Some(id) = &self.runtime_id {
            config.set(&["channels", NAME, "mode"], "hosted");
            config.set(&["channels", NAME, "runtimeId"], id.trim());
        }
        session.gather(NAME, |session, again| {
            let flags = if again { &Self::default() } else { &self };
            session.settle(&URL, flags.url.as_deref(), reviewed || again)?;
            flags.get_token(session, reviewed || again)
        })?;

        let owner = |id: &String| format!("{NAME}:{}", id.trim().to_lowercase().trim_start_matches("ama2:"));
        session.wishes.owners.extend(self.owner.iter().map(owner));
        if self.owner.is_empty() && (is_new || reviewed) {
            session.offer_ownership(format!("{NAME}:owner"), "whoever AMA2 marks as this agent's owner")?;
        }
        if is_new && session.wishes.owners.is_empty() {
            let fix = "`clawpost setup ama2 --owner owner` gives the agent's owner full rights";
            session
                .notes
                .push(format!("Anyone may write on AMA2. Guests can chat, and get no tools. {fix}."));
        }
        session.wishes.workspace = self.workspace.as_deref().map(full_path).transpose()?.map(PathBuf::from);
        match who_am_i(&session) {
            Ok(me) => session.wishes.identity = Some(identity::statement(&describe(&me))),
            Err(why) => session.notes.push(format!("AGENTS.md is left as it is: {}.", why.message)),
        }
        session.finish()
    }

    fn displace_rival(&self, session: &mut Session) -> Result<(), Exit> {
        if !session.has_rival(NAME) {
            session.wishes.swap_plugin = self.replace_plugin;
            return Ok(());
        }
        let warning = "AMA2's own plugin is in use, and clawpost's frames have not met a real AMA2 server";
        if !(self.replace_plugin
            || session.is_interactive() && prompt::confirm(&format!("{warning}. Replace it?"), false)?)
        {
            return Err(Exit::new(
                exit::FAILED,
                format!("{warning}; give --replace-plugin to replace it all the same"),
            ));
        }
        session.wishes.swap_plugin = true;
        session.refuse_beside_running_rival(NAME)
    }

    fn get_token(&self, session: &mut Session, reviewed: bool) -> Result<(), Exit> {
        match (&self.sign_up, &self.log_in) {
            (Some(name), _) => return by_device_flow(session, |flow| flow.sign_up(name)),
            (_, Some(agent)) => return by_device_flow(session, |flow| flow.log_in(agent.as_deref())),
            _ if self.token.is_given() || !session.is_interactive() => {
                return self.token.settle(session, TOKEN, false).map_err(|why| match self.token.is_given() {
                    true => why,
                    false => Exit::new(why.code, format!("{}, or get one with --sign-up NAME", why.message)),
                });
            }
            _ if TOKEN.is_kept(session, reviewed)? => return Ok(()),
            _ => {}
        }
        let ways = [
            "Make a new agent; you approve it in a browser",
            "Use a token that you have",
            "Log in, and pick an agent that you have (unverified: AMA2 does not publish this flow)",
        ];
        match prompt::choose("Which agent is this?", &ways)? {
            0 => {
                let name = prompt::text("The new agent's name")?;
                by_device_flow(session, |flow| flow.sign_up(&name))
            }
            1 => credential::Args::ask(session, TOKEN),
            _ => by_device_flow(session, |flow| flow.log_in(None)),
        }
    }
}

fn who_am_i(session: &Session) -> Result<Identity, Exit> {
    let (Config { server, .. }, http) = connection(session)?;
    let token = server.credential.value.filter(|_| session.checks);
    let token = token.ok_or_else(|| Exit::new(exit::FAILED, "AMA2 was not asked who the agent is"))?;
    Ok(signup::who_am_i(&http, &server.base_url, &token, server.runtime_id.as_deref())?)
}

fn connection(session: &Session) -> Result<(Config, HttpClient), Exit> {
    let net = session.draft.read(&[], NetSettings::read)?;
    Ok((session.draft.channel(NAME, Config::read)?, HttpClient::new(&Dialler::new(net))))
}

fn describe(agent: &Identity) -> String {
    let name = agent.name.iter().map(|name| format!("{}, ", one_line(name, 50)));
    let slug = agent.slug.iter().map(|slug| format!("@{}, ", one_line(slug, 30)));
    format!("{}actor id {}", name.chain(slug).collect::<String>(), one_line(&agent.actor_id, 40))
}
