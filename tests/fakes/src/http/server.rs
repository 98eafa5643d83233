//! A peer on a real port, with the real clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::socket::Remote;
use super::{Ca, Close, Fault, On, Peer, Request, Rule, SocketAction, SocketId, connection};
use crate::listener::{Listener, lock};
use crate::wait::{self, Condition};

/// Serves a [`Peer`] on loopback until dropped.
pub struct Server<P: Peer> {
    shared: Arc<Shared<P>>,
    listener: Listener,
}

impl<P: Peer> Server<P> {
    /// Serves plain HTTP on a free port.
    pub fn serve(peer: P) -> Self {
        Self::launch(peer, None)
    }

    /// Serves HTTPS on a free port, with the certificate that `ca` signed.
    pub fn serve_tls(peer: P, ca: &Ca) -> Self {
        Self::launch(peer, Some(ca.clone()))
    }

    /// The base URL, with no trailing slash.
    pub fn url(&self) -> String {
        let scheme = if self.shared.ca.is_some() { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port())
    }

    /// The loopback port.
    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// Reads or changes the peer in one step, then sends what it pushed. `act` must not call the server.
    pub fn with<T>(&self, act: impl FnOnce(&mut P) -> T) -> T {
        self.shared.change(|state| act(&mut state.peer))
    }

    /// Waits until `check`, run after each change, gives `true` or `Some`. It must not call the server.
    #[track_caller]
    pub fn until<C: Condition>(&self, what: &str, mut check: impl FnMut(&P) -> C) -> C::Value {
        self.watch(what, |state| check(&state.peer))
    }

    /// Moves the peer's clock forward.
    pub fn skip(&self, time: Duration) {
        lock(&self.shared.state).skew += time;
        self.with(|_| ());
    }

    /// Applies `fault` to the requests that `on` picks. The oldest rule that picks a request wins.
    pub fn fault(&self, on: On, fault: Fault) -> Rule {
        let rule = Rule::default();
        lock(&self.shared.state).faults.push((on, fault, rule.clone()));
        rule
    }

    /// Lifts every fault.
    pub fn lift_faults(&self) {
        for (_, _, rule) in lock(&self.shared.state).faults.drain(..) {
            rule.lift();
        }
    }

    /// An outage: closes every connection, and resets new ones until [`Server::come_up`].
    pub fn go_down(&self) {
        self.listener.refuse(true);
    }

    /// Ends an outage, on the same port and with the peer's state intact.
    pub fn come_up(&self) {
        self.listener.refuse(false);
    }

    /// The requests that `on` picks among all that arrived, faulted ones included, oldest first.
    pub fn requests(&self, mut on: On) -> Vec<Request> {
        lock(&self.shared.state).log.iter().filter(|request| on.picks(request)).cloned().collect()
    }

    /// Waits until `on` has picked `count` requests from the log. They may not have been handled yet.
    #[track_caller]
    pub fn wait_for_requests(&self, mut on: On, count: usize) -> Vec<Request> {
        let (mut picked, mut seen) = (Vec::new(), 0);
        self.watch(&format!("{count} matching request(s)"), |state| {
            picked.extend(state.log.iter().skip(seen).filter(|request| on.picks(request)).cloned());
            seen = state.log.len();
            picked.len() >= count
        });
        picked
    }

    /// Empties the request log.
    pub fn clear_requests(&self) {
        lock(&self.shared.state).log.clear();
    }

    /// Stops logging requests, for long runs.
    pub fn stop_logging(&self) {
        lock(&self.shared.state).logging = false;
    }

    /// How many TCP connections have arrived, those reset in an outage included.
    pub fn connections(&self) -> usize {
        self.listener.accepted()
    }

    /// Does something on every open WebSocket. Later sockets are healthy.
    pub fn on_sockets(&self, action: SocketAction) {
        for remote in lock(&self.shared.state).sockets.values_mut() {
            remote.send(action.clone());
        }
    }

    /// How many WebSockets are open.
    pub fn sockets_open(&self) -> usize {
        lock(&self.shared.state).sockets.len()
    }

    /// How many WebSockets have ever been opened.
    pub fn sockets_opened(&self) -> usize {
        lock(&self.shared.state).opened
    }

    /// Waits until the `nth` WebSocket (from 1), or a later one, is open.
    #[track_caller]
    pub fn wait_for_socket(&self, nth: usize) {
        self.watch(&format!("WebSocket number {nth} to open"), |state| {
            state.sockets.values().any(|remote| remote.number >= nth)
        });
    }

    /// The close frames that clients sent, oldest first.
    pub fn closes(&self) -> Vec<Close> {
        lock(&self.shared.state).closes.clone()
    }

    /// Waits for the first close frame from a client.
    #[track_caller]
    pub fn wait_for_close(&self) -> Close {
        self.watch("a close frame", |state| state.closes.first().cloned())
    }

    /// How many WebSocket pings clients have sent.
    pub fn pings(&self) -> usize {
        lock(&self.shared.state).pings
    }

    /// How many WebSocket pongs clients have sent.
    pub fn pongs(&self) -> usize {
        lock(&self.shared.state).pongs
    }

    fn launch(peer: P, ca: Option<Ca>) -> Self {
        let state = Mutex::new(State::new(peer));
        let shared = Arc::new(Shared { state, changed: Condvar::new(), alarm: Condvar::new(), ca });
        let (timed, served) = (Arc::clone(&shared), Arc::clone(&shared));
        thread::spawn(move || timed.keep_time());
        let listener = Listener::start(move |tcp| drop(connection::serve(&served, tcp)));
        Self { shared, listener }
    }

    #[track_caller]
    fn watch<C: Condition>(&self, what: &str, mut check: impl FnMut(&State<P>) -> C) -> C::Value {
        let start = Instant::now();
        let mut state = lock(&self.shared.state);
        loop {
            if let Some(value) = check(&state).met() {
                return value;
            }
            let Some(left) = wait::LIMIT.checked_sub(start.elapsed()) else {
                let last = &state.log[state.log.len().saturating_sub(12)..];
                let last: Vec<_> = last.iter().map(|r| format!("{} {}", r.method, r.target)).collect();
                panic!("waited {:?} in vain for: {what}\nlast requests: {last:#?}", wait::LIMIT);
            };
            state = self.shared.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl<P: Peer> Drop for Server<P> {
    fn drop(&mut self) {
        self.go_down();
        self.lift_faults();
        lock(&self.shared.state).stopped = true;
        self.shared.alarm.notify_all();
    }
}

/// Offers methods of a core on its server, each as one [`Server::with`].
macro_rules! forward {
    ($core:ident: $(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("See [`", stringify!($core), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $kind),*) $(-> $result)? {
            self.with(|core| core.$name($($argument),*))
        }
    )*};
}
pub(crate) use forward;

pub(super) struct Shared<P> {
    state: Mutex<State<P>>,
    changed: Condvar,
    alarm: Condvar,
    pub ca: Option<Ca>,
}

pub(super) struct State<P> {
    pub peer: P,
    pub sockets: BTreeMap<SocketId, Remote>,
    pub opened: usize,
    pub closes: Vec<Close>,
    pub pings: usize,
    pub pongs: usize,
    faults: Vec<(On, Fault, Rule)>,
    log: Vec<Request>,
    logging: bool,
    skew: Duration,
    /// When the timer thread will wake, by the real clock.
    alarm_at: Duration,
    stopped: bool,
}

impl<P: Peer> Shared<P> {
    pub(super) fn change<T>(&self, act: impl FnOnce(&mut State<P>) -> T) -> T {
        let mut state = lock(&self.state);
        let result = state.step(act);
        if state.due() < state.alarm_at {
            self.alarm.notify_all();
        }
        drop(state);
        self.changed.notify_all();
        result
    }

    fn keep_time(&self) {
        let mut state = lock(&self.state);
        while !state.stopped {
            state.step(|_| ());
            self.changed.notify_all();
            state.alarm_at = state.due();
            let pause = state.alarm_at.saturating_sub(real_time());
            state = self.alarm.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl<P: Peer> State<P> {
    /// Logs a request and finds the fault that strikes it.
    pub(super) fn admit(&mut self, request: &Request) -> Option<(Fault, Rule)> {
        if self.logging {
            self.log.push(request.clone());
        }
        self.faults.iter_mut().find_map(|(on, fault, rule)| {
            (!rule.is_lifted() && on.picks(request)).then(|| (fault.clone(), rule.clone()))
        })
    }

    fn new(peer: P) -> Self {
        Self {
            peer,
            sockets: BTreeMap::new(),
            opened: 0,
            closes: Vec::new(),
            pings: 0,
            pongs: 0,
            faults: Vec::new(),
            log: Vec::new(),
            logging: true,
            skew: Duration::ZERO,
            alarm_at: Duration::MAX,
            stopped: false,
        }
    }

    fn step<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        self.peer.advance(real_time() + self.skew);
        let result = act(self);
        for push in self.peer.take_pushes() {
            if let Some(remote) = self.sockets.get_mut(&push.socket) {
                remote.send(push.action);
            }
        }
        result
    }

    fn due(&self) -> Duration {
        self.peer.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.skew))
    }
}

fn real_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().expect("a clock after 1970")
}
