//! Opening a WebSocket.

use std::fmt;
use std::io::Cursor;
use std::time::{Duration, Instant};

use http::header::SEC_WEBSOCKET_ACCEPT;
use http::{Method, StatusCode};
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;

use super::dialler::Place;
use super::handshake::Answer;
use super::http::{QUOTED_BYTES, head};
use super::stream::Stream;
use super::{Dialler, Inlet, Response, pump};
use crate::failure::{Class, Failure};
use crate::redact::redact;
use crate::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SocketOptions {
    /// The largest message that we take, in bytes.
    pub max_message: usize,
    /// How long the peer may go without a whole message, ping or pong.
    pub silence: Duration,
    pub ping_every: Option<Duration>,
    /// How long the peer may take to accept one batch of frames.
    pub write_timeout: Duration,
}

/// How a connection ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Closed {
    ByUs,
    /// The code is 1005 if the peer gave none.
    ByPeer {
        code: u16,
        reason: String,
    },
    Failed(Failure),
}

/// An open WebSocket that has yet to be pumped.
pub struct Socket {
    pub(super) place: Place,
    pub(super) stream: Stream,
    /// Frames that came with the upgrade's response.
    pub(super) early: Vec<u8>,
    pub(super) options: SocketOptions,
}

impl Socket {
    /// A refused upgrade is classed by its status, and 403 blames the credential as 401 does.
    pub fn connect(
        dialler: &Dialler,
        url: &str,
        headers: &[(&str, &str)],
        options: SocketOptions,
    ) -> Result<Self, Failure> {
        let key = generate_key();
        let upgrade = [
            ("connection", "Upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", &key),
        ];
        let url = url.strip_prefix("ws").map_or(url.into(), |rest| format!("http{rest}"));
        let (place, request) = head(Method::GET, &url, upgrade.iter().chain(headers).copied())?;
        let time = dialler.settings().connect_timeout;
        let mut stream = dialler.dial(&place, time)?;

        let deadline = Instant::now() + time;
        let answer =
            Answer::to(request, &mut stream, deadline).map_err(|error| place.failed(UPGRADE, error))?;
        if answer.head.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(refusal(&place, answer, &mut stream, deadline));
        }
        let accept = answer.head.headers().get(SEC_WEBSOCKET_ACCEPT);
        if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
            return Err(place.failed(UPGRADE, "the peer's Sec-WebSocket-Accept is wrong"));
        }
        Ok(Self { place, stream, early: answer.rest, options })
    }

    /// Runs the connection on this thread until it ends, sending what `inlet` holds and answering pings.
    ///
    /// Nothing moves while `on_text` runs. A binary message reaches it as text too, so that none vanishes unseen.
    pub fn pump(self, inlet: &Inlet, mut on_text: impl FnMut(&str)) -> Closed {
        inlet.open();
        let closed = pump::run(self, inlet, &mut on_text);
        if inlet.shut() { Closed::ByUs } else { closed }
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ByUs => f.write_str("closed by us"),
            Self::ByPeer { code, reason } if reason.is_empty() => write!(f, "closed by the peer with {code}"),
            Self::ByPeer { code, reason } => {
                write!(f, "closed by the peer with {code}: {}", one_line(&redact(reason), 200))
            }
            Self::Failed(failure) => failure.fmt(f),
        }
    }
}

const UPGRADE: &str = "WebSocket upgrade";

fn refusal(place: &Place, mut answer: Answer, stream: &mut Stream, deadline: Instant) -> Failure {
    let (status, headers) = (answer.head.status().as_u16(), std::mem::take(answer.head.headers_mut()));
    let body = Box::new(Cursor::new(answer.body(stream, QUOTED_BYTES, deadline)));
    let failure = Response { status, headers, body }.into_failure();
    let class = match status {
        403 => Class::TerminalAuth,
        // A holding page, or a proxy that dropped the upgrade's headers.
        200..300 => Class::RetryTransient,
        _ => failure.class,
    };
    Failure { class, retry_after: failure.retry_after, ..place.failed(UPGRADE, &failure) }
}
