//! The diagnosis behind `check`. It changes nothing, and each finding comes with its fix.

mod agent;
mod machine;

use std::time::Duration;

use serde::Serialize;

use super::{Draft, OpenClaw};
use crate::api::Status;
use crate::api::control::Client;
use crate::config::Home;
use crate::daemon::Settings;
use crate::failure::{Class, Failure};
use crate::net::Dialler;
use crate::redact::redact;
use crate::text::one_line;

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: &'static str,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// It works, but perhaps not as meant.
    Warn,
    Fail,
}

pub fn examine(home: &Home) -> Vec<Finding> {
    let mut report = Report::default();
    let read = Settings::load(home).and_then(|settings| Ok((settings, Draft::open(home)?)));
    let (settings, draft) = match read {
        Ok((settings, _)) if settings.channels.is_empty() => {
            report.fail(
                "config",
                format!("no channel is configured in {}", home.config().display()),
                "run `clawpost setup`",
            );
            return report.0;
        }
        Ok(read) => read,
        Err(error) => {
            report.fail("config", error, "mend that, then run `clawpost check` again");
            machine::modes(&mut report, home);
            return report.0;
        }
    };
    let dialler = Dialler::new(settings.net.clone());
    std::thread::scope(|threads| {
        let probes: Vec<_> = (settings.channels.iter())
            .map(|(name, channel)| (*name, threads.spawn(|| channel.probe(&dialler))))
            .collect();
        let status = daemon_status(home);
        let running = status.as_ref().ok().and_then(Option::as_ref);
        // Under `link.group` this user's OpenClaw, if there is one, is not the gateway's.
        let openclaw =
            settings.link.group.is_none().then(|| OpenClaw::find(draft.openclaw_command()?.as_deref()));

        config(&mut report, home, &settings);
        machine::modes(&mut report, home);
        machine::disk(&mut report, home, &settings);
        machine::network(&mut report, &settings);
        for (name, probe) in probes {
            match probe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                _ if draft.awaits_store(name) => {
                    report.ok(
                        name,
                        "its credential is in OpenClaw's store, so only `clawpost status` can vouch for it",
                    );
                }
                Ok(answer) => report.ok(name, answer),
                Err(failure) => report.fail(name, &failure, server_fix(name, &failure)),
            }
        }
        agent::examine(&mut report, &draft, &settings, openclaw, running);
        daemon(&mut report, home, &status);
    });
    report.0
}

impl Level {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Fail => "FAIL",
        }
    }
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn ok(&mut self, subject: &'static str, message: impl ToString) {
        self.add(Level::Ok, subject, message.to_string(), None);
    }

    fn warn(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.add(Level::Warn, subject, message.to_string(), Some(fix.to_string()));
    }

    fn fail(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.add(Level::Fail, subject, message.to_string(), Some(fix.to_string()));
    }

    fn add(&mut self, level: Level, subject: &'static str, message: String, fix: Option<String>) {
        let tidy = |text: String| one_line(&redact(&text), 2000);
        self.0.push(Finding { level, subject, message: tidy(message), fix: fix.map(tidy) });
    }
}

fn config(report: &mut Report, home: &Home, settings: &Settings) {
    let channels: Vec<_> = settings.channels.keys().copied().collect();
    report.ok("config", format!("{} is valid, with {}", home.config().display(), channels.join(", ")));
    for warning in &settings.warnings {
        report.warn(
            "config",
            warning,
            "if that is not what you meant, edit the config and run `clawpost reload`",
        );
    }
    if !settings.variables_used.is_empty() {
        report.warn(
            "environment",
            format!(
                "the config depends on this shell's {}, which cron and systemd lack",
                settings.variables_used.join(", ")
            ),
            "put the values in the config, or set the variables in the crontab or the unit too",
        );
    }
}

fn server_fix(channel: &str, failure: &Failure) -> String {
    match failure.class {
        Class::TerminalAuth => {
            format!("get a new credential, and run `clawpost setup {channel} --key-stdin`")
        }
        Class::RetryRate => "wait a minute, and check again".into(),
        _ if failure.is_final() => format!("check the URL in channels.{channel}"),
        _ => format!("check that the server is up, the URL in channels.{channel}, and proxy and caFile"),
    }
}

fn daemon_status(home: &Home) -> Result<Option<Status>, Failure> {
    Client::connect(home)?.map(|daemon| daemon.status(Duration::from_secs(30))).transpose()
}

fn daemon(report: &mut Report, home: &Home, status: &Result<Option<Status>, Failure>) {
    let ours = env!("CARGO_PKG_VERSION");
    match status {
        Err(failure) => {
            report.fail("daemon", failure, "read its log; `clawpost stop` lets the supervisor start another")
        }
        Ok(None) if home.hold_file().exists() => {
            report.warn("daemon", "it is on hold", "run `clawpost stop --release`")
        }
        Ok(None) => {
            report.warn("daemon", "it is not running", "start `clawpost run`, best from cron or systemd")
        }
        Ok(Some(status)) if status.version != ours => report.warn(
            "daemon",
            format!("it is version {}, and this binary is {ours}", status.version),
            "run `clawpost stop`, and let the supervisor start the new one",
        ),
        Ok(Some(status)) if status.healthy => {
            report.ok("daemon", format!("running and healthy, pid {}", status.pid))
        }
        Ok(Some(status)) => report.warn(
            "daemon",
            format!("it is degraded: {}", status.problems.join("; ")),
            "see `clawpost status`; after a change to the config, run `clawpost reload`",
        ),
    }
}
