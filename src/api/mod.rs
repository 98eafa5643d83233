//! How programs and people reach a running daemon.

pub mod control;
mod status;

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

pub use status::{ChannelStatus, LedgerStatus, Status};

use crate::agent::link::Link;
use crate::office::{DiskGauges, Office, Switchboard};

/// The parts of the daemon that requests act on.
#[derive(Clone)]
pub struct Services {
    pub office: Office,
    pub switchboard: Switchboard,
    pub link: Link,
    pub disk: Arc<DiskGauges>,
    pub daemon: Sender<Command>,
    pub started: Instant,
}

/// What only the daemon's main thread can do.
pub enum Command {
    Stop,
    /// Answered with the new config's warnings, or with why the old one stays.
    Reload(Sender<Result<Vec<String>, String>>),
}
