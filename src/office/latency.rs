//! How long sends take, by channel.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::lock;

pub const LATENCY_BOUNDS_MS: [u64; 12] = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000];

#[derive(Default)]
pub struct Latencies(Mutex<BTreeMap<String, Histogram>>);

#[derive(Clone, Copy, Default)]
pub struct Histogram {
    /// One for each bound, and one for the rest.
    pub buckets: [u64; LATENCY_BOUNDS_MS.len() + 1],
    pub total: Duration,
}

impl Latencies {
    pub fn of(&self, channel: &str) -> Histogram {
        lock(&self.0).get(channel).copied().unwrap_or_default()
    }

    pub(super) fn measure<R>(&self, channel: &str, send: impl FnOnce() -> R) -> R {
        let began = Instant::now();
        let (result, took) = (send(), began.elapsed());
        let mut channels = lock(&self.0);
        let histogram = channels.entry(channel.to_owned()).or_default();
        histogram.buckets[LATENCY_BOUNDS_MS.partition_point(|bound| Duration::from_millis(*bound) < took)] +=
            1;
        histogram.total += took;
        result
    }
}
