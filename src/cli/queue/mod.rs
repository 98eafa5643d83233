use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::entries::{Heading, each_record, replay, state};
use super::ledger::{require_ledger, while_stopped};
use super::output::{remark, say, say_json, say_table};
use crate::api::Status;
use crate::api::control::{Client, Request};
use crate::config::Home;
use crate::engine::{EntryId, Outcome, Record, Standing};
use crate::exit::{self, Exit};
use crate::failure::Failure;
use crate::office::{Office, has_ledger, wall_time};
use crate::text::{one_line, span};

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
struct List {
    /// Also list entries that have ended and need no attention
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
    /// List at most this many, those that went wrong first [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Chosen {
    /// Entry ids, as `queue` lists them
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with_all = ["all", "channel", "state"])]
    entries: Vec<EntryId>,
    /// Every entry that went wrong. `retry` leaves the uncertain ones, unless --state names them
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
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

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Retry,
    Drop,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(flatten)]
    heading: Heading,
    state: String,
    needs_attention: bool,
    /// Why it ended as it did, or why its last try came to nothing.
    reason: String,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        match self.task.unwrap_or(Task::List(self.list)) {
            Task::List(list) => list.run(home),
            Task::Retry(chosen) => chosen.run(home, Action::Retry),
            Task::Drop(chosen) => chosen.run(home, Action::Drop),
        }
    }
}

impl List {
    fn run(self, home: &Home) -> Result<(), Exit> {
        let mut found = if has_ledger(home)? { self.filter.find(home)? } else { Vec::new() };
        found.retain(|(_, standing)| self.all || self.filter.state.is_some() || !is_settled(*standing));
        // Under a limit, trouble comes first, then what has waited longest, then what ended last.
        found.sort_by_key(|&(entry, standing)| {
            (!needs_attention(standing), if is_settled(standing) { EntryId::MAX - entry } else { entry })
        });
        let total = found.len();
        found.truncate(self.limit.unwrap_or(if self.json { total } else { 100 }));
        let rows = describe(home, found.into_iter().collect())?;
        if self.json {
            say_json(&rows);
        } else if total == 0 {
            let narrowed = self.all || self.filter.state.is_some() || self.filter.channel.is_some();
            say(if narrowed { "no entry matches" } else { "nothing waits, and nothing needs attention" });
        } else {
            show(&rows);
            if rows.iter().any(|row| row.state == "waiting" && row.reason.is_empty()) {
                why_mail_waits(home).into_iter().for_each(remark);
            }
        }
        if rows.len() < total {
            remark(format_args!("{} of {total} entries are listed; raise --limit for more", rows.len()));
        }
        Ok(())
    }
}

impl Chosen {
    fn run(mut self, home: &Home, action: Action) -> Result<(), Exit> {
        require_ledger(home)?;
        if self.all {
            self.entries = self.troubled(home, action)?;
        }
        if Client::connect(home)?.is_some() {
            return self.each(action, |entry| {
                let mut daemon = Client::require(home)?;
                match action {
                    Action::Retry => daemon.ask(&Request::Retry(entry)),
                    Action::Drop => daemon.ask(&Request::Drop(entry)).map(|()| entry),
                }
            });
        }
        while_stopped(home, |office: &Office| {
            self.each(action, |entry| match action {
                Action::Retry => office.retry(entry),
                Action::Drop => office.call(move |engine| engine.discard(entry))?.map(|()| entry),
            })
        })?;
        if action == Action::Retry && !self.entries.is_empty() {
            remark("clawpost is not running, so this takes effect at its next start");
        }
        Ok(())
    }

    fn troubled(&self, home: &Home, action: Action) -> Result<Vec<EntryId>, Exit> {
        let is_risky = |standing| {
            let uncertain = matches!(standing, Standing::Ended { outcome: Outcome::Uncertain, .. });
            uncertain && action == Action::Retry && self.filter.state.is_none()
        };
        let troubled = self.filter.find(home)?.into_iter().filter(|(_, standing)| needs_attention(*standing));
        let (risky, chosen): (Vec<_>, Vec<_>) = troubled.partition(|(_, standing)| is_risky(*standing));
        if !risky.is_empty() {
            remark(format_args!(
                "left {} uncertain, since a retry may repeat what was done; add --state uncertain for those",
                risky.len()
            ));
        } else if chosen.is_empty() {
            say("nothing needs attention");
        }
        Ok(chosen.into_iter().map(|(entry, _)| entry).collect())
    }

    /// One entry's refusal does not stop the rest.
    fn each(&self, action: Action, act: impl Fn(EntryId) -> Result<EntryId, Failure>) -> Result<(), Exit> {
        let mut result = Ok(());
        for &entry in &self.entries {
            match (act(entry), action) {
                (Ok(_), Action::Drop) => say(format_args!("dropped entry {entry}")),
                (Ok(same), Action::Retry) if same == entry => say(format_args!("entry {entry} is due now")),
                (Ok(again), Action::Retry) => say(format_args!("entry {entry} is queued again as {again}")),
                (Err(failure), _) => {
                    remark(format_args!("clawpost: {failure}"));
                    result =
                        Err(Exit::new(if failure.is_final() { exit::FAILED } else { exit::TRY_AGAIN }, ""));
                }
            }
        }
        result
    }
}

impl Filter {
    /// The listed entries that pass, oldest first.
    fn find(&self, home: &Home) -> Result<Vec<(EntryId, Standing)>, Exit> {
        let passes = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.trim().eq_ignore_ascii_case(found))
        };
        let mut entries = Vec::new();
        let engine = replay(home, |line, record| {
            let heading =
                Heading::of(line, &record).filter(|heading| passes(&self.channel, &heading.channel));
            entries.extend(heading.map(|heading| heading.entry));
        })?;
        let standings = entries.into_iter().filter_map(|entry| Some((entry, engine.standing(entry)?)));
        Ok(standings.filter(|(_, standing)| passes(&self.state, &state(*standing))).collect())
    }
}

/// What no record says.
fn why_mail_waits(home: &Home) -> Option<&'static str> {
    let Some(daemon) = Client::connect(home).ok()? else {
        return Some("mail waits, since clawpost is not running");
    };
    let status: Status = daemon.give_up_after(Duration::from_secs(2)).ask(&Request::Status).ok()?;
    (!status.agent.linked).then_some("mail waits, since no agent is linked")
}

fn needs_attention(standing: Standing) -> bool {
    matches!(standing, Standing::Ended { needs_attention: true, .. })
}

fn is_settled(standing: Standing) -> bool {
    matches!(standing, Standing::Ended { needs_attention: false, .. })
}

/// A second pass, so that only the entries to show are held in memory.
fn describe(home: &Home, wanted: BTreeMap<EntryId, Standing>) -> Result<Vec<Row>, Exit> {
    let mut rows: Vec<Row> = Vec::with_capacity(wanted.len());
    if wanted.is_empty() {
        return Ok(rows);
    }
    each_record(home, |entry, line, record| {
        let Some(&standing) = wanted.get(&entry) else { return };
        rows.extend(Heading::of(line, &record).map(|heading| Row {
            heading,
            state: state(standing),
            needs_attention: needs_attention(standing),
            reason: String::new(),
        }));
        let Ok(place) = rows.binary_search_by_key(&entry, |row| row.heading.entry) else { return };
        let (row, is_open) = (&mut rows[place], !matches!(standing, Standing::Ended { .. }));
        match record {
            Record::Received(mail) => {
                row.reason = mail.ending.map(|ending| ending.reason).unwrap_or_default()
            }
            Record::Ended { ending, .. } => row.reason = ending.reason,
            Record::Decided { decision, .. } => row.reason = decision.reason,
            Record::Bounced { reason, .. } => row.reason = reason,
            Record::Interrupted { reason, .. } | Record::Delayed { reason, .. } if is_open => {
                row.reason = reason
            }
            Record::Sent { receipt, .. } => {
                (row.heading.message_id, row.reason) = (Some(receipt), String::new())
            }
            _ => {}
        }
    })?;
    Ok(rows)
}

fn show(rows: &[Row]) {
    let mut table = vec![["ID", "AGE", "CHANNEL", "MESSAGE", "PEER", "STATE", "WHY"].map(String::from)];
    table.extend(rows.iter().map(|Row { heading, state, reason, .. }| {
        [
            heading.entry.to_string(),
            span(Duration::from_secs(wall_time().saturating_sub(heading.at) / 1000)),
            one_line(&heading.channel, 20),
            one_line(heading.message_id.as_deref().unwrap_or("-"), 40),
            one_line(&heading.peer.to_string(), 48),
            state.clone(),
            one_line(reason, 200),
        ]
    }));
    say_table(&table);
}
