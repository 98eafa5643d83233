//! How long to wait before trying again.

use std::time::Duration;

/// Delays that double up to a limit. Each is cut by up to a quarter at random, so that clients fall out of step.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    tries: u32,
}

impl Backoff {
    pub fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, tries: 0 }
    }

    #[expect(clippy::should_implement_trait, reason = "the delays never end, so there is no Option")]
    pub fn next(&mut self) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(self.tries)).min(self.max);
        self.tries = self.tries.saturating_add(1);
        let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
        full - (full / 4).mul_f64(chance)
    }

    pub fn reset(&mut self) {
        self.tries = 0;
    }
}
