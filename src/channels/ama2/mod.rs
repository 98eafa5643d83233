//! The AMA2 network. It has not met a real server: see `docs/ama2.md`, and [`wire`] for what is assumed.
//!
//! [`Ama2`] holds the rules, which reach the world only through the office, [`Http`] and a [`Host`].
//! `threads` gives them the real ones.

mod api;
mod credential;
mod deliveries;
mod leases;
mod letters;
mod names;
mod policy;
mod session;
mod settings;
pub mod signup;
mod threads;
mod tools;
mod turns;
mod unreadable;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use serde_json::{Value, json};

pub use session::Answer;
pub use settings::{CREDENTIAL_FILE, Config};

use crate::engine::{ChannelLimits, Ending, EntryId, Letter, Mail, Outcome};
use crate::failure::Failure;
use crate::ledger::Millis;
use crate::net::{Dialler, Http, HttpClient};
use crate::office::{
    Address, Allowance, Brief, Channel, Context, Fate, Health, Kind, Message, Office, Profile, Sending,
    Settings, Switchboard, ToolCall, Turn, lock,
};
use crate::redact::{Secret, redact};
use crate::text::one_line;
use api::Api;
use credential::Keyring;

pub const KIND: Kind =
    Kind { name: NAME, read: |block| Ok(Config::read(block)?.map(|config| Arc::new(config) as _)) };

const NAME: &str = "ama2";
const NEEDS_AGENT_TOKEN: &str =
    "needs channels.ama2.agentToken, since a hosted credential cannot post by REST";

/// The socket and the clock. Only `wait` and `stop` may block.
pub trait Host: Send + Sync {
    /// False if the frame was not taken.
    fn write(&self, frame: String) -> bool;
    fn is_open(&self) -> bool;
    fn close(&self, code: u16, reason: &str);
    /// There is a new credential to dial with.
    fn redial(&self);
    /// Lets frames reach [`Ama2::receive`] until there is an answer, its sender is gone, or the time is up.
    fn wait(&self, answer: &Receiver<Answer>, timeout: Duration) -> Option<Answer>;
    /// The time of day.
    fn now(&self) -> Millis;
    /// Has [`Ama2::tick`] called soon.
    fn wake(&self);
    fn health(&self) -> Health;
    fn stop(&self, deadline: Instant);
}

pub struct Ama2 {
    config: Mutex<Arc<Config>>,
    office: Office,
    switchboard: Switchboard,
    http: Arc<dyn Http>,
    host: Arc<dyn Host>,
    keyring: Mutex<Keyring>,
    /// Taken before `leases`, where both are.
    progress: Mutex<turns::Progress>,
    leases: OnceLock<Mutex<leases::Leases>>,
    mail_may_wait: AtomicBool,
    /// The replies that wait for their acknowledgement, by request id.
    asked: Mutex<HashMap<String, Sender<Answer>>>,
    requests: AtomicU64,
    /// Room for tool calls: those admitted, and of them those in flight.
    calls: Mutex<(Allowance, Allowance)>,
    connected_at: AtomicU64,
    frame_debug: AtomicBool,
    identity: Mutex<Option<String>>,
    last_error: Mutex<Option<Failure>>,
    unreadable: Mutex<unreadable::Tally>,
}

impl Ama2 {
    pub fn new(
        config: Arc<Config>,
        office: Office,
        switchboard: Switchboard,
        http: Arc<dyn Http>,
        host: Arc<dyn Host>,
    ) -> Self {
        Self {
            keyring: Mutex::new(Keyring::new(&config.server, config.server.credential.value.clone())),
            calls: Mutex::new(room_for_calls(&config)),
            frame_debug: config.frame_debug.into(),
            config: Mutex::new(config),
            office,
            switchboard,
            http,
            host,
            progress: Mutex::default(),
            leases: OnceLock::new(),
            mail_may_wait: AtomicBool::default(),
            asked: Mutex::default(),
            requests: AtomicU64::default(),
            connected_at: AtomicU64::default(),
            identity: Mutex::default(),
            last_error: Mutex::default(),
            unreadable: Mutex::default(),
        }
    }

    fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    /// The mode's own way to the tools.
    fn api(&self) -> Result<Api<'_>, Failure> {
        let credential = lock(&self.keyring).usable()?;
        Ok(Api { runtime_id: self.config().server.runtime_id.clone(), ..self.api_with(Some(credential)) })
    }

    /// The REST routes. `purpose` starts the sentence that says why not.
    fn rest(&self, purpose: &str) -> Result<Api<'_>, Failure> {
        let config = self.config();
        match &config.agent_token {
            _ if !config.is_hosted() => self.api(),
            Some(token) => Ok(self.api_with(token.read_again().or(token.value.clone()))),
            None => Err(Failure::refused(format!("{purpose} {NEEDS_AGENT_TOKEN}"))),
        }
    }

    fn api_with(&self, credential: Option<Secret>) -> Api<'_> {
        let base = self.config().server.base_url.clone();
        Api { http: &*self.http, base, credential, runtime_id: None, keep: Some(self) }
    }

    fn note_error(&self, failure: &Failure) {
        *lock(&self.last_error) = Some(failure.clone());
    }
}

impl Settings for Config {
    fn limits(&self) -> ChannelLimits {
        self.limits
    }

    fn plugin_description(&self) -> Option<Value> {
        Some(json!({
            "id": NAME,
            "label": "AMA2",
            "blurb": "Threads with people and agents on AMA2, through clawpost.",
            "targetPattern": "^(ama2:)?(thread:)?[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
            "reactions": false,
            "media": false,
            "tools": tools::descriptions(),
        }))
    }

    fn probe(&self, dialler: &Dialler) -> Result<String, Failure> {
        let (server, http) = (&self.server, HttpClient::new(dialler));
        let Some(credential) = Keyring::new(server, server.credential.value.clone()).current else {
            return Ok("not tried, since only OpenClaw can read a store credential".into());
        };
        let me = signup::who_am_i(&http, &server.base_url, &credential, server.runtime_id.as_deref())?;
        if let Some(token) = self.agent_token.as_ref().and_then(|token| token.value.as_ref()) {
            signup::who_am_i(&http, &server.base_url, token, None)
                .map_err(|failure| Failure { message: format!("agentToken: {failure}"), ..failure })?;
        }
        let name = me.name.map(|name| format!("{name}, ")).unwrap_or_default();
        Ok(one_line(&format!("{} knows us as {name}{}", server.base_url, me.actor_id), 300))
    }

    fn open(self: Arc<Self>, context: Context) -> Arc<dyn Channel> {
        threads::start(self, context)
    }
}

impl Channel for Ama2 {
    fn health(&self) -> Health {
        let (config, mut health) = (self.config(), self.host.health());
        let (keyring, unreadable) = (lock(&self.keyring), lock(&self.unreadable));
        let lifecycle = match (&keyring.refused, health.connected) {
            (Some(_), _) => "closed",
            (None, true) => "open",
            (None, false) => "connecting",
        };
        let last_error = lock(&self.last_error).clone();
        let details = [
            ("mode", json!(if config.is_hosted() { "hosted" } else { "self-hosted" })),
            ("url", json!(config.server.socket_url)),
            ("credential", json!(config.server.credential.source)),
            ("lifecycle", json!(lifecycle)),
            ("refresh", json!({"armed": keyring.is_armed(), "done": keyring.refreshes})),
            (
                "lastError",
                json!(last_error.map(|it| json!({"class": it.class, "message": redact(&it.message)}))),
            ),
            (
                "unreadable",
                json!(unreadable.last.as_ref().map(|last| json!({"count": unreadable.count, "last": last}))),
            ),
        ];
        health.details.extend(details.map(|(name, value)| (name.to_owned(), value)));
        Health {
            identity: lock(&self.identity).clone(),
            problem: keyring.refused.clone().or(health.problem),
            ..health
        }
    }

    fn profile(&self) -> Profile {
        policy::profile(&self.config())
    }

    fn reconfigure(&self, settings: Arc<dyn Settings>) -> bool {
        let config = settings.downcast::<Config>();
        let Some(config) = config.filter(|config| config.server == self.config().server) else {
            return false;
        };
        self.frame_debug.store(config.frame_debug, SeqCst);
        *lock(&self.calls) = room_for_calls(&config);
        *lock(&self.config) = config;
        self.host.wake();
        true
    }

    fn stop(&self, deadline: Instant) {
        self.host.stop(deadline);
    }

    fn take_secret(&self, secret: Secret) {
        if self.config().server.credential.value.is_none() && self.replace_credential(secret) {
            self.host.close(1000, "new credential");
            self.host.redial();
        }
    }

    fn compose(&self, to: &Address, message: Message) -> Result<Letter, Failure> {
        self.direct_letter(to, message)
    }

    fn send(&self, sending: &mut Sending) -> Result<Fate, Failure> {
        self.send_part(sending).inspect_err(|failure| self.note_error(failure))
    }

    fn outline(&self, mail: &Mail) -> Option<Box<serde_json::value::RawValue>> {
        deliveries::stored(mail).ok()?.outline()
    }

    fn brief(&self, turn: &Turn) -> Result<Brief, Failure> {
        turns::brief(turn, self.host.now())
    }

    fn turn_began(&self, turn: &Arc<Turn>) {
        self.start_working(turn);
    }

    fn turn_ended(&self, turn: &Turn, outcome: Option<Outcome>) {
        self.stop_working(turn.order.entry, Some(&turn.order.turn), outcome);
    }

    fn reply(&self, turn: &Turn, message: Message) -> Result<Letter, Failure> {
        self.reply_letter(turn, message)
    }

    fn settle(&self, entry: EntryId, mail: &Mail, ending: &Ending) -> Result<(), Failure> {
        self.report_ending(entry, mail, ending)
    }

    fn call(&self, call: &ToolCall) -> Result<Value, Failure> {
        self.run_tool(call)
    }
}

fn room_for_calls(config: &Config) -> (Allowance, Allowance) {
    (Allowance::new(config.limits.in_flight + config.overflow), Allowance::new(config.limits.in_flight))
}

/// How long until `due`, which was set at most `longest` ahead. If it is further, the clock was set back, and it is due now.
fn remaining(due: Millis, now: Millis, longest: Millis) -> Millis {
    Some(due.saturating_sub(now)).filter(|wait| *wait <= longest).unwrap_or(0)
}
