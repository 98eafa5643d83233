//! fmsg: federated, threaded mail, through a host's Web API. `docs/fmsg.md` describes the behaviour.

mod account;
pub mod address;
mod api;
mod audience;
mod detail;
mod filename;
pub mod import;
mod inbound;
mod indicator;
mod outbound;
mod places;
mod rounds;
mod settings;
mod socket;
mod tools;
mod wire;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use inbound::{CatchUp, Depth};
pub use settings::{Access, Config, VARIABLES};

use super::dialling::Line;
use crate::engine::{Body, Ending, EntryId, Fetching, Letter, Mail, Outcome};
use crate::failure::Failure;
use crate::net::{Backoff, Http};
use crate::office::{
    Address, Brief, Channel, Context, Fate, Gate, Health, Kind, Message, Notice, Profile, Sending, Settings,
    ToolCall, Turn, lock, spawn,
};
use crate::redact::Secret;
use account::Account;
use api::Api;
use indicator::Indicator;
use rounds::Rounds;

const NAME: &str = "fmsg";
const RECENT_ERRORS: usize = 5;

pub const KIND: Kind =
    Kind { name: NAME, read: |block| Ok(Config::read(block)?.map(|settings| Arc::new(settings) as _)) };

pub struct Fmsg {
    context: Context,
    settings: Mutex<Arc<Config>>,
    api: Api,
    /// Known once the key has been exchanged.
    account: Mutex<Option<Arc<Account>>>,
    line: Line,
    rounds: Rounds,
    indicator: Indicator,
    recent_errors: Mutex<VecDeque<String>>,
}

impl Fmsg {
    /// A channel with no threads. A simulation plays them through [`frame`](Self::frame) and [`CatchUp`].
    pub fn new(settings: Arc<Config>, context: Context, http: Arc<dyn Http>) -> Arc<Self> {
        Arc::new(Self {
            api: Api::new(settings.connection.clone(), http),
            settings: Mutex::new(settings),
            account: Mutex::default(),
            line: Line::new(NAME, &context),
            rounds: Rounds::default(),
            indicator: Indicator::default(),
            recent_errors: Mutex::default(),
            context,
        })
    }

    fn start(self: Arc<Self>) -> Arc<Self> {
        let (socket, rounds, indicator) = (self.clone(), self.clone(), self.clone());
        let backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(60));
        spawn("fmsg socket", move || socket.line.keep_open(&*socket, backoff));
        spawn("fmsg rounds", move || rounds.make_rounds());
        spawn("fmsg indicator", move || indicator.indicator.run(&indicator.api));
        self
    }

    fn settings(&self) -> Arc<Config> {
        lock(&self.settings).clone()
    }

    /// Blocks, if the key has to be exchanged.
    fn account(&self) -> Result<Arc<Account>, Failure> {
        let address = self.api.token()?.address;
        if let Some(account) = self.known_account().filter(|account| account.address == address) {
            return Ok(account);
        }
        let account = Arc::new(self.context.office.call(move |engine| Account::of(engine, &address))?);
        *lock(&self.account) = Some(account.clone());
        Ok(account)
    }

    fn known_account(&self) -> Option<Arc<Account>> {
        lock(&self.account).clone()
    }

    fn remember_error(&self, entry: EntryId, error: &str) {
        let mut recent = lock(&self.recent_errors);
        recent.push_front(crate::text::one_line(
            &crate::redact::redact(&format!("entry {entry}: {error}")),
            300,
        ));
        recent.truncate(RECENT_ERRORS);
    }
}

impl Channel for Fmsg {
    fn health(&self) -> Health {
        let (settings, mut health) = (self.settings(), self.line.health());
        health.identity = self.known_account().map(|account| account.address.clone());
        health.problem = health.problem.or_else(|| self.rounds.problem());
        let access = match &settings.access {
            Access::Everyone => "everyone",
            Access::Only(allowed) if allowed.is_empty() => "nobody",
            Access::Only(_) => "allowlist",
        };
        let details = [
            ("apiUrl", json!(settings.connection.url.to_string())),
            ("credentialSource", json!(settings.connection.key.source)),
            ("access", json!(access)),
            ("allowlist", json!(settings.access.allowlist())),
            ("catchUp", json!(self.rounds.progress())),
            ("recentErrors", json!(*lock(&self.recent_errors))),
        ];
        health.details.extend(details.map(|(name, value)| (name.to_owned(), value)));
        health
    }

    fn profile(&self) -> Profile {
        let settings = self.settings();
        Profile {
            default_to: settings.home.clone(),
            allow_from: settings.access.allowlist().to_vec(),
            reactions: settings.reactions,
            gate: Gate { guest: vec!["message".into()], ..Gate::default() },
            has_guests: true,
            max_file: settings.media_max,
            ..Profile::default()
        }
    }

    fn reconfigure(&self, settings: Arc<dyn Settings>) -> bool {
        let settings = settings.downcast::<Config>();
        let settings = settings.filter(|settings| settings.connection == self.api.connection);
        settings.map(|settings| *lock(&self.settings) = settings).is_some()
    }

    fn stop(&self, deadline: Instant) {
        self.rounds.stop();
        self.indicator.stop();
        self.line.stop(deadline);
    }

    fn take_secret(&self, key: Secret) {
        if self.api.set_key(key) {
            self.line.nudge();
        }
    }

    fn compose(&self, to: &Address, message: Message) -> Result<Letter, Failure> {
        self.letter_to(to, message, outbound::Proactive::default())
    }

    /// A question gets a thread of its own, so that it is plain what a reply answers.
    fn announce(&self, _route: Option<&str>, to: Option<&str>, notice: &Notice) -> Result<Letter, Failure> {
        let request = notice.asking.as_ref().map(|asking| asking.id.clone());
        let topic = request.as_ref().map(|id| format!("Approval {id}"));
        let how = outbound::Proactive { new_thread: request.is_some(), topic, request, report: false };
        let to = Address { to: to.map(str::to_owned), ..Address::default() };
        self.letter_to(&to, Message::new(&notice.direct_text())?, how)
    }

    fn takes_answers(&self) -> bool {
        true
    }

    fn send(&self, sending: &mut Sending) -> Result<Fate, Failure> {
        self.send_part(sending).inspect_err(|failure| self.remember_error(sending.entry, &failure.message))
    }

    fn fetch(&self, mail: &Mail, how: Fetching) -> Result<Body, Failure> {
        self.complete(mail, how)
    }

    fn brief(&self, turn: &Turn) -> Result<Brief, Failure> {
        inbound::brief(&turn.mail)
    }

    fn turn_began(&self, turn: &Arc<Turn>) {
        if let Ok(id) = turn.mail.reference.parse() {
            self.indicator.show(id);
        }
    }

    fn turn_ended(&self, turn: &Turn, _outcome: Option<Outcome>) {
        if let Ok(id) = turn.mail.reference.parse() {
            self.indicator.hide(id);
        }
    }

    fn reply(&self, turn: &Turn, message: Message) -> Result<Letter, Failure> {
        self.reply_to(&turn.mail, message, turn.order.last)
    }

    fn settle(&self, _entry: EntryId, mail: &Mail, _ending: &Ending) -> Result<(), Failure> {
        let account = self.account()?;
        match &mail.key {
            Some(key) if key.set == account.handled => Ok(self.api.mark_read(key.id)?),
            _ => Ok(()),
        }
    }

    fn call(&self, call: &ToolCall) -> Result<Value, Failure> {
        self.run_tool(call)
    }
}
