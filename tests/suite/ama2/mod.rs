//! The real binary against a strict AMA2 backend, which follows our assumed contract.

mod bad_frames;
mod connection;
mod crashes;
mod credentials;
mod deliveries;
mod long_tasks;
mod senders;
mod sending;
mod settings;
mod signup;
mod tools;

use fakes::ama2::{Backend, Config, Delivery, Mode, OWNER_ID, Post, RUNTIME_ID, Stage};
use fakes::http::{Fault, On, SocketAction};
use fakes::rig::{Agent, Process, Rig};
use serde_json::{Value, json};

use crate::assert_has;

/// A backend that knows Alice, and a home that is set up for it. A test that breaks the contract fails.
pub struct Site {
    pub backend: Backend,
    pub rig: Rig,
    pub credential: String,
    pub alice: String,
}

impl Site {
    pub fn new(mode: Mode) -> Self {
        Self::on(Backend::start(Config { rate_limit: None, ..Config::default() }), mode)
    }

    pub fn self_hosted() -> Self {
        Self::new(Mode::SelfHosted)
    }

    pub fn on(backend: Backend, mode: Mode) -> Self {
        let credential = backend.credential(mode);
        let mut ama2 = json!({"baseUrl": backend.url(), "credential": credential, "reconnectDelayMs": 10});
        if mode == Mode::Hosted {
            (ama2["mode"], ama2["runtimeId"]) = (json!("hosted"), json!(RUNTIME_ID));
        }
        let rig = crate::rig(json!({"channels": {"ama2": ama2}, "retryDelayMs": 5}));
        Self { alice: backend.user("Alice"), backend, rig, credential }
    }

    /// Sets a key of `channels.ama2`.
    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.with_top(&format!("channels.ama2.{key}"), value)
    }

    /// Sets a key at the top of the config.
    pub fn with_top(self, key: &str, value: impl Into<Value>) -> Self {
        self.rig.set(key, value);
        self
    }

    pub fn with_backend(self, change: impl FnOnce(&mut Config)) -> Self {
        self.backend.with(|core| change(&mut core.config));
        self
    }

    pub fn with_agent_token(self) -> Self {
        let token = self.backend.credential(Mode::SelfHosted);
        self.with("agentToken", token)
    }

    /// Starts the daemon, and waits for its socket.
    #[track_caller]
    pub fn start(&self) -> Process {
        let daemon = self.rig.start();
        self.until("the socket to open", |health| health["connected"] == true);
        daemon
    }

    /// An agent for the test to play, for whom the server's mark makes an owner.
    #[track_caller]
    pub fn agent(&self) -> Agent {
        self.rig.agent(json!({"owners": ["ama2:owner"]}))
    }

    #[track_caller]
    pub fn start_with_agent(&self) -> (Process, Agent) {
        (self.start(), self.agent())
    }

    #[track_caller]
    pub fn start_with_echo(&self) -> (Process, Process) {
        (self.start(), self.rig.echo(&["--owner", "ama2:owner"]))
    }

    /// Alice writes in her own thread. Gives the delivery's id.
    pub fn write(&self, text: &str) -> String {
        self.backend.post(Post::new(&self.alice, text))
    }

    pub fn write_as_owner(&self, text: &str) -> String {
        self.backend.post(Post::new(OWNER_ID, text))
    }

    pub fn thread(&self) -> String {
        self.backend.dm(&self.alice)
    }

    /// All that the agent has said in Alice's thread, by any route.
    pub fn said(&self) -> Vec<String> {
        self.backend.sent_in(&self.thread()).into_iter().map(|message| message.text).collect()
    }

    #[track_caller]
    pub fn reaches(&self, id: &str, stage: Stage) -> Delivery {
        self.backend.wait_for_delivery(id, &format!("to be {stage:?}"), |delivery| delivery.stage == stage)
    }

    /// Waits until the channel's part of `status` satisfies `check`, and gives it.
    #[track_caller]
    pub fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        self.rig.until_status(what, |status| Some(status["channels"]["ama2"].clone()).filter(&check))
    }

    /// Waits until the daemon has read all that the backend has sent so far, and the backend all that it answered.
    #[track_caller]
    pub fn catch_up(&self) {
        let pongs = self.backend.frames_of("pong").len();
        self.push(json!({"type": "ping"}));
        self.backend.wait_for_frames("pong", pongs + 1);
    }

    pub fn push(&self, frame: impl ToString) {
        self.backend.on_sockets(SocketAction::Text(frame.to_string()));
    }

    /// The payloads of the runtime events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let payloads =
            self.backend.frames_of("runtime_event").into_iter().map(|mut frame| frame["payload"].take());
        payloads.filter(|payload| payload["event_type"] == kind).collect()
    }

    /// The operator's retry of the newest entry that began with this kind of record.
    #[track_caller]
    pub fn retry_last(&self, kind: &str) {
        let entry = self.rig.records(kind).pop().unwrap()["seq"].to_string();
        self.rig.run(&["queue", "retry", &entry]).exits(0);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.backend.violations(), [""; 0]);
        }
    }
}

const SEND: &str = "/sdk/v1/threads/*/messages";
