//! The queue through which any thread writes to a WebSocket that another thread owns.

use std::collections::VecDeque;
use std::io::{PipeWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The two ends of a queue that serves one connection after another.
pub fn outlet() -> (Outlet, Inlet) {
    let outlet = Outlet(Arc::default());
    (outlet.clone(), Inlet(outlet))
}

#[derive(Clone)]
pub struct Outlet(Arc<Mutex<Queue>>);

impl Outlet {
    /// Queues a text frame, unless the queue is full or no socket is open. It is lost if the socket closes first.
    pub fn send(&self, text: String) -> bool {
        let mut queue = self.lock();
        let fits = queue.frames.is_empty() || queue.bytes + cost(&text) <= MAX_QUEUED_BYTES;
        if !(fits && queue.takes_frames()) {
            return false;
        }
        queue.bytes += cost(&text);
        queue.frames.push_back(text);
        wake(queue);
        true
    }

    pub fn is_open(&self) -> bool {
        self.lock().takes_frames()
    }

    /// Closes the socket after what is queued. If none is open, the next one closes as soon as it opens.
    pub fn close(&self, code: u16, reason: &str) {
        // A control frame holds 125 bytes, and the code takes two.
        let reason = &reason[..reason.floor_char_boundary(123)];
        let mut queue = self.lock();
        queue.close.get_or_insert((code, reason.into()));
        wake(queue);
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The end that [`Socket::pump`](super::Socket::pump) drains.
pub struct Inlet(Outlet);

impl Inlet {
    /// Starts taking frames. The pump does this; call it sooner to announce a connection before pumping it.
    pub fn open(&self) {
        self.0.lock().open = true;
    }

    /// Ends a connection, whose frames must not reach the next one. Says whether a close was asked for.
    pub(super) fn shut(&self) -> bool {
        std::mem::take(&mut *self.0.lock()).close.is_some()
    }

    /// Moves about `bytes` of frames to `batch`. Returns the close request once nothing is left ahead of it.
    pub(super) fn take(&self, bytes: usize, batch: &mut Vec<String>) -> Option<(u16, String)> {
        let mut queue = self.0.lock();
        let leave = queue.bytes.saturating_sub(bytes);
        while queue.bytes > leave
            && let Some(frame) = queue.frames.pop_front()
        {
            queue.bytes -= cost(&frame);
            batch.push(frame);
        }
        queue.close.clone().filter(|_| queue.frames.is_empty())
    }

    pub(super) fn is_closing(&self) -> bool {
        self.0.lock().close.is_some()
    }

    /// Says whether the pump may sleep, and if so has the next sender wake it through `pipe`.
    pub(super) fn may_sleep(&self, pipe: &Arc<PipeWriter>, can_write: bool, knows_close: bool) -> bool {
        let mut queue = self.0.lock();
        let to_write = !queue.frames.is_empty() || queue.close.is_some();
        let work = (can_write && to_write) || (queue.close.is_some() && !knows_close);
        queue.sleeper = (!work).then(|| pipe.clone());
        !work
    }

    pub(super) fn awake(&self) {
        self.0.lock().sleeper = None;
    }
}

/// One frame of any size fits in an empty queue.
const MAX_QUEUED_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Queue {
    frames: VecDeque<String>,
    bytes: usize,
    open: bool,
    close: Option<(u16, String)>,
    /// Set while the pump sleeps. Whoever takes it wakes the pump, so that one sleep costs one write.
    sleeper: Option<Arc<PipeWriter>>,
}

impl Queue {
    fn takes_frames(&self) -> bool {
        self.open && self.close.is_none()
    }
}

fn cost(frame: &str) -> usize {
    frame.len() + size_of::<String>()
}

fn wake(mut queue: MutexGuard<Queue>) {
    let sleeper = queue.sleeper.take();
    drop(queue);
    if let Some(pipe) = sleeper {
        // It fails only if the pump has ended.
        let _ = (&*pipe).write(&[0]);
    }
}
