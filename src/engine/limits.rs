//! The numbers that the engine decides by.

use std::collections::BTreeMap;

use crate::ledger::Millis;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub concurrent_turns: usize,
    pub turn_deadline: Millis,
    pub long_task_deadline: Millis,
    pub turn_attempts: u32,
    /// The first wait before a turn or a send is tried again. Each later one is twice as long.
    pub retry_delay: Millis,
    /// Open entries, in and out together.
    pub queue: usize,
    /// 0 is no limit.
    pub guest_turns_per_hour: u32,
    pub inbound_lifetime: Millis,
    pub outbound_lifetime: Millis,
    /// How long an entry that ended well keeps its body.
    pub keep_bodies: Millis,
    /// How many ended entries stay listed: this many that went well, and as many that went wrong.
    pub history: usize,
    /// How much must have become needless before the ledger is compacted.
    pub compact_after: usize,
    /// Below this much free disk, on top of the ledger's own size, no new work is taken.
    pub min_free_bytes: u64,
    /// Who may answer an approval by mail, as `channel:address` in small letters.
    pub approvers: Vec<String>,
    /// The configured channels. Entries of any other wait.
    pub channels: BTreeMap<String, ChannelLimits>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrent_turns: 16,
            turn_deadline: 30 * MINUTE,
            long_task_deadline: 6 * HOUR,
            turn_attempts: 3,
            retry_delay: SECOND,
            queue: 100_000,
            guest_turns_per_hour: 120,
            inbound_lifetime: 7 * DAY,
            outbound_lifetime: 2 * DAY,
            keep_bodies: DAY,
            history: 10_000,
            compact_after: 5_000,
            min_free_bytes: 32 << 20,
            approvers: Vec::new(),
            channels: BTreeMap::new(),
        }
    }
}

/// A budget of 0 is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelLimits {
    pub turns_per_thread: u32,
    pub turns_per_root: u32,
    pub turns_per_sender: u32,
    pub turn_window: Millis,
    /// How many letters may be on their way at once.
    pub in_flight: usize,
    pub circuit: CircuitLimits,
}

impl Default for ChannelLimits {
    fn default() -> Self {
        let circuit = CircuitLimits { failures: 5, window: MINUTE, cooldown: 30 * SECOND };
        Self {
            turns_per_thread: 0,
            turns_per_root: 0,
            turns_per_sender: 0,
            turn_window: MINUTE,
            in_flight: 256,
            circuit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CircuitLimits {
    pub failures: usize,
    pub window: Millis,
    pub cooldown: Millis,
}

impl Limits {
    /// The wait after the `failures`th failure in a row.
    pub(super) fn backoff(&self, failures: u32, longest: Millis) -> Millis {
        self.retry_delay
            .saturating_mul(1 << failures.saturating_sub(1).min(30))
            .min(longest.max(self.retry_delay))
    }
}
