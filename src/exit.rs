//! Exit codes, after sysexits, and the error that carries one.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::config::ConfigError;
use crate::failure::Failure;
use crate::ledger;

pub const FAILED: u8 = 1;
pub const NOT_RUNNING: u8 = 3;
pub const USAGE: u8 = 64;
const DAMAGED: u8 = 65;
pub const BUG: u8 = 70;
pub const DISK: u8 = 74;
pub const TRY_AGAIN: u8 = 75;
pub const CONFIG: u8 = 78;

/// Why a command stops. An empty message is not printed.
#[derive(Debug)]
pub struct Exit {
    pub code: u8,
    pub message: String,
}

impl Exit {
    pub fn new(code: u8, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    /// For `map_err`: "cannot ACTION: CAUSE".
    pub fn cannot<E: Display>(code: u8, action: impl Display) -> impl FnOnce(E) -> Self {
        move |cause| Self::new(code, format!("cannot {action}: {cause}"))
    }

    pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::new(DISK, format!("cannot write {}: {cause}", path.display()))
    }
}

/// Ends the daemon from any thread, so that the supervisor starts a whole one.
pub fn die(code: u8, why: impl Display) -> ! {
    log::error!("{why}");
    std::process::exit(code.into())
}

impl From<ConfigError> for Exit {
    fn from(error: ConfigError) -> Self {
        Self::new(CONFIG, error)
    }
}

impl From<ledger::Error> for Exit {
    fn from(error: ledger::Error) -> Self {
        match error {
            ledger::Error::Damaged { .. } | ledger::Error::Missing { .. } | ledger::Error::Unknown { .. } => {
                Self::new(DAMAGED, error)
            }
            ledger::Error::Disk { .. } | ledger::Error::Full(_) => Self::new(DISK, error),
        }
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::new(if failure.is_final() { USAGE } else { TRY_AGAIN }, failure)
    }
}
