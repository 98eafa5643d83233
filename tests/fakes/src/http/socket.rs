//! One WebSocket, on a thread that sleeps in `poll` on the socket and a wake pipe.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use super::server::Shared;
use super::tls::Stream;
use super::{Peer, Request, Response, SocketId};
use crate::listener::reset_on_close;

/// What the server's end of a WebSocket can do. Actions take effect in order.
#[derive(Clone, Debug, PartialEq)]
pub enum SocketAction {
    /// Sends a text message.
    Text(String),
    /// Sends a binary message.
    Binary(Vec<u8>),
    /// Sends a ping.
    Ping,
    /// Sends a close frame with this code and reason.
    Close(u16, String),
    /// Writes these bytes with no framing.
    Raw(Vec<u8>),
    /// Streams one text message of this many bytes.
    Huge(u64),
    /// Closes the connection with no close frame.
    Drop,
    /// Resets the connection.
    Reset,
    /// Ends the server's direction only, and keeps the connection.
    HalfClose,
    /// Keeps the connection but never writes again, not even a pong. The peer hears nothing more.
    Mute,
    /// Sends the start of a frame (over TLS, also the start of a record), then goes mute.
    StopMidFrame,
    /// Never reads again, so the client's writes back up. Pushes still go out.
    StopReading,
}

/// A close frame from a client.
#[derive(Clone, Debug, PartialEq)]
pub struct Close {
    /// 1005 if the frame had no code.
    pub code: u16,
    pub reason: String,
}

/// How a peer keeps its sockets. These times follow the real clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SocketRules {
    pub ping_every: Option<Duration>,
    /// The connection is dropped this long after the upgrade or the last pong.
    pub pong_within: Option<Duration>,
    /// A longer client message gets close code 1009.
    pub max_message: Option<usize>,
}

/// The handle by which other threads reach a socket's thread.
pub(super) struct Remote {
    pub number: usize,
    /// Set before the socket's thread acts, so that the peer hears nothing sent after a fault was ordered.
    cut_off: bool,
    actions: Sender<SocketAction>,
    wake: UnixStream,
}

impl Remote {
    pub(super) fn send(&mut self, action: SocketAction) {
        use SocketAction::{Drop, HalfClose, Mute, Reset, StopMidFrame, StopReading};
        self.cut_off |= matches!(action, Drop | Reset | HalfClose | Mute | StopMidFrame | StopReading);
        let _ = self.actions.send(action);
        // A full pipe already holds a wake-up.
        let _ = (&self.wake).write(&[0]);
    }
}

/// A granted upgrade. Dropping it tells the peer that the socket is gone.
pub(super) struct Socket<'a, P: Peer> {
    shared: &'a Shared<P>,
    id: SocketId,
    rules: SocketRules,
    actions: Receiver<SocketAction>,
    wake: UnixStream,
}

impl<'a, P: Peer> Socket<'a, P> {
    /// Has the peer answer, and registers any socket in the same step so that no push is missed.
    pub(super) fn respond(shared: &'a Shared<P>, request: &Request) -> (Response, Option<Self>) {
        shared.change(|state| {
            let response = state.peer.respond(request);
            let socket = response.socket.map(|id| {
                let (sender, actions) = mpsc::channel();
                let (waker, wake) = UnixStream::pair().expect("a wake pipe");
                waker.set_nonblocking(true).expect("a wake pipe that never blocks");
                state.opened += 1;
                state.sockets.insert(
                    id,
                    Remote { number: state.opened, cut_off: false, actions: sender, wake: waker },
                );
                Self { shared, id, rules: state.peer.socket_rules(), actions, wake }
            });
            (response, socket)
        })
    }

    pub(super) fn run(self, stream: Stream, unread: Vec<u8>) -> io::Result<()> {
        stream.tcp().set_nonblocking(true)?;
        let limit = self.rules.max_message;
        let config = WebSocketConfig::default().read_buffer_size(1 << 14).write_buffer_size(0);
        let config = config.max_message_size(limit).max_frame_size(limit);
        let wire = Wire { stream, out: VecDeque::new(), filler: 0, mute: false, deaf: false };
        let mut ws = WebSocket::from_partially_read(wire, unread, Role::Server, Some(config));
        let (mut pinged, mut ponged) = (Instant::now(), Instant::now());
        loop {
            let left = |limit: Option<Duration>, since: Instant| Some(limit?.saturating_sub(since.elapsed()));
            self.take_actions(&mut ws)?;
            if !ws.get_ref().deaf && !self.read(&mut ws, &mut ponged) {
                if !ws.get_ref().mute {
                    return ws.get_mut().drain().map(drop);
                }
                // A mute peer does not even hang up after a close frame.
                ws.get_mut().deaf = true;
            }
            self.take_actions(&mut ws)?;
            let healthy = !ws.get_ref().mute && !ws.get_ref().deaf;
            let timed = self.rules.pong_within.filter(|_| healthy);
            if left(timed, ponged) == Some(Duration::ZERO) {
                return Ok(());
            }
            if ws.get_ref().filler == 0 && left(self.rules.ping_every, pinged) == Some(Duration::ZERO) {
                act(&mut ws, SocketAction::Ping)?;
                pinged = Instant::now();
            }
            // Ending a huge message frees the actions that waited behind it, so look again at once.
            let was_filling = ws.get_ref().filler > 0;
            let blocked = !ws.get_mut().drain()?;
            let timeout =
                [left(self.rules.ping_every, pinged), left(timed, ponged)].into_iter().flatten().min();
            self.sleep(ws.get_ref(), blocked || was_filling, timeout.filter(|_| !was_filling))?;
        }
    }

    fn take_actions(&self, ws: &mut WebSocket<Wire>) -> io::Result<()> {
        while ws.get_ref().filler == 0
            && let Ok(action) = self.actions.try_recv()
        {
            act(ws, action)?;
        }
        Ok(())
    }

    /// Hands over all that has arrived. False when the connection is over.
    fn read(&self, ws: &mut WebSocket<Wire>, ponged: &mut Instant) -> bool {
        let mut messages = Vec::new();
        let open = loop {
            match ws.read() {
                Ok(message) => messages.push(message),
                Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => break true,
                Err(Error::Capacity(_)) => {
                    let _ = act(ws, SocketAction::Close(1009, String::new()));
                    break false;
                }
                Err(_) => break false,
            }
        };
        if messages.is_empty() {
            return open;
        }
        self.shared.change(|state| {
            for message in messages {
                match message {
                    Message::Text(text) if !state.sockets[&self.id].cut_off => {
                        state.peer.receive(self.id, &text)
                    }
                    Message::Ping(_) => state.pings += 1,
                    Message::Pong(_) => {
                        state.pongs += 1;
                        *ponged = Instant::now();
                    }
                    Message::Close(frame) => {
                        let (code, reason) = frame.map_or((1005, "".into()), |f| (f.code.into(), f.reason));
                        state.closes.push(Close { code, reason: reason.to_string() });
                    }
                    _ => {}
                }
            }
        });
        open
    }

    fn sleep(&self, wire: &Wire, writing: bool, timeout: Option<Duration>) -> io::Result<()> {
        let mut interest = if wire.deaf { PollFlags::RDHUP } else { PollFlags::IN };
        interest.set(PollFlags::OUT, writing);
        let mut fds = [PollFd::new(wire.stream.tcp(), interest), PollFd::new(&self.wake, PollFlags::IN)];
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
        if wire.deaf && !(fds[0].revents() - PollFlags::OUT).is_empty() {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        if !fds[1].revents().is_empty() {
            let _woken = (&self.wake).read(&mut [0; 4096])?;
        }
        Ok(())
    }
}

impl<P: Peer> Drop for Socket<'_, P> {
    fn drop(&mut self) {
        self.shared.change(|state| {
            state.sockets.remove(&self.id);
            state.peer.disconnected(self.id);
        });
    }
}

/// An error ends the connection.
fn act(ws: &mut WebSocket<Wire>, action: SocketAction) -> io::Result<()> {
    let message = match action {
        SocketAction::Text(text) => Message::text(text),
        SocketAction::Binary(bytes) => Message::binary(bytes),
        SocketAction::Ping => Message::Ping(Default::default()),
        SocketAction::Close(code, reason) => {
            Message::Close(Some(CloseFrame { code: code.into(), reason: reason.into() }))
        }
        other => return ws.get_mut().misbehave(other),
    };
    // This fails only after a close frame, when nothing more may be sent.
    let _ = ws.send(message);
    Ok(())
}

/// The stream under the WebSocket. Writes queue here, so that they never block and can be tampered with.
struct Wire {
    stream: Stream,
    out: VecDeque<u8>,
    /// What is still to come of a huge message.
    filler: u64,
    mute: bool,
    deaf: bool,
}

impl Wire {
    fn misbehave(&mut self, action: SocketAction) -> io::Result<()> {
        match action {
            SocketAction::Raw(bytes) => self.write_all(&bytes)?,
            SocketAction::Huge(length) if !self.mute => {
                self.start_frame(length)?;
                self.filler = length;
            }
            SocketAction::Drop | SocketAction::Reset => {
                self.drain()?;
                if action == SocketAction::Reset {
                    reset_on_close(self.stream.tcp());
                }
                return Err(ErrorKind::ConnectionAborted.into());
            }
            SocketAction::HalfClose => {
                self.drain()?;
                self.mute = true;
                self.stream.tcp().shutdown(Shutdown::Write)?;
            }
            SocketAction::Mute => self.mute = true,
            SocketAction::StopMidFrame => {
                self.start_frame(100)?;
                self.write_all(br#"{"type":"#)?;
                self.mute = true;
                if self.drain()? && matches!(self.stream, Stream::Tls(_)) {
                    // The header of a 64-byte application data record, and its first byte.
                    self.stream.tcp().write_all(&[23, 3, 3, 0, 64, 0])?;
                }
            }
            SocketAction::StopReading => self.deaf = true,
            _ => {}
        }
        Ok(())
    }

    fn start_frame(&mut self, length: u64) -> io::Result<()> {
        let header = FrameHeader { opcode: OpCode::Data(Data::Text), ..FrameHeader::default() };
        header.format(length, self).map_err(io::Error::other)
    }

    /// Writes what the socket will take. True when nothing is left.
    fn drain(&mut self) -> io::Result<bool> {
        let filler = [b'x'; 1 << 14];
        let mut write_all = || {
            while !self.out.is_empty() {
                let written = self.stream.write(self.out.as_slices().0)?;
                if written == 0 {
                    return Err(ErrorKind::WouldBlock.into());
                }
                self.out.drain(..written);
            }
            while self.filler > 0 {
                self.filler -= self.stream.write(&filler[..self.filler.min(1 << 14) as usize])? as u64;
            }
            self.stream.flush()
        };
        match write_all() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            result => result.map(|()| true),
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A pong has no place inside a huge message.
        if !self.mute && self.filler == 0 {
            self.out.extend(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
