//! Changing the ledger while no daemon runs.

use std::time::{Duration, Instant};

use crate::config::Home;
use crate::daemon::{Settings, take_lock};
use crate::exit::{self, Exit};
use crate::ledger::Lock;
use crate::office::{self, Office};

pub fn require_ledger(home: &Home) -> Result<(), Exit> {
    match office::has_ledger(home)? {
        true => Ok(()),
        false => Err(Exit::new(exit::FAILED, format!("there is no ledger at {}", home.ledger().display()))),
    }
}

/// Opens the ledger of a daemon that is not running. No turn starts and nothing is sent.
pub fn while_stopped<R>(home: &Home, work: impl FnOnce(&Office) -> Result<R, Exit>) -> Result<R, Exit> {
    let _lock = lock(home)?;
    let limits =
        Settings::load(home).map(|settings| settings.limits).or_else(|_| Settings::load_limits(home))?;
    let opened = office::open(home, limits)?;
    let office = opened.office.clone();
    office.post(|engine| engine.work_offline());
    let writer = opened.start(drop);
    let result = work(&office);
    writer.close(Instant::now() + Duration::from_secs(60));
    result
}

pub fn lock(home: &Home) -> Result<Lock, Exit> {
    take_lock(home)?
        .ok_or_else(|| Exit::new(exit::TRY_AGAIN, "the ledger is in use; run `clawpost stop --hold` first"))
}
