//! When the inbox is read and deliveries are followed: on connecting, on a hint, and on a timer.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Fmsg;
use super::inbound::{CatchUp, Depth};
use super::wire::Message;
use crate::failure::Failure;
use crate::net::Backoff;
use crate::office::{Signal, lock};

const ROUNDS_PER_PROOF: u32 = 10;
/// A purge can hide as much buried mail from the count, so now and then every page is read.
const WHOLE_EVERY: Duration = Duration::from_secs(86_400);
/// How soon a sent message is looked at again, and mail that had to wait.
const FOLLOW_UP: Duration = Duration::from_secs(2);
/// A flood of hints is answered this often at most.
const SHORTEST_GAP: Duration = Duration::from_millis(50);
/// In bytes.
const MOST_HANDED_OVER: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Rounds(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    wanted: Option<Depth>,
    handed_over: Vec<Message>,
    handed_over_bytes: usize,
    follow_deliveries_at: Option<Instant>,
    stopped: bool,
    problem: Option<Failure>,
    /// How far a long scan has got.
    progress: Option<u64>,
    caught_up: bool,
}

enum Work {
    Read(Depth),
    FollowDeliveries,
}

impl Rounds {
    pub fn request(&self, depth: Depth) {
        self.change(|state| {
            state.wanted = state.wanted.max(Some(depth));
            state.caught_up &= depth == Depth::Head;
        });
    }

    /// Takes a frame's message that needs more than the socket's thread may do.
    pub fn hand_over(&self, message: Message) {
        let mut state = lock(&self.0.0);
        let fits = state.handed_over_bytes < MOST_HANDED_OVER;
        state.handed_over_bytes += message.weight();
        state.handed_over.extend(fits.then_some(message));
        drop(state);
        self.request(if fits { Depth::Head } else { Depth::Proof });
    }

    pub fn follow_deliveries_soon(&self) {
        if lock(&self.0.0).follow_deliveries_at.is_none() {
            self.change(|state| state.follow_deliveries_at = Some(Instant::now() + FOLLOW_UP));
        }
    }

    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    pub fn problem(&self) -> Option<Failure> {
        lock(&self.0.0).problem.clone()
    }

    pub fn progress(&self) -> String {
        match &*lock(&self.0.0) {
            State { progress: Some(read), .. } => format!("reading the inbox: {read} entries so far"),
            State { caught_up: true, .. } => "complete".into(),
            _ => "pending".into(),
        }
    }

    pub fn take_handed_over(&self) -> Vec<Message> {
        let mut state = lock(&self.0.0);
        state.handed_over_bytes = 0;
        std::mem::take(&mut state.handed_over)
    }

    pub fn show_progress(&self, read: u64) {
        lock(&self.0.0).progress = Some(read);
        if read.is_multiple_of(10_000) {
            log::info!("fmsg is reading the inbox: {read} entries so far");
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.0.0));
        self.0.1.notify_one();
    }

    /// Waits for a hint, but not before `earliest`, or else for the timer. `None` once stopped.
    fn next(&self, earliest: Instant, timer: Instant) -> Option<Work> {
        let mut state = lock(&self.0.0);
        while !state.stopped {
            let (now, read_at) =
                (Instant::now(), if state.wanted.is_some() { earliest.min(timer) } else { timer });
            if state.follow_deliveries_at.take_if(|at| *at <= now).is_some() {
                return Some(Work::FollowDeliveries);
            }
            if read_at <= now {
                return Some(Work::Read(state.wanted.take().unwrap_or(Depth::Head)));
            }
            let wait = state.follow_deliveries_at.map_or(read_at, |at| at.min(read_at)) - now;
            state = self.0.1.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// True if that changes what `status` says.
    fn report(&self, depth: Depth, result: &Result<bool, Failure>) -> bool {
        let problem = result
            .clone()
            .err()
            .map(|failure| Failure { message: format!("catching up: {failure}"), ..failure });
        let mut state = lock(&self.0.0);
        state.progress = None;
        state.caught_up |= depth > Depth::Head && *result == Ok(true) && state.wanted <= Some(Depth::Head);
        let changed = state.problem != problem && !state.stopped;
        problem.iter().filter(|_| changed).for_each(|problem| log::warn!("fmsg: {problem}"));
        state.problem = problem;
        changed
    }
}

impl Fmsg {
    pub(super) fn make_rounds(self: Arc<Self>) {
        let mut catch_up = CatchUp::new(self.clone());
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
        let mut earliest = Instant::now();
        // The socket asks for the first round as it opens. If it cannot open, mail still comes by the timer.
        let (mut tick, mut proof_at, mut whole_at) =
            (earliest + self.settings().catch_up_every, earliest, earliest + WHOLE_EVERY);
        let mut timer = tick;
        while let Some(work) = self.rounds.next(earliest, timer) {
            let Work::Read(hinted) = work else {
                self.follow_deliveries();
                continue;
            };
            let (began, every) = (Instant::now(), self.settings().catch_up_every);
            let owed =
                [(whole_at, Depth::Whole), (proof_at, Depth::Proof)].into_iter().find(|(at, _)| *at <= began);
            let depth = owed.map_or(hinted, |(_, owed)| owed.max(hinted));
            let result = catch_up.round(depth);
            if self.rounds.report(depth, &result) {
                self.context.switchboard.signal(Signal::Changed);
            }

            let now = Instant::now();
            if depth == Depth::Whole {
                whole_at = if result.is_ok() { now + WHOLE_EVERY } else { now };
            }
            if now >= tick {
                tick = now + every;
                self.follow_deliveries();
            }
            earliest = now + SHORTEST_GAP;
            timer = match catch_up.has_backlog() {
                true if catch_up.is_walking() => now,
                true => tick.min(now + FOLLOW_UP),
                false => tick,
            };
            match result {
                Ok(true) if depth == Depth::Head => {}
                Ok(true) => {
                    proof_at = now + every * ROUNDS_PER_PROOF;
                    backoff.reset();
                }
                unfinished => {
                    earliest += unfinished.err().and_then(|failure| failure.retry_after).unwrap_or_default();
                    proof_at = earliest.max(now + backoff.next());
                    timer = proof_at;
                }
            }
        }
    }
}
