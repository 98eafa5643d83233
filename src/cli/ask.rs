//! `ask`: stores a question, and waits for its decision across restarts of the daemon.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::notify::Routing;
use super::output::{remark, say, say_json};
use crate::api::control::{Client, Request};
use crate::api::{Asked, Progress, Terms};
use crate::config::Home;
use crate::engine::{Choice, Decision, MINUTE, Outcome};
use crate::exit::{self, Exit};
use crate::office::{iso_time, wall_time};
use crate::text::{parse_span, random_id};

const EXPIRED: u8 = 2;
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// Cron brings a daemon back within a minute, perhaps with an answer that came in time.
const GRACE: u64 = 2 * MINUTE;

/// Ask the owner and wait: exit 0 if approved, 1 if denied, 2 if it expired
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clawpost ask --title \"Deploy?\" && ./deploy\n  \
    region=$(clawpost ask --title \"Where?\" --option eu=Europe --option us=America)")]
pub struct Args {
    #[arg(long)]
    title: String,
    /// Run again with the same key and text, it takes up the same request until its decision is collected
    #[arg(long)]
    key: Option<String>,
    /// How long the owner has, such as 90s, 10m or 2d
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse_span)]
    timeout: Duration,
    /// Something to choose from; can be repeated. The chosen ids are printed, one a line
    #[arg(long, value_name = "ID=LABEL", value_parser = choice)]
    option: Vec<Choice>,
    /// Let the owner choose several options
    #[arg(long, requires = "option")]
    multiple: bool,
    /// Print the whole decision as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    routing: Routing,
    /// More about the request, or - to read it from standard input
    text: Option<String>,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let notice = self.routing.notice(self.title, self.text.unwrap_or_default(), self.key)?;
        let timeout_ms = Some(self.timeout.as_millis() as u64);
        let terms = Terms { timeout_ms, options: self.option, multiple: self.multiple };
        let asked: Asked = Client::require(home)?.ask(&Request::Ask(notice, terms))?;
        let (id, again) = (&asked.id, if asked.repeat { ", which was asked before," } else { "" });
        remark(format_args!("request {id}{again} waits for the owner until {}", iso_time(asked.expires_at)));
        if !asked.answerable {
            remark("nobody can answer it yet: run `clawpost setup approvals`");
        }
        let decision = wait(home, &asked)?;
        match self.json {
            true => say_json(&decision.to_json(id)),
            false if decision.selected.is_empty() => say(decision.status()),
            false => decision.selected.iter().for_each(say),
        }
        remark(&decision);
        match decision.outcome {
            Outcome::Approved => Ok(()),
            Outcome::Expired => Err(Exit::new(EXPIRED, "")),
            _ => Err(Exit::new(exit::FAILED, "")),
        }
    }
}

/// Only this process has the ticket, so a crash of the daemon neither loses the decision nor doubles it.
fn wait(home: &Home, asked: &Asked) -> Result<Decision, Exit> {
    let mut known = Progress::Pending;
    while known != Progress::Decided {
        let now = persist(home, asked, &Request::Watch(asked.id.clone(), known))?;
        if std::mem::replace(&mut known, now) != now && now == Progress::Undelivered {
            remark("the request may not have reached the owner; `clawpost queue` says why");
        }
    }
    persist(home, asked, &Request::Collect { id: asked.id.clone(), ticket: random_id(26) })
}

/// Repeats a request across restarts of the daemon.
fn persist<T: DeserializeOwned>(home: &Home, asked: &Asked, request: &Request) -> Result<T, Exit> {
    let mut lost_at = None;
    loop {
        let failure = match Client::require(home).and_then(|mut client| client.ask(request)) {
            Ok(answer) => return Ok(answer),
            Err(failure) if failure.is_final() => return Err(Exit::new(exit::TRY_AGAIN, failure)),
            Err(failure) => failure,
        };
        let since = *lost_at.get_or_insert_with(|| {
            remark("clawpost has stopped; the request is stored, and this command waits for it to return");
            wall_time()
        });
        if wall_time() > asked.expires_at.max(since) + GRACE {
            return Err(Exit::new(exit::TRY_AGAIN, format!("no decision could be collected: {failure}")));
        }
        std::thread::sleep(LOOK_AGAIN);
    }
}

fn choice(text: &str) -> Result<Choice, String> {
    let (id, label) = text.split_once('=').unwrap_or((text, text));
    Ok(Choice { id: id.trim().into(), label: label.trim().into(), detail: String::new() })
}
