use std::fs;
use std::io::ErrorKind;

use super::output::say;
use crate::api::control::{Client, Request};
use crate::config::{Home, write_private};
use crate::daemon::hold_file;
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
            return match fs::remove_file(hold_file(home)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(Exit::cannot(exit::DISK, "end the hold")(error))
                }
                _ => {
                    say("released: `clawpost run` starts the daemon again");
                    Ok(())
                }
            };
        }
        if self.hold {
            let held = home.create().and_then(|()| write_private(&hold_file(home), b""));
            held.map_err(Exit::cannot(exit::DISK, "put the home on hold"))?;
        }
        let daemon = Client::connect(home)?;
        let state = if daemon.is_some() { "stopped" } else { "not running" };
        if let Some(mut daemon) = daemon {
            // A daemon that dies before it answers has stopped too.
            let _ = daemon.ask::<bool>(&Request::Stop);
            daemon.wait_for_close();
        }
        say(format_args!(
            "{state}{}",
            if self.hold { ", and on hold until `clawpost stop --release`" } else { "" }
        ));
        Ok(())
    }
}
