//! The state as the operator sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Engine;
use super::record::{EntryId, Outcome};
use super::state::{Chore, Stage};
use super::tables::Timer;
use crate::ledger::Millis;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub open: usize,
    pub limit: usize,
    /// Why no new work is taken, if so.
    pub refusing: Option<String>,
    pub channels: BTreeMap<String, ChannelReport>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelReport {
    /// Mail whose turn is still to come.
    pub waiting: usize,
    pub running: usize,
    /// Letters that have not left.
    pub outbox: usize,
    /// Approvals that wait for the owner.
    pub asking: usize,
    pub in_flight: usize,
    pub oldest_ms: Option<Millis>,
    pub circuit_open: bool,
    /// How long until it sends again, after a rate limit or an open circuit.
    pub paused_ms: Option<Millis>,
    /// Entries that went wrong, and that the operator has neither retried nor dropped.
    pub troubled: BTreeMap<Outcome, usize>,
    /// Every entry that has ever ended.
    pub totals: BTreeMap<Outcome, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Fetching,
    Waiting,
    Running,
    Replying,
    Sending {
        sent: u32,
        parts: u32,
    },
    /// An approval that waits for the owner.
    Asking,
    Ended {
        outcome: Outcome,
        needs_attention: bool,
    },
}

impl Engine {
    pub fn report(&self) -> Report {
        let state = &self.state;
        let mut by_name = BTreeMap::<_, ChannelReport>::new();
        let age = |report: &mut ChannelReport, since: Millis| {
            report.oldest_ms = report.oldest_ms.max(Some(self.now.saturating_sub(since)));
        };
        for mail in state.inbound.values().filter(|mail| mail.stage != Stage::Settling) {
            let report = by_name.entry(mail.channel).or_default();
            report.waiting += usize::from(matches!(mail.stage, Stage::Fetching | Stage::Waiting));
            report.running += usize::from(mail.stage == Stage::Running);
            age(report, mail.arrived);
        }
        for letter in state.outbound.values() {
            let report = by_name.entry(letter.channel).or_default();
            report.outbox += 1;
            age(report, letter.queued);
        }
        for approval in state.approvals.pending().filter_map(|entry| state.approvals.get(entry)) {
            by_name.entry(approval.channel).or_default().asking += 1;
        }
        for (_, past) in state.history.troubled() {
            *by_name.entry(past.channel).or_default().troubled.entry(past.outcome).or_default() += 1;
        }
        for (channel, circuit) in &self.chores.circuits {
            let report = by_name.entry(*channel).or_default();
            report.circuit_open = circuit.is_open();
            report.paused_ms =
                self.timers.due(Timer::Pause(*channel)).map(|until| until.saturating_sub(self.now));
        }
        let mut channels = BTreeMap::new();
        for (channel, report) in by_name {
            let in_flight = self.chores.under_way(channel, Chore::Send);
            channels.insert(state.names.text(channel).to_owned(), ChannelReport { in_flight, ..report });
        }
        for name in state.limits.channels.keys().chain(state.totals.keys()) {
            channels.entry(name.clone()).or_default().totals =
                state.totals.get(name).cloned().unwrap_or_default();
        }
        Report {
            open: state.open(),
            limit: state.limits.queue,
            refusing: self.queue_is_full().map(str::to_owned),
            channels,
        }
    }

    /// `None` for an entry that is no longer listed.
    pub fn standing(&self, entry: EntryId) -> Option<Standing> {
        if let Some(past) = self.state.history.get(entry) {
            return Some(Standing::Ended { outcome: past.outcome, needs_attention: past.needs_attention });
        }
        if let Some(letter) = self.state.outbound.get(&entry) {
            return Some(Standing::Sending { sent: letter.sent, parts: letter.parts });
        }
        if self.state.approvals.is_pending(entry) {
            return Some(Standing::Asking);
        }
        match self.state.inbound.get(&entry)?.stage {
            Stage::Fetching => Some(Standing::Fetching),
            Stage::Waiting => Some(Standing::Waiting),
            Stage::Running => Some(Standing::Running),
            Stage::Replying => Some(Standing::Replying),
            Stage::Settling => None,
        }
    }
}
