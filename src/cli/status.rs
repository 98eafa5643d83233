//! `status`: the daemon's health, for people and as JSON.

use std::time::Duration;

use serde_json::{Value, json};

use super::output::{bytes, say, say_json, say_table};
use crate::api::control::Client;
use crate::api::{ChannelStatus, Status};
use crate::config::Home;
use crate::exit::{self, Exit};
use crate::text::{one_line, span};

/// Show health and queue depths; exit 0 if healthy, 1 if degraded, 3 if not running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost status --json | jq .channels.fmsg.queue")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let Some(daemon) = Client::connect(home)? else {
            match (self.json, home.hold_file().exists()) {
                (true, held) => say_json(&json!({"running": false, "healthy": false, "held": held})),
                (false, true) => say("not running, and on hold until `clawpost stop --release`"),
                (false, false) => say("not running"),
            }
            return Err(Exit::new(exit::NOT_RUNNING, ""));
        };
        let status = daemon.status(Duration::from_secs(30));
        let status = status.map_err(|failure| Exit::new(exit::FAILED, failure))?;
        if self.json {
            let mut object = json!(status);
            object["running"] = json!(true);
            say_json(&object);
        } else {
            show(&status);
        }
        if status.healthy { Ok(()) } else { Err(Exit::new(exit::FAILED, "")) }
    }
}

fn show(status: &Status) {
    let (health, up) = (if status.healthy { "healthy" } else { "degraded" }, millis(status.uptime_ms));
    say(format_args!("{health}: clawpost {}, pid {}, up {up}", status.version, status.pid));
    status.problems.iter().for_each(|problem| say(format_args!("  ! {}", one_line(problem, 500))));
    let (agent, ledger) = (&status.agent, &status.ledger);
    let linked = if agent.linked { agent.name.as_deref().unwrap_or("linked") } else { "not linked" };
    let mut rows = vec![
        row("", ""),
        row("agent", linked),
        row("  owners", &shown(&json!(status.owners))),
        row(
            "ledger",
            &format!("{}, {} open entries of at most {}", bytes(ledger.bytes), ledger.open, ledger.limit),
        ),
    ];
    for (name, channel) in &status.channels {
        rows.extend(channel_rows(name, channel));
    }
    say_table(&rows);
}

fn channel_rows(name: &str, channel: &ChannelStatus) -> Vec<[String; 2]> {
    let (health, queue) = (&channel.health, &channel.queue);
    let state = match (channel.configured, health.connected) {
        (false, _) => "not configured",
        (true, false) => "not connected",
        (true, true) => "connected",
    };
    let identity = health.identity.as_ref().map(|identity| format!(" as {identity}")).unwrap_or_default();
    let oldest =
        queue.oldest_ms.map(|age| format!("; the oldest is {} old", millis(age))).unwrap_or_default();
    let depths =
        format!("{} waiting, {} running, {} to send{oldest}", queue.waiting, queue.running, queue.outbox);
    let mut rows = vec![row(name, &format!("{state}{identity}"))];
    rows.extend(health.details.iter().map(|(key, value)| row(&format!("  {key}"), &shown(value))));
    rows.push(row("  queue", &depths));
    rows.extend(queue.paused_ms.map(|pause| row("  paused", &format!("sends resume in {}", millis(pause)))));
    rows.push(row("  ended", &shown(&json!(queue.totals))));
    if !queue.troubled.is_empty() {
        rows.push(row("  to look at", &format!("{}; see `clawpost queue`", shown(&json!(queue.troubled)))));
    }
    rows
}

fn shown(value: &Value) -> String {
    let items: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(shown).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| format!("{key} {}", shown(value))).collect()
        }
        other => return other.to_string(),
    };
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

fn row(label: &str, value: &str) -> [String; 2] {
    [label.to_owned(), one_line(value, 600)]
}

fn millis(length: u64) -> String {
    span(Duration::from_millis(length))
}
