//! The way to a fake server. It drops, repeats and delays requests and responses, and cuts sockets.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use clawpost::engine::SECOND;
use clawpost::failure::Failure;
use clawpost::ledger::Millis;
use clawpost::net::{Body, Http, Request, Response};
use fakes::http::{self as fake, Peer, SocketAction, SocketId};

use crate::disk::Mount;
use crate::timeline::{Pipe, Slot, Timeline};

pub const URL: &str = "http://127.0.0.1";
/// How long a request that its sender gave up on can still arrive, and a dead socket go unnoticed.
pub const LONGEST_DELAY: Millis = 20 * SECOND;

pub struct Remote<P> {
    time: Timeline,
    core: Slot<P>,
    /// How many of a hundred requests go wrong.
    trouble: u64,
    down_until: Slot<Millis>,
    alarm: Slot<Option<Duration>>,
    sockets: Slot<BTreeMap<SocketId, Arc<Socket>>>,
}

pub struct Socket {
    id: SocketId,
    /// As its client sees it.
    open: Slot<bool>,
    up: Pipe,
    down: Pipe,
    listener: Listener,
}

/// Gets each frame, and then `None`.
type Listener = Box<dyn Fn(Option<&str>) + Send + Sync>;

impl Socket {
    pub fn is_open(&self) -> bool {
        *self.open.get()
    }
}

impl<P: Peer> Remote<P> {
    pub fn drop_sockets(&self) {
        self.sockets.set(BTreeMap::new());
    }

    pub fn new(time: &Timeline, core: P) -> Arc<Self> {
        let (down_until, alarm, sockets) = Default::default();
        let (core, trouble) = (Slot::new(core), time.pick(&[0, 5, 15, 35]));
        Arc::new(Self { time: time.clone(), core, trouble, down_until, alarm, sockets })
    }

    /// Acts on the server at the present time, and sends on what it pushes.
    pub fn with<T>(self: &Arc<Self>, act: impl FnOnce(&mut P) -> T) -> T {
        let (mut core, now) = (self.core.get(), self.time.now());
        core.advance(Duration::from_millis(now));
        let (result, remote) = (act(&mut core), self.clone());
        if let Some(due) = core.deadline().filter(|due| self.alarm.set(Some(*due)) != Some(*due)) {
            self.time.after((due.as_millis() as Millis).saturating_sub(now) + 1, move || remote.keep_time());
        }
        for fake::Push { socket, action } in core.take_pushes() {
            let (remote, Some(socket)) = (self.clone(), self.sockets.get().get(&socket).cloned()) else {
                continue;
            };
            socket.clone().down.send(&self.time, move || match action {
                SocketAction::Text(text) if socket.is_open() => (socket.listener)(Some(&text)),
                _ => remote.close(&socket),
            });
        }
        result
    }

    pub fn client(self: &Arc<Self>, life: &Mount) -> Arc<dyn Http> {
        Arc::new(Client { remote: self.clone(), life: life.clone() })
    }

    pub fn dial(self: &Arc<Self>, upgrade: &fake::Request, listener: Listener) -> Option<Arc<Socket>> {
        self.with(|core| {
            let id =
                (!self.is_down()).then(|| core.respond(upgrade).socket.expect("the upgrade is granted"))?;
            let (up, down) = Default::default();
            let socket = Arc::new(Socket { id, open: Slot::new(true), up, down, listener });
            self.sockets.get().insert(id, socket.clone());
            Some(socket)
        })
    }

    pub fn write(self: &Arc<Self>, socket: &Socket, frame: String) {
        let (remote, id) = (self.clone(), socket.id);
        socket.up.send(&self.time, move || {
            if remote.sockets.get().contains_key(&id) {
                remote.with(|core| core.receive(id, &frame));
            }
        });
    }

    /// Some of the client's last frames still arrive, and the server may take a while to notice.
    pub fn close(self: &Arc<Self>, socket: &Socket) {
        if socket.open.set(false) {
            let (remote, id) = (self.clone(), socket.id);
            let longest = self.time.pick(&[0, 5, 300, LONGEST_DELAY]);
            self.time.after(self.time.roll(0..=longest), move || {
                remote.sockets.get().remove(&id);
                remote.with(|core| core.disconnected(id));
            });
            (socket.listener)(None);
        }
    }

    pub fn cut_sockets(self: &Arc<Self>) {
        let sockets = self.sockets.get().clone();
        sockets.values().for_each(|socket| self.close(socket));
    }

    pub fn go_down(self: &Arc<Self>, time: Millis) {
        self.down_until.set(self.time.now() + time);
        self.cut_sockets();
    }

    fn keep_time(self: &Arc<Self>) {
        self.with(|_| ());
    }

    fn is_down(&self) -> bool {
        self.time.now() < *self.down_until.get()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Unreachable,
    RequestLost,
    RequestLate,
    RequestRepeated,
    ResponseLost,
    /// Something in front of the server answers, and the server never hears of it.
    TurnedAway(u16),
    /// The same, but the server has acted.
    GatewayTimeout,
}

const MISHAPS: [Mishap; 9] = [
    Mishap::Unreachable,
    Mishap::RequestLost,
    Mishap::RequestLate,
    Mishap::RequestRepeated,
    Mishap::ResponseLost,
    Mishap::ResponseLost,
    Mishap::TurnedAway(429),
    Mishap::TurnedAway(503),
    Mishap::GatewayTimeout,
];

struct Client<P> {
    remote: Arc<Remote<P>>,
    life: Mount,
}

impl<P: Peer> Http for Client<P> {
    fn send(&self, request: Request) -> Result<Response, Failure> {
        let (remote, time, request) = (self.remote.clone(), &self.remote.time, for_fake(request));
        let mishap = time.mishap(remote.trouble).then(|| time.pick(&MISHAPS));
        let (began, target) = (time.now(), format!("{} {}", request.method, request.target));
        // A token is exchanged under a lock, on which any other work would block for good.
        let pauses = !request.target.ends_with("/token");
        let travel = || _ = pauses && time.run_until(time.now() + time.latency(), || !self.life.is_alive());
        if remote.is_down() || mishap == Some(Mishap::Unreachable) || !self.life.is_alive() {
            return Err(Failure { unsent: true, ..Failure::transient("connection refused") });
        }
        travel();
        let handle = || remote.with(|core| core.respond(&request));
        let response = match mishap {
            _ if time.now() > began + LONGEST_DELAY => None,
            Some(Mishap::RequestLost | Mishap::Unreachable) => None,
            Some(Mishap::RequestLate) => {
                let delay = time.roll(0..=began + LONGEST_DELAY - time.now());
                time.after(delay, move || _ = remote.with(|core| core.respond(&request)));
                None
            }
            Some(Mishap::TurnedAway(status)) => Some(fake::Response::plain(status, "not now")),
            None => Some(handle()),
            Some(after_handling) => {
                handle();
                match after_handling {
                    Mishap::RequestRepeated => Some(handle()),
                    Mishap::GatewayTimeout => Some(fake::Response::plain(504, "timed out")),
                    _ => None,
                }
            }
        };
        time.note(format_args!("{target}: {:?} {mishap:?}", response.as_ref().map(|it| it.status)));
        travel();
        let response = response.filter(|_| self.life.is_alive());
        response.map(from_fake).ok_or_else(|| Failure::transient("connection reset"))
    }
}

fn for_fake(request: Request) -> fake::Request {
    let body = match request.body {
        Body::Empty => Vec::new(),
        Body::Bytes(bytes) => bytes,
        Body::Stream { mut reader, .. } => {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).unwrap();
            bytes
        }
    };
    let target = request.url.strip_prefix(URL).expect("the configured server");
    fake::Request { headers: request.headers, body, ..fake::Request::new(request.method.as_str(), target) }
}

fn from_fake(fake::Response { status, headers, body, .. }: fake::Response) -> Response {
    let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let headers = headers.collect::<Vec<(http::HeaderName, _)>>().into_iter().collect();
    Response { status, headers, body: Box::new(Cursor::new(body)) }
}
