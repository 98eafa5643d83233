//! `ledger verify`, `repair` and `compact`.

use std::sync::Arc;
use std::time::Duration;

use super::offline::{lock, require_ledger, while_stopped};
use super::output::{Progress, bytes, say};
use crate::api::control::{Client, Request};
use crate::config::Home;
use crate::engine::Record;
use crate::exit::Exit;
use crate::ledger::{self, Ledger, OsDisk, Scanned};
use crate::office::{self, wall_time};

/// Look after the ledger
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost ledger verify")]
pub struct Args {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Check every line and change nothing; exit 65 if it is damaged
    #[command(after_help = "Example:\n  clawpost ledger verify")]
    Verify,
    /// Rebuild a damaged ledger from its sound lines, keeping the original beside it
    #[command(
        after_help = "Example:\n  clawpost stop --hold; clawpost ledger repair; clawpost stop --release"
    )]
    Repair,
    /// Drop what is no longer needed, now; the daemon also does this by itself
    #[command(after_help = "Example:\n  clawpost ledger compact")]
    Compact,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        if matches!(self.task, Task::Repair) && office::has_ledger(home).is_err() {
            return start_anew(home);
        }
        require_ledger(home)?;
        match self.task {
            Task::Verify => verify(home).map(|sound| say(describe(&sound))).map_err(Exit::from),
            Task::Repair => repair(home),
            Task::Compact => {
                let (before, after) = match Client::connect(home)? {
                    Some(mut daemon) => daemon.ask(&Request::Compact)?,
                    None => while_stopped(home, |office| Ok(office.compact(Duration::from_secs(3600))?))?,
                };
                say(format_args!("compacted from {} to {}", bytes(before), bytes(after)));
                Ok(())
            }
        }
    }
}

fn verify(home: &Home) -> Result<Scanned, ledger::Error> {
    ledger::scan(&OsDisk::read_only(home.dir()), |line| Record::parse(line).map(drop))
}

fn describe(sound: &Scanned) -> String {
    let torn = match sound.torn_bytes {
        0 => String::new(),
        torn => {
            format!("; the last {} are an unfinished write, which a start cuts off and saves", bytes(torn))
        }
    };
    format!("the ledger is sound: {} records, {}{torn}", sound.records, bytes(sound.bytes))
}

fn start_anew(home: &Home) -> Result<(), Exit> {
    let _lock = lock(home)?;
    Ledger::open(Arc::new(OsDisk::new(home.dir())), wall_time(), |_| Ok(()))?;
    say("started a new ledger; what was open in the lost one is gone, and its files go at the next start");
    Ok(())
}

fn repair(home: &Home) -> Result<(), Exit> {
    let _lock = lock(home)?;
    match verify(home) {
        Ok(sound) => {
            say(format_args!("nothing to repair; {}", describe(&sound)));
            return Ok(());
        }
        Err(ledger::Error::Damaged { .. }) => {}
        Err(other) => return Err(other.into()),
    }
    let (disk, mut progress) = (Arc::new(OsDisk::new(home.dir())), Progress::new("repairing"));
    let repaired = ledger::repair(
        disk,
        wall_time(),
        |before| Record::Repaired { before },
        |share| progress.show(share),
    )?;
    say(format_args!(
        "kept {} records and dropped {} unreadable lines",
        repaired.kept, repaired.unreadable_lines
    ));
    say(format_args!("the original is saved as {}", repaired.original));
    say("entries that may have lost records end as uncertain at the next start; see `clawpost queue`");
    Ok(())
}
