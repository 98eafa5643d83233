//! `queue`: its tasks, and the filter that they share.

mod change;
mod list;

use super::entries::{Entries, Heading, blank_engine, state};
use crate::config::Home;
use crate::engine::{EntryId, Standing};
use crate::exit::Exit;
use change::{Action, Chosen};
use list::List;

/// Show what waits and what went wrong, and retry or drop it; the daemon need not be running
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Example:\n  clawpost queue --state failed\n  clawpost queue retry 41")]
pub struct Args {
    #[command(subcommand)]
    task: Option<Task>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Subcommand)]
enum Task {
    /// List the open entries and those that went wrong; the same as `queue` alone
    #[command(after_help = "Example:\n  clawpost queue list --json | jq '.[].reason'")]
    List(List),
    /// Try a waiting entry now, or one that went wrong again as a new entry
    #[command(after_help = "Example:\n  clawpost queue retry --all --state suppressed")]
    #[command(override_usage = "clawpost queue retry <ID>... | --all [OPTIONS]")]
    Retry(Chosen),
    /// End an open entry, or take one that went wrong off the list
    #[command(after_help = "Example:\n  clawpost queue drop 41 57")]
    #[command(override_usage = "clawpost queue drop <ID>... | --all [OPTIONS]")]
    Drop(Chosen),
}

#[derive(clap::Args)]
struct Filter {
    /// Only this channel's entries
    #[arg(long)]
    channel: Option<String>,
    /// Only entries in this state
    #[arg(long, value_parser = STATES, ignore_case = true)]
    state: Option<String>,
}

const STATES: [&str; 19] = [
    "fetching",
    "waiting",
    "running",
    "replying",
    "sending",
    "asking",
    "answered",
    "silent",
    "sent",
    "admitted",
    "delivered",
    "approved",
    "rejected",
    "denied",
    "dropped",
    "suppressed",
    "failed",
    "expired",
    "uncertain",
];

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        match self.task.unwrap_or(Task::List(self.list)) {
            Task::List(list) => list.run(home),
            Task::Retry(chosen) => chosen.run(home, Action::Retry),
            Task::Drop(chosen) => chosen.run(home, Action::Drop),
        }
    }
}

impl Filter {
    /// The ledger, and those of its listed entries that pass, oldest first.
    fn find(&self, home: &Home) -> Result<(Entries, Vec<(EntryId, Standing)>), Exit> {
        let passes = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.trim().eq_ignore_ascii_case(found))
        };
        let (mut engine, mut on_channel) = (blank_engine(home), Vec::new());
        let entries = Entries::scan(home, |line| {
            let record = engine.replay(line)?;
            let heading =
                Heading::of(line, &record).filter(|heading| passes(&self.channel, &heading.channel));
            on_channel.extend(heading.map(|heading| heading.entry));
            Ok(record)
        })?;
        let standings = on_channel.into_iter().filter_map(|entry| Some((entry, engine.standing(entry)?)));
        let found = standings.filter(|(_, standing)| passes(&self.state, &state(*standing))).collect();
        Ok((entries, found))
    }
}

fn needs_attention(standing: Standing) -> bool {
    matches!(standing, Standing::Ended { needs_attention: true, .. })
}
