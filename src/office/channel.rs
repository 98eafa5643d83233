//! What a network must provide. The rest (storing, order, retries, budgets) is done for it.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Message, Notice, Office, Sending, Switchboard};
use crate::config::{Block, ConfigError, Home};
use crate::engine::{Body, ChannelLimits, DAY, Ending, EntryId, Fetching, Letter, Mail, Outcome, TurnOrder};
use crate::failure::Failure;
use crate::net::Dialler;
use crate::redact::Secret;

/// The line that registers a channel.
pub struct Kind {
    pub name: &'static str,
    /// Reads `channels.<name>`. `None` if the channel is not configured.
    pub read: ReadSettings,
}

type ReadSettings = fn(&mut Block) -> Result<Option<Arc<dyn Settings>>, ConfigError>;

/// A channel's checked settings.
pub trait Settings: Any + Send + Sync {
    fn limits(&self) -> ChannelLimits;

    /// What the plugin must register for it in OpenClaw, if anything.
    fn plugin_description(&self) -> Option<Value>;

    /// Asks the server whether it takes the credential, and changes nothing. Gives a line for `check`.
    fn probe(&self, dialler: &Dialler) -> Result<String, Failure>;

    /// Starts the channel's threads, without waiting for the network.
    fn open(self: Arc<Self>, context: Context) -> Arc<dyn Channel>;
}

impl dyn Settings {
    /// A channel's own type of settings again.
    pub fn downcast<T: Settings>(self: Arc<Self>) -> Option<Arc<T>> {
        (self as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

#[derive(Clone)]
pub struct Context {
    pub office: Office,
    pub switchboard: Switchboard,
    pub dialler: Dialler,
    pub home: Home,
}

/// The methods marked "blocks" run on worker threads. The others must not touch the network.
/// A channel that only sends leaves the defaults.
pub trait Channel: Any + Send + Sync {
    fn health(&self) -> Health;

    fn profile(&self) -> Profile;

    /// Takes new settings without dropping the connection. False if they call for a new one.
    fn reconfigure(&self, settings: Arc<dyn Settings>) -> bool;

    /// Closes its sockets with 1000 and ends its threads, waiting for that until the deadline.
    fn stop(&self, deadline: Instant);

    /// The credential behind a `store` reference.
    fn take_secret(&self, _secret: Secret) {}

    /// Turns a message that answers nothing into a letter.
    fn compose(&self, to: &Address, message: Message) -> Result<Letter, Failure>;

    /// Turns a notice or question into a letter, for one of its [`routes`](Self::routes) if it has any.
    fn announce(&self, _route: Option<&str>, to: Option<&str>, notice: &Notice) -> Result<Letter, Failure> {
        let to = Address { to: to.map(str::to_owned), ..Address::default() };
        self.compose(&to, Message::new(&notice.direct_text())?)
    }

    /// Whether an approver can answer a question by replying to it.
    fn takes_answers(&self) -> bool {
        false
    }

    /// The gateways that it passes notices to, the default first.
    fn routes(&self) -> Vec<NamedRoute> {
        Vec::new()
    }

    /// Turns a request that a program meant for one of those gateways into a letter.
    fn forward(&self, _route: &str, _key: Option<&str>, _request: &Value) -> Result<Letter, Failure> {
        Err(Failure::invalid("this channel has no routes"))
    }

    /// Sends the letter's next part, such that a repeat after any failure or crash leaves one copy. Blocks.
    fn send(&self, sending: &mut Sending) -> Result<Fate, Failure>;

    /// Completes the body of mail that is `incomplete`. Blocks.
    fn fetch(&self, _mail: &Mail, _how: Fetching) -> Result<Body, Failure> {
        Err(takes_no_mail())
    }

    /// What a running turn keeps of a body's `detail` once the agent has been told, if not all of it.
    fn outline(&self, _mail: &Mail) -> Option<Box<RawValue>> {
        None
    }

    /// What the agent is told.
    fn brief(&self, _turn: &Turn) -> Result<Brief, Failure> {
        Err(takes_no_mail())
    }

    fn turn_began(&self, _turn: &Arc<Turn>) {}

    /// There is no outcome if the turn will be tried again, or the agent has gone.
    fn turn_ended(&self, _turn: &Turn, _outcome: Option<Outcome>) {}

    fn reply(&self, _turn: &Turn, _message: Message) -> Result<Letter, Failure> {
        Err(takes_no_mail())
    }

    /// Tells the network how its mail ended. Blocks.
    fn settle(&self, _entry: EntryId, _mail: &Mail, _ending: &Ending) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs one of the channel's tools. A guest's call must stay within its own conversation. Blocks.
    fn call(&self, call: &ToolCall) -> Result<Value, Failure> {
        Err(call.unknown())
    }
}

fn takes_no_mail() -> Failure {
    Failure::refused("this channel takes no mail")
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Its socket is open, or it needs none.
    pub connected: bool,
    pub identity: Option<String>,
    /// What is wrong now.
    pub problem: Option<Failure>,
    pub reconnects: u64,
    /// Anything else for `status`, in the order to show it. Never a credential.
    #[serde(default)]
    pub details: Map<String, Value>,
}

/// What the agent needs to know of a channel.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_to: Option<String>,
    pub allow_from: Vec<String>,
    pub reactions: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    #[serde(skip)]
    pub gate: Gate,
    /// Whether `guestTools` adds to the gate's list for guests.
    #[serde(skip)]
    pub has_guests: bool,
    /// The largest file that it sends. 0 if it sends none.
    #[serde(skip)]
    pub max_file: u64,
}

/// Which tools a turn on this channel may use.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub guest: Vec<String>,
    pub never: Vec<String>,
    pub owner_only: Vec<String>,
}

/// Where a message goes, as its sender put it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    /// The channel's home if `None`.
    pub to: Option<String>,
    pub thread_id: Option<String>,
    pub reply_to_id: Option<String>,
}

pub struct NamedRoute {
    pub name: String,
    /// Where the gateway takes hooks, and with which token. Its clients can use both on us.
    pub path: String,
    pub token: Secret,
}

/// What became of a part.
pub enum Fate {
    /// The network has it, under this id.
    Taken(String),
    /// The network has only some of it. The other parts still go, and the letter is then listed as failed.
    Flawed { receipt: String, reason: String },
    /// The letter ends here, with something to say. The receipt is there if the network has the part.
    Ends { receipt: Option<String>, ending: Ending },
}

pub struct Turn {
    pub order: TurnOrder,
    pub mail: Mail,
}

/// The channel's share of a `turn` frame.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Brief {
    pub peer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<String>,
    pub message_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_id: Option<String>,
    pub time: u64,
    #[serde(skip)]
    pub sender_name: Option<String>,
    pub text: String,
    pub prompt: String,
    pub extra: Map<String, Value>,
}

pub struct ToolCall {
    pub tool: String,
    pub args: Value,
    /// The same for a repeat of the same call.
    pub key: String,
    /// The turn that made it, which may be on another channel. A call with none is an owner's.
    pub turn: Option<Arc<Turn>>,
}

impl ToolCall {
    /// The turn to confine the call to.
    pub fn guest_turn(&self) -> Option<&Turn> {
        self.turn.as_deref().filter(|turn| !turn.order.owner)
    }

    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        T::deserialize(&self.args).map_err(|error| Failure::invalid(format!("{}: {error}", self.tool)))
    }

    pub fn unknown(&self) -> Failure {
        Failure::invalid(format!("this channel has no tool {}", crate::text::one_line(&self.tool, 80)))
    }
}

/// A note for a session's next turn.
#[derive(Clone, Debug, Serialize)]
pub struct SessionEvent {
    pub channel: String,
    pub session: String,
    pub peer: String,
    pub key: String,
    pub text: String,
}

/// Reads `circuit` and `inFlight`, which every channel has. Also gives how many calls may wait behind those in flight.
pub fn read_send_limits(
    block: &mut Block,
    mut limits: ChannelLimits,
) -> Result<(ChannelLimits, usize), ConfigError> {
    let (mut circuit, breaker) = (block.block("circuit")?, &mut limits.circuit);
    breaker.failures = circuit.number("failureThreshold", 1..=10_000)?.unwrap_or(breaker.failures);
    breaker.cooldown = circuit.number("cooldownMs", 1..=DAY)?.unwrap_or(breaker.cooldown);
    breaker.window = circuit.number("windowMs", 1..=DAY)?.unwrap_or(breaker.window);
    circuit.finish()?;
    let mut in_flight = block.block("inFlight")?;
    limits.in_flight = in_flight.number("maxInFlight", 1..=1024)?.unwrap_or(limits.in_flight);
    let overflow = limits.in_flight * in_flight.number("overflowQueueMultiplier", 0..=1000)?.unwrap_or(10);
    in_flight.finish().map(|()| (limits, overflow))
}
