//! The backend's state, and what its socket and its routes share.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::Value;

use super::auth::Credential;
use super::deliveries::Deliveries;
use super::threads::Actor;
use super::{Config, FrameFault, Grant, Mode, Thread, ToolCall};
use crate::http::{On, Peer, Push, Request, Response, SocketAction, SocketId, SocketRules};

/// An AMA2 backend with no thread, socket or clock.
pub struct Core {
    pub config: Config,
    pub(super) now: Duration,
    pub(super) random: fastrand::Rng,
    pub(super) credentials: Vec<Credential>,
    pub(super) grants: Vec<Grant>,
    pub(super) actors: Vec<Actor>,
    pub(super) threads: Vec<Thread>,
    pub(super) deliveries: Deliveries,
    pub(super) sockets: BTreeMap<SocketId, Channel>,
    pub(super) frames: Vec<Value>,
    pub(super) frame_faults: Vec<(On, FrameFault)>,
    pub(super) tool_calls: Vec<ToolCall>,
    /// By idempotency key: what was asked, and what was answered.
    pub(super) answers: HashMap<String, (Value, Value)>,
    pub(super) violations: Vec<String>,
    pub(super) pushes: Vec<Push>,
    recent: HashMap<&'static str, VecDeque<Duration>>,
    serial: usize,
}

/// An open socket.
pub(super) struct Channel {
    pub mode: Mode,
    pub credential: usize,
    pub request_ids: HashSet<String>,
}

/// A refusal, on the socket or over HTTP.
pub(super) struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), retry_after: None }
    }

    /// Like every 400, this is the client's own fault and counts as a violation.
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "VALIDATION_ERROR", message)
    }

    pub(super) fn rate_limited(pause: Duration) -> Self {
        Self { retry_after: Some(pause), ..Self::new(429, "RATE_LIMITED", "too many requests") }
    }

    pub(super) fn not_found(what: &str) -> Self {
        Self::new(404, "NOT_FOUND", format!("{what} not found"))
    }
}

impl Core {
    /// A backend that holds only the agent and its owner.
    pub fn new(config: Config) -> Self {
        let mut core = Self {
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(config.seed),
            credentials: Vec::new(),
            grants: Vec::new(),
            actors: Vec::new(),
            threads: Vec::new(),
            deliveries: Deliveries::default(),
            sockets: BTreeMap::new(),
            frames: Vec::new(),
            frame_faults: Vec::new(),
            tool_calls: Vec::new(),
            answers: HashMap::new(),
            violations: Vec::new(),
            pushes: Vec::new(),
            recent: HashMap::new(),
            serial: 0,
            config,
        };
        core.agent("Juno");
        core.user("Owner");
        core
    }

    /// Each way in which a client broke the contract. Races that it cannot avoid are not counted.
    pub fn violations(&self) -> Vec<String> {
        self.violations.clone()
    }

    pub(super) fn note(&mut self, subject: &str, refusal: &Refusal) {
        if refusal.status == 400 {
            self.violations.push(format!("{subject}: {}", refusal.message));
        }
    }

    pub(super) fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub(super) fn hex(&mut self, digits: usize) -> String {
        (0..digits).map(|_| self.random.digit(16)).collect()
    }

    pub(super) fn push(&mut self, socket: SocketId, frame: &Value) {
        let text = serde_json::to_string(frame).expect("a JSON value can be written");
        self.pushes.push(Push { socket, action: SocketAction::Text(text) });
    }

    /// Ends a socket from this side.
    pub(super) fn hang_up(&mut self, socket: SocketId, action: SocketAction) {
        self.pushes.push(Push { socket, action });
        self.disconnected(socket);
    }

    /// Counts one use of a rate limit, or refuses.
    pub(super) fn spend(&mut self, bucket: &'static str) -> Result<(), Refusal> {
        let Some(limit) = self.config.rate_limit else { return Ok(()) };
        let recent = self.recent.entry(bucket).or_default();
        while recent.pop_front_if(|time| *time + limit.window <= self.now).is_some() {}
        if recent.len() >= limit.count {
            let pause = recent.front().map_or(limit.window, |&time| time + limit.window - self.now);
            return Err(Refusal::rate_limited(pause));
        }
        recent.push_back(self.now);
        Ok(())
    }
}

impl Peer for Core {
    fn advance(&mut self, now: Duration) {
        self.now = now;
        self.expire_leases();
        self.send_waiting();
    }

    fn respond(&mut self, request: &Request) -> Response {
        self.route(request).unwrap_or_else(|refusal| {
            self.note(&format!("{} {}", request.method, request.path()), &refusal);
            refusal.into()
        })
    }

    fn receive(&mut self, socket: SocketId, text: &str) {
        if self.sockets.contains_key(&socket) {
            self.take_frame(socket, text);
            self.send_waiting();
        }
    }

    fn disconnected(&mut self, socket: SocketId) {
        if self.sockets.remove(&socket).is_some() {
            self.release_leases(socket);
            self.send_waiting();
        }
    }

    fn take_pushes(&mut self) -> Vec<Push> {
        std::mem::take(&mut self.pushes)
    }

    fn deadline(&self) -> Option<Duration> {
        self.next_delivery_event()
    }

    fn socket_rules(&self) -> SocketRules {
        SocketRules { max_message: Some(1 << 20), ..SocketRules::default() }
    }
}

/// A UUID whose first group tells its kind and whose last is an index.
pub(super) fn uuid(kind: char, index: usize) -> String {
    format!("{}-0000-4000-8000-{index:012x}", kind.to_string().repeat(8))
}

/// The index in a [`uuid`].
pub(super) fn index_of(id: &str) -> Option<usize> {
    usize::from_str_radix(id.get(24..)?, 16).ok()
}

/// A member that must be a string with something in it.
pub(super) fn required<'a>(object: &'a Value, name: &str) -> Result<&'a str, Refusal> {
    let text = object[name].as_str().filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| Refusal::invalid(format!("{name} is required")))
}

pub(super) fn valid(condition: bool, message: &str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal::invalid(message)) }
}

pub(super) fn message_text(object: &Value) -> Result<&str, Refusal> {
    let text = required(object, "message_text")?;
    valid(text.encode_utf16().count() <= 5000, "message_text is over 5000 characters")?;
    Ok(text)
}
