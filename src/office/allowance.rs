//! A bound on the bytes in a queue, which a count of items would not give.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::lock;

#[derive(Clone)]
pub struct Allowance(Arc<Shared>);

struct Shared {
    limit: usize,
    held: Mutex<Held>,
    freed: Condvar,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    someone_waits: bool,
}

/// Gives its bytes back when dropped.
pub struct Permit {
    allowance: Allowance,
    bytes: usize,
}

impl Allowance {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, held: Mutex::default(), freed: Condvar::new() }))
    }

    /// Waits until less than the limit is held, so that an item of any size gets its turn.
    pub fn take(&self, bytes: usize) -> Permit {
        let mut held = lock(&self.0.held);
        while held.bytes >= self.0.limit {
            held.someone_waits = true;
            held = self.0.freed.wait(held).unwrap_or_else(PoisonError::into_inner);
        }
        self.grant(&mut held, bytes)
    }

    pub fn try_take(&self, bytes: usize) -> Option<Permit> {
        let mut held = lock(&self.0.held);
        (held.bytes < self.0.limit).then(|| self.grant(&mut held, bytes))
    }

    pub fn overdraw(&self, bytes: usize) -> Permit {
        self.grant(&mut lock(&self.0.held), bytes)
    }

    fn grant(&self, held: &mut Held, bytes: usize) -> Permit {
        held.bytes += bytes;
        Permit { allowance: self.clone(), bytes }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let shared = &self.allowance.0;
        let mut held = lock(&shared.held);
        held.bytes -= self.bytes;
        if held.bytes < shared.limit && std::mem::take(&mut held.someone_waits) {
            shared.freed.notify_all();
        }
    }
}
