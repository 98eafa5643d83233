//! The clock, the dice, and all that is still to happen.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};

use clawpost::ledger::Millis;
use fastrand::Rng;

pub const START: Millis = 1_800_000_000_000;

type Event = Box<dyn FnOnce() + Send>;

/// The product's traits want `Sync`. There is one thread, so a second borrow is a bug and not a wait.
#[derive(Default)]
pub struct Slot<T>(Mutex<T>);

impl<T> Slot<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[track_caller]
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.try_lock().expect("it is not in use")
    }

    pub fn set(&self, value: T) -> T {
        std::mem::replace(&mut self.get(), value)
    }
}

#[derive(Clone)]
pub struct Timeline(Arc<Slot<State>>);

struct State {
    now: Millis,
    dice: Rng,
    events: BTreeMap<(Millis, u64), Event>,
    scheduled: u64,
    stormy: bool,
    trace: Option<Vec<String>>,
}

impl Timeline {
    pub fn new(seed: u64, traced: bool) -> Self {
        let (dice, trace) = (Rng::with_seed(seed), traced.then(Vec::new));
        let state = State { now: START, dice, events: BTreeMap::new(), scheduled: 0, stormy: true, trace };
        Self(Arc::new(Slot::new(state)))
    }

    pub fn now(&self) -> Millis {
        self.0.get().now
    }

    pub fn after(&self, delay: Millis, event: impl FnOnce() + Send + 'static) {
        let mut state = self.0.get();
        state.scheduled += 1;
        let place = (state.now + delay, state.scheduled);
        state.events.insert(place, Box::new(event));
    }

    /// Lets other things happen until `done` or the deadline. This is how blocking code waits: whatever
    /// runs meanwhile runs on top of its stack.
    pub fn run_until(&self, deadline: Millis, mut done: impl FnMut() -> bool) -> bool {
        while !done() {
            let mut state = self.0.get();
            let Some(next) = state.events.first_entry().filter(|next| next.key().0 <= deadline) else {
                state.now = state.now.max(deadline);
                return false;
            };
            let ((at, _), event) = next.remove_entry();
            state.now = at;
            drop(state);
            event();
        }
        true
    }

    pub fn roll(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.get().dice.u64(range)
    }

    pub fn chance(&self, percent: u64) -> bool {
        self.roll(0..=99) < percent
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.roll(0..=items.len() as u64 - 1) as usize].clone()
    }

    /// As [`chance`](Self::chance), and never once the storm is over.
    pub fn mishap(&self, percent: u64) -> bool {
        self.is_stormy() && self.chance(percent)
    }

    /// Mostly short, so that things race, and now and then long, so that they pile up.
    pub fn latency(&self) -> Millis {
        let longest = self.pick(&[2, 2, 2, 2, 20, 20, 20, 300]);
        self.roll(1..=longest)
    }

    pub fn is_stormy(&self) -> bool {
        self.0.get().stormy
    }

    pub fn end_storm(&self) {
        self.0.get().stormy = false;
    }

    pub fn note(&self, what: fmt::Arguments) {
        let state = &mut *self.0.get();
        if let Some(trace) = &mut state.trace {
            trace.push(format!("{:>9} {what}", state.now - START));
        }
    }

    /// Drops what has not happened, and gives the trace.
    pub fn finish(&self) -> Vec<String> {
        let events = std::mem::take(&mut self.0.get().events);
        drop(events);
        self.0.get().trace.take().unwrap_or_default()
    }
}

/// One direction of a connection: it delays, and keeps the order.
#[derive(Default)]
pub struct Pipe(Slot<Millis>);

impl Pipe {
    pub fn send(&self, time: &Timeline, arrive: impl FnOnce() + Send + 'static) {
        let mut last = self.0.get();
        *last = (time.now() + time.latency()).max(*last);
        time.after(*last - time.now(), arrive);
    }
}
