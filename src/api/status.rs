//! The daemon's health, and what counts as degraded.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Services;
use crate::agent::link::LinkStatus;
use crate::agent::plugin;
use crate::engine::ChannelReport;
use crate::failure::{Class, Failure};
use crate::office::Health;
use crate::redact::redact;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub healthy: bool,
    /// Why it is degraded, a sentence each.
    pub problems: Vec<String>,
    pub version: String,
    pub pid: u32,
    pub uptime_ms: u64,
    pub agent: LinkStatus,
    pub owners: Vec<String>,
    pub ledger: LedgerStatus,
    pub channels: BTreeMap<String, ChannelStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerStatus {
    pub writable: bool,
    pub bytes: u64,
    /// Entries that have not ended, and the most there may be.
    pub open: usize,
    pub limit: usize,
    pub commits: u64,
    pub commit_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelStatus {
    /// False for a channel that has entries and was removed from the config.
    pub configured: bool,
    #[serde(flatten)]
    pub health: Health,
    pub queue: ChannelReport,
}

impl Services {
    pub fn status(&self) -> Result<Status, Failure> {
        let (report, owners, compaction_failed) = self
            .office
            .peek(|engine| (engine.report(), engine.owners().to_vec(), engine.compaction_failed()))?;
        let (running, agent, full) =
            (self.switchboard.all(), self.link.status(), self.disk.full.load(Relaxed));
        let mut problems = Vec::new();
        problems.extend(full.then(|| "the disk is full, so nothing is acknowledged".to_owned()));
        problems.extend(report.refusing.map(|why| format!("no new work is taken: {why}")));
        problems.extend(compaction_failed.then(|| "the last compaction failed; the log says why".to_owned()));
        if !agent.linked && running.values().any(|channel| channel.profile().has_guests) {
            let why = agent.refusal.as_ref().map(|refusal| format!(" ({refusal})")).unwrap_or_default();
            problems.push(format!("no agent is linked, so mail is stored and waits{why}"));
        }
        problems.extend(agent.plugin.as_deref().and_then(plugin::staleness));
        let mut channels = BTreeMap::new();
        for (name, queue) in report.channels {
            let mut health = running.get(&name).map(|channel| channel.health()).unwrap_or_default();
            if let Some(problem) = &mut health.problem {
                problem.message = redact(&problem.message).into_owned();
            }
            let channel = ChannelStatus { configured: running.contains_key(&name), health, queue };
            problems.extend(channel.problem().map(|problem| format!("{name}: {problem}")));
            channels.insert(name, channel);
        }
        Ok(Status {
            healthy: problems.is_empty(),
            problems,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            uptime_ms: self.started.elapsed().as_millis() as u64,
            agent,
            owners,
            ledger: LedgerStatus {
                writable: !full,
                bytes: self.office.ledger_size(),
                open: report.open,
                limit: report.limit,
                commits: self.disk.commits.load(Relaxed),
                commit_seconds: self.disk.commit_nanos.load(Relaxed) as f64 / 1e9,
            },
            channels,
        })
    }
}

impl ChannelStatus {
    fn problem(&self) -> Option<String> {
        match &self.health.problem {
            _ if !self.configured => {
                self.queue.oldest_ms.map(|_| "it is not configured, and entries wait for it".into())
            }
            Some(problem) if problem.class == Class::TerminalAuth => {
                Some(format!("the credential is refused: {problem}"))
            }
            Some(problem) => Some(problem.message.clone()),
            None if !self.health.connected => Some("not connected yet".into()),
            None => self.queue.circuit_open.then(|| "sends keep failing, so the circuit is open".into()),
        }
    }
}
