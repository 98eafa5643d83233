//! `check`: prints the findings of `setup::check`.

use serde_json::json;

use super::output::{say, say_json, say_table};
use crate::config::Home;
use crate::exit::{self, Exit};
use crate::setup::check::{Level, examine};

/// Try the config, credentials, servers, disk and plugin, and change nothing
///
/// Exit 0 if nothing fails, 78 if the config cannot be used, and 1 if anything else fails.
#[derive(clap::Args)]
#[command(
    after_help = "Example, with what cron would have:\n  env -i HOME=\"$HOME\" /usr/local/bin/clawpost check"
)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let findings = examine(home);
        let failed = || findings.iter().filter(|finding| finding.level == Level::Fail);
        if self.json {
            say_json(&json!({"ok": failed().count() == 0, "findings": findings}));
        } else {
            let mut rows = Vec::new();
            for finding in &findings {
                rows.push([finding.level.label().into(), finding.subject.into(), finding.message.clone()]);
                rows.extend(
                    finding.fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]),
                );
            }
            say_table(&rows);
            let warnings = findings.iter().filter(|finding| finding.level == Level::Warn).count();
            say(format_args!("\n{} failure(s), {warnings} warning(s)", failed().count()));
        }
        match failed().next() {
            Some(first) if first.subject == "config" => Err(Exit::new(exit::CONFIG, "")),
            Some(_) => Err(Exit::new(exit::FAILED, "")),
            None => Ok(()),
        }
    }
}
