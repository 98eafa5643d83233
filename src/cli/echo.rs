//! `echo`: runs the stand-in agent.

use std::io;
use std::time::Duration;

use crate::agent::echo::Echo;
use crate::config::Home;
use crate::daemon::LinkSettings;
use crate::exit::{self, Exit};

/// Stand in for the agent: answer each message with its own text and files, and print each turn as JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost echo --delay 2000 --owner fmsg:@me@example.com")]
pub struct Args {
    /// How long each turn takes
    #[arg(long, value_name = "MS", default_value_t = 0)]
    delay: u32,
    /// Who has owner rights; can be repeated
    #[arg(long, value_name = "CHANNEL:ID")]
    owner: Vec<String>,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let echo = Echo { delay: Duration::from_millis(self.delay.into()), owners: self.owner };
        match echo.run(&LinkSettings::load(home)?.path, &mut io::stdout()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Exit::new(exit::FAILED, error)),
            _ => Ok(()),
        }
    }
}
