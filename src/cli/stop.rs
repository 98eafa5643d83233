//! `stop`, and the hold that keeps a supervisor from starting another daemon.

use std::fs;
use std::io::ErrorKind;

use super::output::say;
use crate::api::control::{Client, Request};
use crate::config::{Home, write_private};
use crate::exit::{self, Exit};

/// Let the daemon finish what it is doing, for up to 5 s, and wait for it to exit
#[derive(clap::Args)]
#[command(
    after_help = "Example, for work that cron must not interrupt:\n  clawpost stop --hold; clawpost ledger repair; clawpost stop --release"
)]
pub struct Args {
    /// Also make `run` do nothing until `stop --release`
    #[arg(long)]
    hold: bool,
    /// Let `run` start the daemon again
    #[arg(long, conflicts_with = "hold")]
    release: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        if self.release {
            return release(home).map(|()| say("released: `clawpost run` starts the daemon again"));
        }
        if self.hold {
            hold(home)?;
        }
        let state = if stop(home)? { "stopped" } else { "not running" };
        say(format_args!(
            "{state}{}",
            if self.hold { ", and on hold until `clawpost stop --release`" } else { "" }
        ));
        Ok(())
    }
}

/// Stops the daemon, and keeps cron from starting another until `work` is done.
pub fn while_held<R>(home: &Home, work: impl FnOnce() -> Result<R, Exit>) -> Result<R, Exit> {
    let was_held = home.hold_file().exists();
    let result = hold(home).and_then(|()| stop(home)).and_then(|_| work());
    if !was_held {
        release(home)?;
    }
    result
}

/// Whether a daemon was running.
fn stop(home: &Home) -> Result<bool, Exit> {
    let Some(mut daemon) = Client::connect(home)? else { return Ok(false) };
    // A daemon that dies before it answers has stopped too.
    let _ = daemon.ask::<bool>(&Request::Stop);
    daemon.wait_for_close();
    Ok(true)
}

fn hold(home: &Home) -> Result<(), Exit> {
    let held = home.create().and_then(|()| write_private(&home.hold_file(), b""));
    held.map_err(Exit::cannot(exit::DISK, "put the home on hold"))
}

fn release(home: &Home) -> Result<(), Exit> {
    match fs::remove_file(home.hold_file()) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Exit::cannot(exit::DISK, "end the hold")(error))
        }
        _ => Ok(()),
    }
}
