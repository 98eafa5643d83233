//! The real binary against a strict fmsg host of each generation.

mod access;
mod budgets;
mod catch_up;
mod connection;
mod crashes;
mod files;
mod proactive;
mod reactions;
mod sending;
mod threads;

use fakes::fmsg::{Config, Generation, Host, Id, Mail};
use fakes::rig::{Agent, Process, Rig};
pub use fakes::world::{OWNER, US};
use serde_json::{Value, json};

pub const ALICE: &str = "@alice@example.com";
pub const BOB: &str = "@bob@example.com";
pub const REMOTE: &str = "@zoe@remote.example";

/// A host, and a home whose config lets everyone write.
pub struct Post {
    pub host: Host,
    pub rig: Rig,
    pub key: String,
}

impl Post {
    pub fn new(host: impl Into<Config>) -> Self {
        Self::on(Host::start(host), US)
    }

    pub fn newer() -> Self {
        Self::new(Generation::New)
    }

    pub fn on(host: Host, address: &str) -> Self {
        let key = host.account(address);
        let fmsg = json!({"apiUrl": host.url(), "apiKey": key, "allowAllUsers": true, "homeChannel": OWNER});
        Self { rig: crate::rig(json!({"channels": {"fmsg": fmsg}, "retryDelayMs": 10})), host, key }
    }

    /// Sets a key of `channels.fmsg`.
    pub fn with(self, key: &str, value: Value) -> Self {
        self.with_top(&format!("channels.fmsg.{key}"), value)
    }

    /// Sets a key at the top of the config.
    pub fn with_top(self, key: &str, value: Value) -> Self {
        self.rig.set(key, value);
        self
    }

    pub fn without_budgets(self) -> Self {
        let scopes = ["maxAgentTurnsPerThread", "maxAgentTurnsPerRoot", "maxAgentTurnsPerSender"];
        scopes
            .iter()
            .fold(self, |post, key| post.with(key, json!(0)))
            .with_top("maxGuestTurnsPerHour", json!(0))
    }

    /// Starts the daemon, and waits until it has caught up.
    #[track_caller]
    pub fn start(&self) -> Process {
        let daemon = self.rig.start();
        self.wait_until_caught_up();
        daemon
    }

    #[track_caller]
    pub fn wait_until_caught_up(&self) {
        self.rig.until_status("catch-up", |status| {
            status["channels"]["fmsg"]["connected"] == true
                && status["channels"]["fmsg"]["details"]["catchUp"] == "complete"
        });
    }

    /// The daemon, and an agent for the test to play, who knows the owner.
    #[track_caller]
    pub fn start_with_agent(&self) -> (Process, Agent) {
        (self.start(), self.agent())
    }

    #[track_caller]
    pub fn agent(&self) -> Agent {
        self.rig.agent(json!({"owners": [format!("fmsg:{OWNER}")]}))
    }

    #[track_caller]
    pub fn start_with_echo(&self) -> (Process, Process) {
        (self.start(), self.rig.echo(&["--owner", &format!("fmsg:{OWNER}")]))
    }

    pub fn write(&self, from: &str, text: &str) -> Id {
        self.host.post(Mail::new(from, US, text))
    }

    pub fn write_under(&self, parent: Id, from: &str, text: &str) -> Id {
        self.host.post(Mail::new(from, US, text).pid(parent))
    }

    /// Waits until nothing is left to do.
    #[track_caller]
    pub fn wait_until_empty(&self) {
        self.rig.wait_until_empty();
    }

    #[track_caller]
    pub fn wait_for_waiting(&self, count: u64) {
        self.rig
            .until_status("mail to wait", |status| status["channels"]["fmsg"]["queue"]["waiting"] == count);
    }

    /// The texts of all that we have sent, by id.
    pub fn sent_texts(&self) -> Vec<String> {
        self.host.sent_by(US).iter().map(|message| message.text()).collect()
    }
}

pub fn each_generation(test: impl Fn(Post)) {
    for generation in Generation::BOTH {
        eprintln!("on the {generation:?} generation");
        test(Post::new(generation));
    }
}

pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
