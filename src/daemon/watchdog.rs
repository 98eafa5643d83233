//! The main thread's rounds: is there room on the disk, and do the engine and the writer still move?

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::api::Services;
use crate::exit;
use crate::office::Office;

pub const TICK: Duration = Duration::from_secs(10);
/// Counted in ticks, so that a machine that was suspended does not look wedged.
const WEDGED_AFTER_TICKS: u32 = 12;

pub struct Watchdog {
    unanswered: Arc<AtomicU32>,
}

impl Watchdog {
    pub fn new() -> Self {
        Self { unanswered: Arc::default() }
    }

    pub fn tick(&mut self, services: &Services, min_free_bytes: u64) {
        if services.disk.full.load(Relaxed) {
            return;
        }
        if self.unanswered.fetch_add(1, Relaxed) >= WEDGED_AFTER_TICKS {
            let waited = crate::text::span(TICK * WEDGED_AFTER_TICKS);
            exit::die(exit::DISK, format_args!("nothing has reached the disk for {waited}"));
        }
        let (office, unanswered) = (&services.office, self.unanswered.clone());
        Self::measure_disk(office, min_free_bytes);
        office.post_then(office.overdraw(), |_| (), move |()| unanswered.store(0, Relaxed));
    }

    /// Compaction needs room for a second ledger.
    pub fn measure_disk(office: &Office, min_free_bytes: u64) {
        let low = office.files().free_bytes().is_ok_and(|free| free < min_free_bytes + office.ledger_size());
        office.post_anyway(move |engine| engine.set_disk_low(low));
    }
}
