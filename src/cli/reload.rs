//! `reload`: has the running daemon read its config again.

use super::output::{remark, say};
use crate::api::control::Client;
use crate::config::Home;
use crate::exit::{self, Exit};

/// Apply a changed config, keeping each connection that it does not affect
#[derive(clap::Args)]
#[command(after_help = "Example:\n  $EDITOR ~/.clawpost/config.json && clawpost reload")]
pub struct Args {}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let reloaded = Client::require(home)?.reload()?;
        let warnings =
            reloaded.map_err(|why| Exit::new(exit::CONFIG, format!("the old config stays: {why}")))?;
        warnings.iter().for_each(|warning| remark(format_args!("warning: {warning}")));
        say("reloaded");
        Ok(())
    }
}
