//! `queue list`: a row for each entry, with why it stands as it does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::{Filter, needs_attention};
use crate::api::control::Client;
use crate::cli::entries::{Entries, Heading, state, without_body};
use crate::cli::output::{remark, say, say_json, say_table};
use crate::config::Home;
use crate::engine::{EntryId, Record, Standing};
use crate::exit::Exit;
use crate::office::{has_ledger, wall_time};
use crate::text::{one_line, span};

#[derive(clap::Args)]
pub struct List {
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

impl List {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let (rows, total) = if has_ledger(home)? { self.rows(home)? } else { Default::default() };
        if self.json {
            say_json(&rows);
        } else if total == 0 {
            let narrowed = self.all || self.filter.state.is_some() || self.filter.channel.is_some();
            say(if narrowed { "no entry matches" } else { "nothing waits, and nothing needs attention" });
        } else {
            show(&rows);
            if rows.iter().any(|row| row.state == "waiting" && row.reason.is_empty())
                && let Some(why) = why_mail_waits(home)
            {
                remark(why);
            }
        }
        if rows.len() < total {
            remark(format_args!("{} of {total} entries are listed; raise --limit for more", rows.len()));
        }
        Ok(())
    }

    /// Also gives how many there would be without a limit.
    fn rows(&self, home: &Home) -> Result<(Vec<Row>, usize), Exit> {
        let (entries, mut found) = self.filter.find(home)?;
        found.retain(|(_, standing)| self.all || self.filter.state.is_some() || !is_settled(*standing));
        // Under a limit, trouble comes first, then what has waited longest, then what ended last.
        found.sort_by_key(|&(entry, standing)| {
            (!needs_attention(standing), if is_settled(standing) { EntryId::MAX - entry } else { entry })
        });
        let total = found.len();
        found.truncate(self.limit.unwrap_or(if self.json { total } else { 100 }));
        Ok((describe(&entries, &found.into_iter().collect())?, total))
    }
}

/// What no record says.
fn why_mail_waits(home: &Home) -> Option<&'static str> {
    let Some(daemon) = Client::connect(home).ok()? else {
        return Some("mail waits, since clawpost is not running");
    };
    let status = daemon.status(Duration::from_secs(2)).ok()?;
    (!status.agent.linked).then_some("mail waits, since no agent is linked")
}

fn is_settled(standing: Standing) -> bool {
    matches!(standing, Standing::Ended { needs_attention: false, .. })
}

/// The records are read again, so that only the entries to show are held in memory.
fn describe(entries: &Entries, wanted: &BTreeMap<EntryId, Standing>) -> Result<Vec<Row>, Exit> {
    let mut rows: Vec<Row> = Vec::with_capacity(wanted.len());
    let is_wanted = |entry| wanted.contains_key(&entry);
    entries.read_back(is_wanted, |entry, line| {
        let (standing, record) = (wanted[&entry], without_body(line, Record::parse)?);
        rows.extend(Heading::of(line, &record).map(|heading| Row {
            heading,
            state: state(standing),
            needs_attention: needs_attention(standing),
            reason: String::new(),
        }));
        let Ok(place) = rows.binary_search_by_key(&entry, |row| row.heading.entry) else { return Ok(()) };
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
        Ok(())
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
