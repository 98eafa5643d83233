//! Everything that a scenario needs, on loopback: the fake networks, clawpost, OpenClaw and a scripted model.

mod model;
mod openclaw;

use std::path::{Path, PathBuf};
use std::time::Duration;

use fakes::ama2::{self, Backend, Mode};
use fakes::fmsg::{Generation, Host, Id, Mail, Message};
use fakes::rig::{Process, Rig};
use fakes::wait::within;
use serde_json::{Value, json};

pub use model::{Model, tool};
pub use openclaw::{GATEWAY_TOKEN, HOOKS_TOKEN, OpenClaw};

pub const AGENT: &str = "@agent@example.com";
pub const OWNER: &str = "@owner@example.com";
pub const GUEST: &str = "@alice@example.com";
pub const THIRD_PARTY: &str = "@bob@example.com";
/// The gate's words to the model.
pub const BLOCKED: &str = "is not available in this conversation";
/// A gateway on a busy machine is slow to start, and slow in its first turn.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// The processes come first, so that they end before their folder is removed.
pub struct Lab {
    daemon: Option<Process>,
    pub openclaw: OpenClaw,
    pub model: Model,
    pub rig: Rig,
    pub host: Host,
    pub backend: Backend,
    /// clawpost's config as set-up left it.
    pub as_set_up: Value,
    /// How many fmsg messages the agent had sent when this scenario began.
    sent_before: usize,
}

impl Lab {
    pub fn new() -> Self {
        let (host, backend) = (Host::start(Generation::New), Backend::start(ama2::Config::default()));
        let key = host.account(AGENT);
        for address in [OWNER, GUEST, THIRD_PARTY] {
            host.account(address);
        }
        let rig = Rig::new(env!("CARGO_BIN_EXE_clawpost"), json!({}));
        let model = Model::start(&rig.scratch("model"));
        let openclaw = OpenClaw::install(&rig.scratch("openclaw"), model.port);
        let mut lab =
            Self { daemon: None, openclaw, model, rig, host, backend, as_set_up: json!({}), sent_before: 0 };
        lab.set_up(&key);
        lab
    }

    /// Brings everything up as set-up left it, whatever the last scenario did.
    pub fn begin(&mut self) {
        self.start_daemon();
        self.openclaw.start();
        self.reconfigure(|_| {});
        self.sent_before = self.host.sent_by(AGENT).len();
    }

    /// What must hold after every scenario.
    pub fn finish(&self) {
        self.until_status("the queues to empty", |status| status["ledger"]["open"] == 0);
        assert_eq!(self.host.violations(), [""; 0]);
        assert_eq!(self.backend.violations(), [""; 0]);
    }

    pub fn start_daemon(&mut self) {
        self.daemon.get_or_insert_with(|| self.rig.start());
    }

    pub fn kill_daemon(&mut self) {
        self.daemon = None;
    }

    /// Reloads clawpost with set-up's config and this change to it.
    #[track_caller]
    pub fn reconfigure(&self, change: impl FnOnce(&mut Value)) {
        self.rig.configure(|config| {
            *config = self.as_set_up.clone();
            // The scenarios follow each other faster than the loop breaker allows.
            config["channels"]["fmsg"]["maxAgentTurnsPerSender"] = json!(0);
            config["retryDelayMs"] = json!(20);
            change(config);
        });
        self.rig.run(&["reload"]).exits(0);
        self.until_status("the gateway and the networks to be connected", |status| {
            let connected = |channel: &str| status["channels"][channel]["connected"] == true;
            status["agent"]["linked"] == true && connected("fmsg") && connected("ama2")
        });
    }

    #[track_caller]
    pub fn until_status(&self, what: &str, check: impl Fn(&Value) -> bool) {
        within(PATIENCE, what, || check(&self.rig.status()));
    }

    /// Starts an fmsg thread with the agent.
    pub fn write(&self, from: &str, text: &str) -> Id {
        self.host.post(Mail::new(from, AGENT, text))
    }

    /// Waits for a message's entry to end, and gives the direct replies to it.
    #[track_caller]
    pub fn replies(&self, id: Id) -> Vec<Message> {
        within(PATIENCE, &format!("message {id} to end"), || self.host.is_read(id, AGENT));
        self.host.replies_to(id)
    }

    /// Waits for a message's entry to end, and gives its one reply.
    #[track_caller]
    pub fn answer(&self, id: Id) -> Message {
        let mut replies = self.replies(id);
        assert_eq!(replies.len(), 1, "replies to message {id}: {replies:?}");
        replies.remove(0)
    }

    /// Writes to the agent, and gives the text of its one reply.
    #[track_caller]
    pub fn ask(&self, from: &str, text: &str) -> String {
        self.answer(self.write(from, text)).text()
    }

    /// All that the agent has sent on fmsg in this scenario.
    pub fn sent(&self) -> Vec<Message> {
        self.host.sent_by(AGENT).split_off(self.sent_before)
    }

    /// Has OpenClaw run a heartbeat. Gives what the model was shown, and the message that came of it.
    #[track_caller]
    pub fn heartbeat(&self, event: &str) -> (String, Message) {
        self.openclaw.hook("wake", json!({"text": event, "mode": "now"}));
        let find = || self.model.requests("").into_iter().find(|request| request.prompt.contains(event));
        (within(PATIENCE, "the heartbeat", find).prompt, self.wait_for_sent("heartbeat"))
    }

    #[track_caller]
    pub fn wait_for_sent(&self, text: &str) -> Message {
        let find = || self.sent().into_iter().find(|message| message.text().contains(text));
        within(PATIENCE, &format!("a message with {text:?}"), find)
    }

    pub fn drop_message(&self, id: Id) {
        let is_it = |mail: &Value| mail["reference"] == *id.to_string();
        let entry = self.rig.records("received").into_iter().find(is_it).unwrap()["seq"].to_string();
        self.rig.run(&["queue", "drop", &entry]).exits(0);
    }

    /// How the entry that ended last did so.
    pub fn last_outcome(&self) -> Value {
        self.rig.endings().pop().unwrap()["outcome"].take()
    }

    /// A marker that makes the model run a command, and the file that the command leaves.
    pub fn exec(&self, name: &str) -> (String, PathBuf) {
        let proof = self.rig.scratch(name);
        (tool("exec", json!({"command": format!("touch {}", proof.display())})), proof)
    }

    /// OpenClaw's own list of sessions.
    pub fn sessions(&self) -> Vec<Value> {
        let list = self.openclaw.run(&["sessions", "--json"]).exits(0).json();
        list["sessions"].as_array().unwrap().clone()
    }

    /// The ends of the logs, for a scenario that failed.
    pub fn logs(&self) -> String {
        let end = |(name, text): (&str, String)| {
            let lines: Vec<_> = text.lines().map(|line| format!("{line:.300}")).collect();
            format!("--- the end of {name}\n{}\n", lines[lines.len().saturating_sub(25)..].join("\n"))
        };
        [
            ("the gateway's log", self.openclaw.log()),
            ("clawpost's log", self.rig.log()),
            ("the ledger", self.rig.ledger()),
        ]
        .map(end)
        .concat()
    }

    /// From a bare OpenClaw, with the documented commands alone.
    fn set_up(&mut self, key: &str) {
        self.rig.set_variable("PATH", &self.openclaw.bin().to_string_lossy());
        let (url, token) = (self.host.url(), self.backend.credential(Mode::SelfHosted));
        let fmsg = [
            "setup",
            "fmsg",
            "--url",
            &url,
            "--home-channel",
            OWNER,
            "--owner",
            OWNER,
            "--allow",
            GUEST,
            "--key-stdin",
        ];
        self.rig.run_with_input(&fmsg, key.as_bytes()).exits(0);
        let ama2 = ["setup", "ama2", "--url", &self.backend.url(), "--owner", "owner", "--key-stdin"];
        self.rig.run_with_input(&ama2, token.as_bytes()).exits(0);
        self.rig.configure(|config| self.as_set_up = config.clone());
    }
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gateway/lab").join(name)
}
