//! `notify`, and the routing flags that `ask` takes too.

use super::output::say_receipt;
use super::prompt::text_or_input;
use crate::api::NewNotice;
use crate::api::control::{Client, Request};
use crate::config::Home;
use crate::exit::Exit;

/// Tell the owner something; exit 0 means that it is on disk
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  clawpost notify --title \"Backup\" --key \"backup-$(date +%F)\" \"It took 4 minutes.\""
)]
pub struct Args {
    #[arg(long)]
    title: Option<String>,
    /// Send it once, however often this command is repeated within a week
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    routing: Routing,
    /// The text, or - to read it from standard input
    text: String,
}

/// What `notify` and `ask` share.
#[derive(clap::Args)]
pub struct Routing {
    /// fmsg, ama2, hooks, or a hooks route's name [default: notices.route, else a homeChannel, else hooks]
    #[arg(long)]
    route: Option<String>,
    /// Another address than the route's own
    #[arg(long, value_name = "ADDR", allow_hyphen_values = true)]
    to: Option<String>,
    /// The job that this belongs to; within one run, equal calls count as one
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The name of the program that sends it
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let notice = self.routing.notice(self.title.unwrap_or_default(), self.text, self.key)?;
        say_receipt(&Client::require(home)?.ask(&Request::Notify(notice))?);
        Ok(())
    }
}

impl Routing {
    pub fn notice(self, title: String, text: String, key: Option<String>) -> Result<NewNotice, Exit> {
        let Self { route, to, run, agent } = self;
        Ok(NewNotice { title, body: text_or_input(text)?, key, route, to, agent, run })
    }
}
