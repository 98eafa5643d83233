//! All three peers at once, and a home that is set up for them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::ama2::{self, Backend, Mode, OWNER_ID, Post};
use crate::fmsg::{Generation, Host, Id, Mail};
use crate::hooks::{self, Gateway};
use crate::rig::{Agent, Process, Rig};
use crate::wait::LIMIT;

/// Our fmsg address.
pub const US: &str = "@agent@example.com";
/// The owner's.
pub const OWNER: &str = "@owner@example.com";
/// The token with which programs use the HTTP server.
pub const REQUESTER: &str = "requester-token-0123456789";

/// Everyone may write, no turn budget applies, and retries are quick.
pub struct World {
    pub host: Host,
    pub backend: Backend,
    pub gateway: Gateway,
    pub rig: Rig,
}

impl World {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let (host, gateway) = (Host::start(Generation::New), Gateway::start());
        let backend = Backend::start(ama2::Config { rate_limit: None, ..ama2::Config::default() });
        let config = json!({
            "channels": {
                "fmsg": {
                    "apiUrl": host.url(), "apiKey": host.account(US), "allowAllUsers": true, "homeChannel": OWNER,
                    "maxAgentTurnsPerThread": 0, "maxAgentTurnsPerRoot": 0, "maxAgentTurnsPerSender": 0,
                },
                "ama2": {
                    "baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted),
                    "homeChannel": backend.dm(OWNER_ID), "reconnectDelayMs": 10,
                },
                "hooks": {
                    "baseUrl": gateway.url(), "hooksToken": hooks::TOKEN,
                    "deliver": {"channel": "telegram", "to": "12345"},
                },
            },
            "notices": {"route": "hooks"},
            "http": {"listen": "127.0.0.1:0", "requesterToken": REQUESTER, "metrics": true},
            "maxGuestTurnsPerHour": 0,
            "retryDelayMs": 10,
        });
        Self { host, backend, gateway, rig: Rig::new(binary, config) }
    }

    /// Sets a key of the config, named with dots.
    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.rig.set(key, value);
        self
    }

    /// Stops the peers from keeping what they are sent, for long runs.
    pub fn stop_logging(&self) {
        self.host.stop_logging();
        self.backend.stop_logging();
        self.backend.with(|core| core.config.keeps_frames = false);
        self.gateway.stop_logging();
    }

    /// Starts the daemon, and waits until it has both sockets and has caught up.
    #[track_caller]
    pub fn start(&self) -> Process {
        let daemon = self.rig.start();
        self.wait_until_connected();
        daemon
    }

    #[track_caller]
    pub fn wait_until_connected(&self) {
        self.rig.until_status("both networks", |status| {
            let (fmsg, ama2) = (&status["channels"]["fmsg"], &status["channels"]["ama2"]);
            fmsg["connected"] == true && fmsg["details"]["catchUp"] == "complete" && ama2["connected"] == true
        });
    }

    #[track_caller]
    pub fn wait_until_empty(&self) {
        self.rig.wait_until_empty();
    }

    /// An agent for the test to play, who knows the owner on both networks.
    #[track_caller]
    pub fn agent(&self) -> Agent {
        self.rig.agent(json!({"owners": [format!("fmsg:{OWNER}"), "ama2:owner"]}))
    }

    /// `clawpost echo`, with the same owners.
    pub fn echo(&self) -> Process {
        self.rig.echo(&["--owner", &format!("fmsg:{OWNER}"), "--owner", "ama2:owner"])
    }

    /// The owner writes on fmsg.
    pub fn mail(&self, text: &str) -> Id {
        self.host.post(Mail::new(OWNER, US, text))
    }

    /// The owner writes on AMA2.
    pub fn deliver(&self, text: &str) -> String {
        self.backend.post(Post::new(OWNER_ID, text))
    }

    /// Sends these bytes to the daemon's HTTP server, and gives all that comes back.
    pub fn http(&self, request: &[u8]) -> String {
        exchange(&self.rig.http_address(), request)
    }

    /// A program's `POST`.
    pub fn post(&self, target: &str, body: &Value) -> String {
        let body = body.to_string();
        let head = format!("authorization: Bearer {REQUESTER}\r\ncontent-length: {}", body.len());
        self.http(format!("POST {target} HTTP/1.1\r\nhost: test\r\n{head}\r\n\r\n{body}").as_bytes())
    }
}

/// One connection: sends `request`, and reads to the end.
pub fn exchange(address: &str, request: &[u8]) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.set_read_timeout(Some(LIMIT)).unwrap();
    let _ = stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write));
    let _ = stream.read_to_end(&mut response);
    String::from_utf8_lossy(&response).into_owned()
}
