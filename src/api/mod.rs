//! How programs and people reach a running daemon.

mod approvals;
pub mod control;
pub mod http;
mod notices;
mod owner;
mod settings;
mod status;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::Sender;

pub use approvals::{Asked, Progress, SignedAnswer, Terms};
pub use notices::NewNotice;
pub use owner::{Doorkeeper, Source, generate_owner_secret};
pub use settings::{ApiSettings, listen_address};
pub use status::{ChannelStatus, LedgerStatus, Status};

use crate::agent::link::Link;
use crate::office::{DiskGauges, Office, Switchboard, lock};

/// The parts of the daemon that requests act on.
#[derive(Clone)]
pub struct Services {
    pub office: Office,
    pub switchboard: Switchboard,
    pub link: Link,
    pub disk: Arc<DiskGauges>,
    pub daemon: Sender<Command>,
    pub started: Instant,
    /// Swapped whole by a reload.
    pub settings: Arc<Mutex<Arc<ApiSettings>>>,
    pub doorkeeper: Arc<Doorkeeper>,
}

impl Services {
    fn settings(&self) -> Arc<ApiSettings> {
        lock(&self.settings).clone()
    }
}

/// What only the daemon's main thread can do.
pub enum Command {
    Stop,
    /// Answered with the new config's warnings, or with why the old one stays.
    Reload(Sender<Result<Vec<String>, String>>),
}
