//! The loop that owns an open WebSocket. Each round writes one batch and reads one block, so neither starves.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use tungstenite::error::ProtocolError;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use super::stream::{Stream, hung_up, sleep, would_block};
use super::{Closed, Inlet, Socket, SocketOptions};
use crate::text::span;

/// The most that one round reads, and about the most that it writes.
const BLOCK: usize = 64 << 10;
/// tungstenite zeroes this much for every read.
const READ_AT_ONCE: usize = 16 << 10;

/// Pongs are all that can join a stalled batch.
const MAX_UNSENT_PONGS: usize = 1 << 20;
const PONG_HEADER: usize = 6;

/// How long a close may take, the frames queued ahead of it included.
const CLOSE_TIME: Duration = Duration::from_secs(3);

pub(super) fn run(socket: Socket, inlet: &Inlet, on_text: &mut dyn FnMut(&str)) -> Closed {
    let Socket { place, stream, early, options } = socket;
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_AT_ONCE)
        // Frames wait for our flush. Nothing joins a batch that the peer has yet to take, which bounds the buffer.
        .write_buffer_size(usize::MAX - 1)
        .max_message_size(Some(options.max_message))
        .max_frame_size(Some(options.max_message));
    let wire = Wire { stream, allowance: 0, write_error: None };
    let now = Instant::now();
    let mut pump = Pump {
        socket: WebSocket::from_partially_read(wire, early, Role::Client, Some(config)),
        inlet,
        options,
        heard: now,
        pinged: now,
        blocked_since: None,
        unsent_pongs: 0,
        close_by: None,
    };
    pump.run(on_text).unwrap_or_else(|error| Closed::Failed(place.failed("WebSocket", pump.explain(error))))
}

struct Pump<'a> {
    socket: WebSocket<Wire>,
    inlet: &'a Inlet,
    options: SocketOptions,
    heard: Instant,
    pinged: Instant,
    /// When the peer stopped taking the batch that is still unsent.
    blocked_since: Option<Instant>,
    /// In bytes.
    unsent_pongs: usize,
    /// Set once we have been asked to close.
    close_by: Option<Instant>,
}

impl Pump<'_> {
    fn run(&mut self, on_text: &mut dyn FnMut(&str)) -> Result<Closed, Error> {
        let (mut wakes, waker) = io::pipe()?;
        let (waker, mut may_read) = (Arc::new(waker), true);
        loop {
            self.write()?;
            // Judged on the time before reading, so that a slow `on_text` is not held against the peer.
            let now = Instant::now();
            if (std::mem::replace(&mut may_read, true) || self.socket.get_ref().write_error.is_some())
                && let Some(closed) = self.read(on_text)?
            {
                return Ok(closed);
            }
            let wire = self.socket.get_mut();
            let drained = wire.allowance > 0;
            if let Some(error) = wire.write_error.take_if(|_| drained) {
                return Err(error.into());
            }
            let deadline = self.next_deadline(now)?;
            let can_write = self.blocked_since.is_none() && self.socket.can_write();
            if drained && self.inlet.may_sleep(&waker, can_write, self.close_by.is_some()) {
                let writable = if self.blocked_since.is_some() { PollFlags::OUT } else { PollFlags::empty() };
                let socket = PollFd::new(&self.socket.get_ref().stream, PollFlags::IN | writable);
                let mut fds = [socket, PollFd::new(&wakes, PollFlags::IN)];
                sleep(&mut fds, deadline)?;
                self.inlet.awake();
                if !fds[1].revents().is_empty() {
                    may_read = !fds[0].revents().is_empty();
                    _ = wakes.read(&mut [0; 64])?;
                }
            }
        }
    }

    fn write(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        if self.close_by.is_none() && self.inlet.is_closing() {
            self.close_by = Some(now + CLOSE_TIME);
        }
        if self.blocked_since.is_none() && self.socket.can_write() {
            let mut batch = Vec::new();
            let close = self.inlet.take(BLOCK, &mut batch);
            let ping =
                self.ping_due().is_some_and(|due| due <= now).then(|| Message::Ping(Default::default()));
            if ping.is_some() {
                self.pinged = now;
            }
            let close = close.map(|(code, reason)| close_frame(code.into(), reason));
            for message in batch.into_iter().map(Message::text).chain(ping).chain(close) {
                // A message is in the buffer even when writing it would block.
                unless_blocked(self.socket.write(message))?;
            }
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.blocked_since = match unless_blocked(self.socket.flush())? {
            Some(()) => None,
            None => self.blocked_since.or_else(|| Some(Instant::now())),
        };
        if self.blocked_since.is_none() {
            self.unsent_pongs = 0;
        }
        Ok(())
    }

    fn read(&mut self, on_text: &mut dyn FnMut(&str)) -> Result<Option<Closed>, Error> {
        self.socket.get_mut().allowance = BLOCK;
        let (mut heard, mut owe_pong) = (false, false);
        while let Some(message) = unless_blocked(self.socket.read())? {
            heard = true;
            match message {
                Message::Text(text) => on_text(&text),
                Message::Binary(bytes) => on_text(&String::from_utf8_lossy(&bytes)),
                Message::Ping(payload) => {
                    owe_pong = true;
                    self.unsent_pongs += PONG_HEADER + payload.len();
                }
                Message::Close(frame) => {
                    // Sends the answering close frame, if the peer is still there to take it.
                    let _ = self.socket.flush();
                    let (code, reason) = frame
                        .map_or((CloseCode::Status, String::new()), |it| (it.code, it.reason.to_string()));
                    return Ok(Some(Closed::ByPeer { code: code.into(), reason }));
                }
                Message::Pong(_) | Message::Frame(_) => {}
            }
        }
        if heard {
            self.heard = Instant::now();
        }
        if owe_pong {
            self.flush()?;
        }
        if self.unsent_pongs > MAX_UNSENT_PONGS {
            return Err(io::Error::other("the peer floods us with pings and has stopped reading").into());
        }
        Ok(None)
    }

    fn ping_due(&self) -> Option<Instant> {
        let can_ping = self.blocked_since.is_none() && self.socket.can_write();
        self.options.ping_every.filter(|_| can_ping).map(|every| self.pinged + every)
    }

    /// When to wake next, or the deadline that has passed.
    fn next_deadline(&self, now: Instant) -> io::Result<Instant> {
        let SocketOptions { silence, write_timeout, .. } = self.options;
        let limits = [
            (
                self.blocked_since.map(|since| since + write_timeout),
                "the peer stopped reading for",
                write_timeout,
            ),
            (Some(self.heard + silence), "the peer was silent for", silence),
            (self.close_by, "the peer did not close in", CLOSE_TIME),
        ];
        if let Some((_, what, time)) = limits.iter().find(|(at, ..)| at.is_some_and(|at| at <= now)) {
            return Err(io::Error::other(format!("{what} {}", span(*time))));
        }
        Ok(limits.iter().filter_map(|(at, ..)| *at).chain(self.ping_due()).min().unwrap_or(now))
    }

    /// Words for an error. The peer is told of one that is its fault.
    fn explain(&mut self, error: Error) -> String {
        let (code, why) = match error {
            Error::Io(error) => return error.to_string(),
            Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => return hung_up().to_string(),
            Error::Capacity(_) => (
                CloseCode::Size,
                format!("a message is larger than the limit of {} bytes", self.options.max_message),
            ),
            Error::Utf8(_) => (CloseCode::Invalid, "a text message is not UTF-8".into()),
            other => (CloseCode::Protocol, other.to_string()),
        };
        let _ = self.socket.send(close_frame(code, String::new()));
        why
    }
}

fn close_frame(code: CloseCode, reason: String) -> Message {
    Message::Close(Some(CloseFrame { code, reason: reason.into() }))
}

fn unless_blocked<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Io(error)) if would_block(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// The stream as tungstenite sees it.
struct Wire {
    stream: Stream,
    /// What this round may still read. If it runs out there may be more, so the pump does not sleep.
    allowance: usize,
    /// Held back until all is read, since the peer's last frames may say why it left.
    write_error: Option<io::Error>,
}

impl Wire {
    fn hold_error<T>(&mut self, outcome: io::Result<T>, instead: T) -> io::Result<T> {
        match outcome {
            Err(error) if !would_block(&error) => {
                self.write_error.get_or_insert(error);
                Ok(instead)
            }
            other => other,
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let count = self.stream.read(buffer)?;
        self.allowance = self.allowance.saturating_sub(count);
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.stream.write(bytes);
        self.hold_error(outcome, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.stream.flush();
        self.hold_error(outcome, ())
    }
}
