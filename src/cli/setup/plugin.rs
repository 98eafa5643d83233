//! `setup plugin`: OpenClaw's side alone.

use std::path::{Path, PathBuf};

use super::finish::gateway_steps;
use super::session::Session;
use crate::cli::output::say;
use crate::cli::prompt::text_or_input;
use crate::config::read_text_file;
use crate::exit::{self, Exit};
use crate::setup::{Rewiring, Wiring};

/// Write the plugin again and enable it in OpenClaw, as after an upgrade
#[derive(clap::Args, Default)]
#[group(id = "plugin")]
#[command(
    after_help = "Example:\n  clawpost setup plugin\n  sudo cat /var/lib/clawpost/wiring.json | clawpost setup plugin --from -"
)]
pub struct Args {
    /// Do OpenClaw's side of an earlier set-up, from the wiring.json that it left; - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Args {
    pub fn run(self, session: Session) -> Result<(), Exit> {
        let Some(file) = &self.from else {
            if session.draft.settings()?.channels.is_empty() {
                return Err(Exit::new(exit::CONFIG, "no channel is configured; run `clawpost setup`"));
            }
            return session.finish();
        };
        let wiring = read(file)?;
        let openclaw = session.openclaw.as_ref().ok_or_else(|| {
            Exit::new(
                exit::FAILED,
                "OpenClaw was not found; run this as the gateway's user, with --openclaw PATH",
            )
        })?;
        let rewiring = Rewiring::plan(&wiring, openclaw, &session.draft.home)?;
        if session.agree(rewiring.describe(), &session.draft.settings()?)? {
            session.draft.save()?;
            let steps = gateway_steps(openclaw, wiring.needed, rewiring.apply()?);
            say("Done.");
            steps.iter().for_each(|step| say(format_args!("Next: {step}")));
        }
        Ok(())
    }
}

fn read(file: &Path) -> Result<Wiring, Exit> {
    let text = match file == Path::new("-") {
        true => text_or_input("-".into())?,
        false => read_text_file(file)?
            .ok_or_else(|| Exit::new(exit::USAGE, format!("there is no {}", file.display())))?,
    };
    serde_json::from_str(&text)
        .map_err(Exit::cannot(exit::USAGE, "read that as a wiring.json of this version"))
}
