//! Keeping one WebSocket open: dial, pump, back off, dial again, and know how that is going.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::failure::Failure;
use crate::net::{Backoff, Closed, Inlet, Outlet, Socket, outlet};
use crate::office::{Context, Health, Signal, lock};

/// A connection that lasted this long was a good one, and the delays start over.
const SETTLED_AFTER: Duration = Duration::from_secs(30);

/// A network's part in it. Everything runs on the socket's thread.
pub trait Session {
    fn dial(&self) -> Result<Socket, Failure>;

    /// Frames can be sent from now on.
    fn opened(&self);

    fn frame(&self, text: &str);

    /// The socket has closed, or `dial` failed. True if dialling again is useless until [`Line::nudge`].
    fn lost(&self, _how: &Closed) -> bool {
        false
    }
}

pub struct Line {
    name: &'static str,
    context: Context,
    outlet: Outlet,
    inlet: Inlet,
    health: Mutex<Health>,
    stopping: AtomicBool,
    nudges: (Sender<()>, Receiver<()>),
    /// Signals each time a socket has closed.
    closes: (Sender<()>, Receiver<()>),
}

impl Line {
    pub fn new(name: &'static str, context: &Context) -> Self {
        let ((outlet, inlet), context) = (outlet(), context.clone());
        let (health, stopping) = Default::default();
        Self { name, context, outlet, inlet, health, stopping, nudges: bounded(1), closes: bounded(1) }
    }

    /// Owns the calling thread until [`stop`](Self::stop).
    pub fn keep_open(&self, session: &impl Session, mut backoff: Backoff) {
        while !self.is_stopping() {
            let closed = match session.dial() {
                Ok(socket) => self.pump(socket, session, &mut backoff),
                Err(failure) => Closed::Failed(failure),
            };
            let for_good = session.lost(&closed);
            let failure = match closed {
                _ if self.is_stopping() => return,
                Closed::Failed(failure) => failure,
                closed => Failure::transient(format!("the socket was {closed}")),
            };
            let wait = backoff.next().max(failure.retry_after.unwrap_or_default());
            self.report(|health| {
                if health.problem.as_ref() != Some(&failure) {
                    log::warn!("{} is not connected: {failure}", self.name);
                }
                health.problem = Some(failure);
            });
            let _ = if for_good { self.nudges.1.recv().ok() } else { self.nudges.1.recv_timeout(wait).ok() };
        }
    }

    pub fn outlet(&self) -> &Outlet {
        &self.outlet
    }

    /// Whether it is connected, why not, and how often it has had to connect again.
    pub fn health(&self) -> Health {
        lock(&self.health).clone()
    }

    /// Cuts short the wait before the next dial, as when there is a new credential.
    pub fn nudge(&self) {
        let _ = self.nudges.0.try_send(());
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// Waits for the close frame to leave, but not for a dial that is under way.
    pub fn stop(&self, deadline: Instant) {
        self.stopping.store(true, SeqCst);
        self.outlet.close(1000, "stop");
        self.nudge();
        while self.health().connected && self.closes.1.recv_deadline(deadline).is_ok() {}
    }

    fn pump(&self, socket: Socket, session: &impl Session, backoff: &mut Backoff) -> Closed {
        let (opened, name) = (Instant::now(), self.name);
        self.inlet.open();
        self.report(|health| {
            health.reconnects += u64::from(health.problem.take().is_some());
            health.connected = true;
        });
        session.opened();
        self.context.office.post_anyway(move |engine| engine.channel_up(name));
        let closed = socket.pump(&self.inlet, |text| session.frame(text));
        self.report(|health| health.connected = false);
        let _ = self.closes.0.try_send(());
        if opened.elapsed() >= SETTLED_AFTER {
            backoff.reset();
        }
        closed
    }

    fn report(&self, change: impl FnOnce(&mut Health)) {
        change(&mut lock(&self.health));
        self.context.switchboard.signal(Signal::Changed);
    }
}
