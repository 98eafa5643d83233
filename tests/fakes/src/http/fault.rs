//! Rules that make a server misbehave on chosen requests.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{Request, Response};
use crate::listener::lock;
use crate::wait;

/// What happens to a request in place of the ordinary answer.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Gives this answer; the peer never sees the request. Also refuses an upgrade.
    Answer(Response),
    /// The peer handles the request, but the client gets this answer.
    HandleThenAnswer(Response),
    /// Holds the request until [`Rule::lift`]; the peer then handles it, even if the client has gone.
    Stall,
    /// The peer handles the request; its response is held until [`Rule::lift`].
    HandleThenStall,
    /// Resets the connection; the peer never sees the request.
    Reset,
    /// The peer handles the request, and the connection is reset.
    HandleThenReset,
    /// The peer handles the request, and the connection closes with no response.
    HandleThenDrop,
    /// The peer handles the request, and the connection closes half-way through the body.
    CutBody,
    /// Sends the whole response one byte at a time, this far apart, until [`Rule::lift`].
    TrickleHead(Duration),
    /// Sends the head at once, then the body one byte at a time, this far apart, until [`Rule::lift`].
    TrickleBody(Duration),
    /// Streams this many bytes with no `Content-Length`; the peer never sees the request.
    Flood { status: u16, bytes: u64 },
}

impl Fault {
    /// Answers with a bare status.
    pub fn status(status: u16) -> Self {
        Self::Answer(Response::empty(status))
    }

    /// Answers with a status and `Retry-After`.
    pub fn retry_after(status: u16, seconds: u64) -> Self {
        Self::Answer(Response::empty(status).with_header("Retry-After", &seconds.to_string()))
    }

    /// Answers with a status and `Location`.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self::Answer(Response::empty(status).with_header("Location", location))
    }
}

/// Picks requests, for a fault or from the log. Conditions apply in the order in which they are added.
pub struct On(Box<dyn FnMut(&Request) -> bool + Send>);

impl On {
    /// Every request.
    pub fn any() -> Self {
        Self(Box::new(|_| true))
    }

    /// Requests with this method and path, where `*` stands for one segment. The query is ignored.
    pub fn request(method: &str, path: &str) -> Self {
        let (method, pattern) = (method.to_owned(), path.to_owned());
        Self::any().when(move |request| {
            let mut segments = request.path().split('/');
            request.method == method
                && pattern
                    .split('/')
                    .all(|wanted| segments.next().is_some_and(|s| wanted == "*" || wanted == s))
                && segments.next().is_none()
        })
    }

    /// `GET` requests for this path, upgrades included.
    pub fn get(path: &str) -> Self {
        Self::request("GET", path)
    }

    /// `POST` requests for this path.
    pub fn post(path: &str) -> Self {
        Self::request("POST", path)
    }

    /// Requests to open a WebSocket.
    pub fn upgrade() -> Self {
        Self::any().when(Request::is_upgrade)
    }

    /// Client frames of this `type`, for a peer that takes faults on frames. The frame's text is the body.
    pub fn frame(kind: &str) -> Self {
        Self::request("FRAME", kind)
    }

    /// Only those whose body holds this text.
    pub fn containing(self, text: &str) -> Self {
        let text = text.to_owned();
        self.when(move |request| memchr::memmem::find(&request.body, text.as_bytes()).is_some())
    }

    /// Only those that `test` picks.
    pub fn when(mut self, mut test: impl FnMut(&Request) -> bool + Send + 'static) -> Self {
        Self(Box::new(move |request| self.picks(request) && test(request)))
    }

    /// Only the first.
    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Only the first `count`.
    pub fn times(self, count: usize) -> Self {
        self.by_number(move |number| number <= count)
    }

    /// All but the first `count`.
    pub fn after(self, count: usize) -> Self {
        self.by_number(move |number| number > count)
    }

    /// Only every `nth`.
    pub fn every(self, nth: usize) -> Self {
        self.by_number(move |number| number.is_multiple_of(nth))
    }

    fn by_number(self, test: impl Fn(usize) -> bool + Send + 'static) -> Self {
        let mut number = 0;
        self.when(move |_| {
            number += 1;
            test(number)
        })
    }

    pub(crate) fn picks(&mut self, request: &Request) -> bool {
        (self.0)(request)
    }
}

/// An installed fault. It stays in force when this handle is dropped.
#[derive(Clone, Default)]
pub struct Rule(Arc<(Mutex<Progress>, Condvar)>);

#[derive(Default)]
struct Progress {
    hits: usize,
    lifted: bool,
}

impl Rule {
    /// How many requests it has struck. One that the peer handles first counts once it is handled.
    pub fn hits(&self) -> usize {
        lock(&self.0.0).hits
    }

    /// Waits until it has struck `count` requests.
    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        wait::until(&format!("{count} request(s) to meet the fault"), || self.hits() >= count);
    }

    /// Ends the fault and releases the requests that it holds.
    pub fn lift(&self) {
        lock(&self.0.0).lifted = true;
        self.0.1.notify_all();
    }

    pub(super) fn is_lifted(&self) -> bool {
        lock(&self.0.0).lifted
    }

    pub(super) fn hit(&self) {
        lock(&self.0.0).hits += 1;
    }

    /// Sleeps for `limit`, or until the rule is lifted.
    pub(super) fn hold(&self, limit: Duration) {
        drop(self.0.1.wait_timeout_while(lock(&self.0.0), limit, |progress| !progress.lifted));
    }
}
