//! The "working on it" sign, on hosts that have one. It is a courtesy: a failure is ignored.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::api::Api;
use super::wire::Id;
use crate::office::lock;

/// A quicker turn costs the host no request.
const SHOW_AFTER: Duration = Duration::from_millis(500);
const LASTS: Duration = Duration::from_secs(30);
const RENEW_AFTER: Duration = Duration::from_secs(25);
/// The host drops a change that comes sooner.
const GAP: Duration = Duration::from_millis(1100);

#[derive(Default)]
pub struct Indicator {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    signs: BTreeMap<Id, Sign>,
    unsupported: bool,
    stopped: bool,
    /// When the thread will look again by itself.
    wakes_at: Option<Instant>,
}

struct Sign {
    due: Instant,
    wanted: bool,
    shown: Option<Instant>,
}

impl Indicator {
    pub fn show(&self, id: Id) {
        let mut state = lock(&self.state);
        if !state.unsupported {
            self.schedule(
                &mut state,
                id,
                Sign { due: Instant::now() + SHOW_AFTER, wanted: true, shown: None },
            );
        }
    }

    pub fn hide(&self, id: Id) {
        let mut state = lock(&self.state);
        if let Some(Sign { shown: Some(shown), .. }) = state.signs.remove(&id) {
            self.schedule(&mut state, id, Sign { due: shown + GAP, wanted: false, shown: None });
        }
    }

    /// The host may have been upgraded.
    pub fn reconnected(&self) {
        lock(&self.state).unsupported = false;
    }

    pub fn stop(&self) {
        lock(&self.state).stopped = true;
        self.changed.notify_one();
    }

    pub fn run(&self, api: &Api) {
        while let Some((id, wanted)) = self.next() {
            if api.indicate(id, if wanted { "⏳" } else { "" }, LASTS).is_err_and(|refusal| refusal.no_route)
            {
                let mut state = lock(&self.state);
                state.unsupported = true;
                state.signs.clear();
            }
        }
    }

    fn schedule(&self, state: &mut State, id: Id, sign: Sign) {
        if state.wakes_at.is_none_or(|at| sign.due < at) {
            self.changed.notify_one();
        }
        state.signs.insert(id, sign);
    }

    fn next(&self) -> Option<(Id, bool)> {
        let mut state = lock(&self.state);
        while !state.stopped {
            let now = Instant::now();
            let first = state.signs.iter().map(|(id, sign)| (sign.due, *id, sign.wanted)).min();
            state.wakes_at = first.map(|(due, ..)| due);
            match first {
                Some((due, id, wanted)) if due <= now => {
                    let renewed = Sign { due: now + RENEW_AFTER, wanted, shown: Some(now) };
                    let _ = if wanted { state.signs.insert(id, renewed) } else { state.signs.remove(&id) };
                    return Some((id, wanted));
                }
                Some((due, ..)) => {
                    state =
                        self.changed.wait_timeout(state, due - now).unwrap_or_else(PoisonError::into_inner).0
                }
                None => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
        None
    }
}
