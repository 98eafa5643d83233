//! The loopback HTTP and WebSocket server that every fake runs on, and the faults it can inject.

mod connection;
mod fault;
mod message;
mod server;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

use std::time::Duration;

pub(crate) use connection::read_head;
pub use fault::{Fault, On, Rule};
pub(crate) use message::decode;
pub use message::{Request, Response};
pub use server::Server;
pub(crate) use server::forward;
pub use socket::{Close, SocketAction, SocketRules};
pub use tls::Ca;

/// Names one WebSocket of a peer.
pub type SocketId = u64;

/// A server as a deterministic state machine. Every time is a duration since the Unix epoch.
pub trait Peer: Send + 'static {
    /// Sets the clock and does what has become due.
    fn advance(&mut self, now: Duration);

    /// Answers a request at the time last set. A granted upgrade has [`Response::socket`] set.
    fn respond(&mut self, request: &Request) -> Response;

    /// Sets the clock, then answers a request.
    fn handle(&mut self, request: &Request, now: Duration) -> Response {
        self.advance(now);
        self.respond(request)
    }

    /// Takes a text message from a client's socket.
    fn receive(&mut self, _socket: SocketId, _text: &str) {}

    /// Learns that a socket is gone.
    fn disconnected(&mut self, _socket: SocketId) {}

    /// Takes what is waiting to go out on the sockets, oldest first.
    fn take_pushes(&mut self) -> Vec<Push> {
        Vec::new()
    }

    /// When [`Peer::advance`] next has something to do.
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// How this peer keeps its sockets.
    fn socket_rules(&self) -> SocketRules {
        SocketRules::default()
    }
}

/// Something a peer does on one of its sockets. Cores use only `Text`, `Close` and `Drop`.
#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    pub socket: SocketId,
    pub action: SocketAction,
}

/// A time in RFC 3339 form, in whole seconds.
pub(crate) fn rfc3339(time: Duration) -> String {
    jiff::Timestamp::from_second(time.as_secs() as i64).expect("a time before the year 10000").to_string()
}
