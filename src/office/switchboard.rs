//! The running channels by name, and their way of telling the agent's side something.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Channel, Latencies, SessionEvent, lock};
use crate::failure::Failure;
use crate::redact::Secret;
use crate::text::one_line;

pub enum Signal {
    /// A channel's health or profile is not what it was.
    Changed,
    Event(SessionEvent),
}

#[derive(Clone)]
pub struct Switchboard(Arc<Shared>);

struct Shared {
    channels: Mutex<BTreeMap<String, Arc<dyn Channel>>>,
    /// Kept for a channel that a reload opens anew.
    secrets: Mutex<BTreeMap<String, Secret>>,
    latencies: Latencies,
    listener: Box<dyn Fn(Signal) + Send + Sync>,
}

impl Switchboard {
    /// `listener` must not block.
    pub fn new(listener: impl Fn(Signal) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared {
            channels: Mutex::default(),
            secrets: Mutex::default(),
            latencies: Latencies::default(),
            listener: Box::new(listener),
        }))
    }

    /// The failure is not final: mail of a channel that was removed waits for its return.
    pub fn channel(&self, name: &str) -> Result<Arc<dyn Channel>, Failure> {
        let found = lock(&self.0.channels).get(name).cloned();
        found.ok_or_else(|| {
            Failure::transient(format!("the channel {} is not configured", one_line(name, 60)))
        })
    }

    /// As [`channel`](Self::channel), for a name that a caller typed.
    pub fn named(&self, name: &str) -> Result<Arc<dyn Channel>, Failure> {
        self.channel(&name.trim().to_lowercase()).map_err(|failure| {
            let names: Vec<_> = self.all().into_keys().collect();
            Failure::invalid(format!(
                "{failure}; the channels are: {}",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            ))
        })
    }

    pub fn all(&self) -> BTreeMap<String, Arc<dyn Channel>> {
        lock(&self.0.channels).clone()
    }

    pub fn plug(&self, name: &str, channel: Arc<dyn Channel>) {
        lock(&self.0.channels).insert(name.to_owned(), channel.clone());
        if let Some(secret) = lock(&self.0.secrets).get(name) {
            channel.take_secret(secret.clone());
        }
    }

    pub fn unplug(&self, name: &str) {
        lock(&self.0.channels).remove(name);
    }

    pub fn hand_over(&self, name: &str, secret: Secret) {
        if let Ok(channel) = self.channel(name) {
            lock(&self.0.secrets).insert(name.to_owned(), secret.clone());
            channel.take_secret(secret);
        }
    }

    pub fn latencies(&self) -> &Latencies {
        &self.0.latencies
    }

    pub fn signal(&self, signal: Signal) {
        (self.0.listener)(signal);
    }
}
