//! The two times: the day's, which stamps records, and a steady one, which the engine decides by.

use std::time::{Duration, Instant, SystemTime};

use crate::ledger::Millis;

pub fn wall_time() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}

/// Starts at the time of day, and is deaf to whatever happens to the system clock afterwards.
#[derive(Clone, Copy)]
pub(super) struct SteadyClock {
    origin: Instant,
    at_origin: Millis,
}

impl SteadyClock {
    pub fn start() -> Self {
        Self { origin: Instant::now(), at_origin: wall_time() }
    }

    pub fn now(self) -> Millis {
        self.at_origin + self.origin.elapsed().as_millis() as Millis
    }

    pub fn instant(self, at: Millis) -> Instant {
        self.origin + Duration::from_millis(at.saturating_sub(self.at_origin))
    }
}
