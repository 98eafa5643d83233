//! The real surroundings of the rules: a thread for the socket, one for timers, the clock and the status file.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use serde_json::json;

use super::settings::{Config, Server};
use super::wire::{MAX_FRAME, RUNTIME_HEADER, frames};
use super::{Ama2, Answer, Host, NAME};
use crate::channels::dialling::{Line, Session};
use crate::config::write_private;
use crate::failure::Failure;
use crate::ledger::Millis;
use crate::net::{Backoff, Closed, Dialler, HttpClient, Socket, SocketOptions};
use crate::office::{Context, Health, lock, spawn, wall_time};

const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(30);
const WRITE_TIME: Duration = Duration::from_secs(30);

pub fn start(config: Arc<Config>, context: Context) -> Arc<Ama2> {
    let (wakes, woken) = bounded(1);
    let (line, server) = (Line::new(NAME, &context), config.server.clone());
    let host = Arc::new(RealHost { line, wakes, server, published: Mutex::default() });
    host.publish();
    let http = Arc::new(HttpClient::new(&context.dialler));
    let channel = Arc::new(Ama2::new(config, context.office, context.switchboard, http, host.clone()));
    let connection = Connection { channel: channel.clone(), host: host.clone(), dialler: context.dialler };
    spawn("ama2", move || {
        let backoff = Backoff::new(connection.host.server.reconnect_delay, LONGEST_RECONNECT_DELAY);
        connection.host.line.keep_open(&connection, backoff);
    });
    let rules = channel.clone();
    spawn("ama2 timers", move || {
        while !host.line.is_stopping() {
            match rules.tick() {
                Some(wait) => _ = woken.recv_timeout(Duration::from_millis(wait)),
                None => _ = woken.recv(),
            }
        }
    });
    channel
}

struct RealHost {
    line: Line,
    wakes: Sender<()>,
    server: Server,
    /// What the status file last said.
    published: Mutex<Option<bool>>,
}

impl RealHost {
    /// For a wrapper that wants to know if the socket is open. `pid` tells it of a file that a kill left behind.
    fn publish(&self) {
        let (mut published, file) = (lock(&self.published), &self.server.status_file);
        let connected = self.line.health().connected && !self.line.is_stopping();
        if published.replace(connected) == Some(connected) {
            return;
        }
        let now = jiff::Timestamp::now().to_string();
        let status = json!({"channel_ws_connected": connected, "pid": std::process::id(), "updated_at": now});
        let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
        if let Err(error) = folder.and_then(|()| write_private(file, format!("{status}\n").as_bytes())) {
            log::warn!("cannot write {}: {error}", file.display());
        }
    }
}

impl Host for RealHost {
    fn write(&self, frame: String) -> bool {
        self.line.outlet().send(frame)
    }

    fn is_open(&self) -> bool {
        self.line.outlet().is_open()
    }

    fn close(&self, code: u16, reason: &str) {
        if self.is_open() {
            self.line.outlet().close(code, reason);
        }
    }

    fn redial(&self) {
        self.line.nudge();
    }

    fn wait(&self, answer: &Receiver<Answer>, timeout: Duration) -> Option<Answer> {
        answer.recv_timeout(timeout).ok()
    }

    fn now(&self) -> Millis {
        wall_time()
    }

    fn wake(&self) {
        let _ = self.wakes.try_send(());
    }

    fn health(&self) -> Health {
        self.line.health()
    }

    fn stop(&self, deadline: Instant) {
        self.line.stop(deadline);
        self.wake();
        self.publish();
    }
}

struct Connection {
    channel: Arc<Ama2>,
    host: Arc<RealHost>,
    dialler: Dialler,
}

impl Session for Connection {
    fn dial(&self) -> Result<Socket, Failure> {
        let Server { socket_url, runtime_id, silence, .. } = &self.host.server;
        let bearer = format!("Bearer {}", self.channel.credential_to_dial()?.expose());
        let mut headers = vec![("authorization", bearer.as_str())];
        headers.extend(runtime_id.as_deref().map(|id| (RUNTIME_HEADER, id)));
        let options = SocketOptions {
            max_message: MAX_FRAME,
            silence: *silence,
            ping_every: Some(frames::PING_EVERY.min(*silence / 3)),
            write_timeout: WRITE_TIME.min(*silence),
        };
        Socket::connect(&self.dialler, socket_url, &headers, options)
    }

    fn opened(&self) {
        self.channel.opened();
        self.host.publish();
    }

    fn frame(&self, text: &str) {
        self.channel.receive(text);
    }

    fn lost(&self, how: &Closed) -> bool {
        let for_good = self.channel.lost(how);
        self.host.publish();
        for_good
    }
}
