//! `setup`: a file of flags and questions for each thing that can be set up, around one [`Session`].

mod ama2;
mod approvals;
mod credential;
mod finish;
mod fmsg;
mod gather;
mod hooks;
mod plugin;
mod session;

use std::path::PathBuf;

pub(super) use session::{Handover, Manner, Session};

use super::prompt;
use crate::channels::fmsg::address;
use crate::config::Home;
use crate::exit::{self, Exit};

/// Connect a channel, and put the plugin into OpenClaw; a rerun changes only what is asked
///
/// In a terminal it asks for what the flags leave open. A secret is never an argument.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  clawpost setup\n  clawpost setup fmsg --allow @friend@example.com --dry-run"
)]
pub struct Args {
    #[command(subcommand)]
    subject: Option<Subject>,
    #[command(flatten)]
    manner: Manner,
    /// Save without asking the server whether it takes the credential
    #[arg(long, global = true, help_heading = "How")]
    no_check: bool,
    /// Where the plugin reaches the daemon [default: link.sock in the home]
    #[arg(long, global = true, value_name = "SOCKET", help_heading = "For a gateway under another user")]
    link_path: Option<PathBuf>,
    /// A group that both users are in; OpenClaw's side is then left to the gateway's user
    #[arg(long, global = true, value_name = "GROUP", help_heading = "For a gateway under another user")]
    link_group: Option<String>,
}

#[derive(clap::Subcommand)]
enum Subject {
    Fmsg(fmsg::Args),
    Ama2(ama2::Args),
    Hooks(hooks::Args),
    Approvals(approvals::Args),
    Plugin(plugin::Args),
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let name = home.dir().file_name().unwrap_or_default().to_string_lossy();
        if address::is_valid(&name) && !home.dir().exists() {
            return Err(Exit::new(
                exit::USAGE,
                "--home is a directory; give your address with --home-channel",
            ));
        }
        let mut session = Session::open(home, self.manner)?;
        session.checks = !self.no_check;
        if let Some(path) = &self.link_path {
            session.draft.config.set(&["link", "path"], session::full_path(path)?);
        }
        if let Some(group) = self.link_group {
            session.draft.config.set(&["link", "group"], group);
        }
        if !matches!(self.subject, Some(Subject::Approvals(_))) {
            session.find_openclaw()?;
        }
        match self.subject.map_or_else(|| choose(&session), Ok)? {
            Subject::Fmsg(args) => args.run(session),
            Subject::Ama2(args) => args.run(session),
            Subject::Hooks(args) => args.run(session),
            Subject::Approvals(args) => args.run(session),
            Subject::Plugin(args) => args.run(session),
        }
    }
}

fn choose(session: &Session) -> Result<Subject, Exit> {
    if !session.is_interactive() {
        return match session.draft.config.get(&["channels"]) {
            _ if session.has_rival("fmsg") => Ok(Subject::Fmsg(Default::default())),
            Some(_) => Ok(Subject::Plugin(Default::default())),
            None => Err(Exit::new(exit::USAGE, "name what to set up: fmsg, ama2, hooks or approvals")),
        };
    }
    let subjects = [
        (["channels", "fmsg"], "fmsg       federated mail", Subject::Fmsg(Default::default())),
        (["channels", "ama2"], "ama2       the AMA2 network", Subject::Ama2(Default::default())),
        (
            ["channels", "hooks"],
            "hooks      notices to a chat of OpenClaw's",
            Subject::Hooks(Default::default()),
        ),
        (
            ["approvals", "secretHash"],
            "approvals  questions that only you can answer",
            Subject::Approvals(Default::default()),
        ),
    ];
    let label = |(path, label, _): &([&str; 2], &str, Subject)| match session.draft.config.get(path) {
        Some(_) => format!("{label} (set up already)"),
        None if session.has_rival(path[1]) => format!("{label} (its Node plugin is in use)"),
        None => label.to_string(),
    };
    let mut labels: Vec<_> = subjects.iter().map(label).collect();
    labels.push("plugin     only write the plugin again, as after an upgrade".into());
    let chosen = subjects.into_iter().nth(prompt::choose("What do you want to set up?", &labels)?);
    Ok(chosen.map_or(Subject::Plugin(Default::default()), |(.., subject)| subject))
}
