//! `channels.fmsg` and the `FMSG_*` variables, which override it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use super::{Fmsg, address, tools};
use crate::config::{Block, ConfigError, Credential};
use crate::engine::{ChannelLimits, DAY, HOUR, MINUTE};
use crate::failure::Failure;
use crate::net::{Dialler, HttpClient, Url};
use crate::office::{Channel, Context, Settings, read_send_limits};

#[derive(Clone, Debug)]
pub struct Config {
    pub connection: Connection,
    pub home: Option<String>,
    pub access: Access,
    pub limits: ChannelLimits,
    pub media_max: u64,
    /// What other hosts take in one message, text and files together.
    pub message_max: usize,
    pub reactions: bool,
    pub notifications: Notifications,
    pub catch_up_every: Duration,
}

/// What cannot change without connecting again.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub url: Url,
    pub key: Credential,
    pub silence: Duration,
    pub request_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Everyone,
    /// Folded addresses. Nobody, if there are none.
    Only(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notifications {
    Off,
    Own,
    All,
}

impl Access {
    pub fn allows(&self, sender: &str) -> bool {
        address::is_valid(sender)
            && match self {
                Self::Everyone => true,
                Self::Only(allowed) => allowed.contains(&address::fold(sender)),
            }
    }

    pub fn allowlist(&self) -> &[String] {
        match self {
            Self::Everyone => &[],
            Self::Only(allowed) => allowed,
        }
    }
}

/// Each key that a variable overrides.
pub const VARIABLES: [(&str, &str); 9] = [
    ("apiUrl", "FMSG_API_URL"),
    ("apiKey", "FMSG_API_KEY"),
    ("homeChannel", "FMSG_HOME_CHANNEL"),
    ("allowedUsers", "FMSG_ALLOWED_USERS"),
    ("allowAllUsers", "FMSG_ALLOW_ALL_USERS"),
    ("maxAgentTurnsPerThread", "FMSG_MAX_AGENT_TURNS_PER_THREAD"),
    ("maxAgentTurnsPerRoot", "FMSG_MAX_AGENT_TURNS_PER_ROOT"),
    ("maxAgentTurnsPerSender", "FMSG_MAX_AGENT_TURNS_PER_SENDER"),
    ("agentTurnWindowMs", "FMSG_AGENT_TURN_WINDOW_MS"),
];

impl Config {
    pub fn read(block: &mut Block) -> Result<Option<Self>, ConfigError> {
        VARIABLES.iter().for_each(|(key, variable)| _ = block.env(key, variable));
        if !(block.is_present() || block.has("apiUrl")) || block.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let (url, key) = (block.parsed("apiUrl", Url::parse)?, block.secret("apiKey")?);
        let home = block.parsed("homeChannel", address::parse)?;
        let access = read_access(block, home.as_deref())?;
        let mut turns = |key, usual| block.number(key, 0..=1_000_000).map(|turns| turns.unwrap_or(usual));
        let budgets = ChannelLimits {
            turns_per_thread: turns("maxAgentTurnsPerThread", 8)?,
            turns_per_root: turns("maxAgentTurnsPerRoot", 20)?,
            turns_per_sender: turns("maxAgentTurnsPerSender", 20)?,
            turn_window: block.number("agentTurnWindowMs", 1..=30 * DAY)?.unwrap_or(MINUTE),
            // Each letter in flight is a connection to the host.
            in_flight: 16,
            ..ChannelLimits::default()
        };
        let mut actions = block.block("actions")?;
        let reactions = actions.flag("reactions")?.unwrap_or(true);
        let audiences =
            [("off", Notifications::Off), ("own", Notifications::Own), ("all", Notifications::All)];
        let notifications = block.choice("reactionNotifications", &audiences)?.unwrap_or(Notifications::Own);
        let media_max = block.number("mediaMaxBytes", 1..=1 << 32)?.unwrap_or(10 << 20);
        let message_max = block.number("maxMessageBytes", 512..=1 << 32)?.unwrap_or(10 << 10);
        let mut time =
            |key, usual| block.millis(key, 10..=HOUR).map(|time| time.unwrap_or(Duration::from_secs(usual)));
        let (catch_up_every, silence, request_timeout) =
            (time("catchUpIntervalMs", 30)?, time("silenceTimeoutMs", 100)?, time("requestTimeoutMs", 70)?);
        let (limits, _) = read_send_limits(block, budgets)?;
        actions.finish().and(block.finish())?;

        let url = url.ok_or_else(|| block.missing("apiUrl"))?.for_http();
        let connection =
            Connection { url, key: key.ok_or_else(|| block.missing("apiKey"))?, silence, request_timeout };
        Ok(Some(Self {
            connection,
            home,
            access,
            limits,
            media_max,
            message_max,
            reactions,
            notifications,
            catch_up_every,
        }))
    }
}

fn read_access(block: &mut Block, home: Option<&str>) -> Result<Access, ConfigError> {
    let mut allowed = Vec::new();
    for (index, user) in block.list("allowedUsers")?.unwrap_or_default().iter().enumerate() {
        let hint = if user == "*" { "; allowAllUsers: true lets everyone write" } else { "" };
        let user = address::parse(user)
            .map_err(|why| block.invalid("allowedUsers", format!("item {} {why}{hint}", index + 1)))?;
        allowed.push(address::fold(&user));
    }
    if block.flag("allowAllUsers")? == Some(true) {
        return Ok(Access::Everyone);
    }
    match home {
        _ if !allowed.is_empty() => {}
        Some(home) => {
            block.warn(format!("fmsg: allowedUsers is empty, so only the homeChannel {home} may write"));
            allowed.push(address::fold(home));
        }
        None => block.warn("fmsg: neither allowedUsers nor homeChannel is set, so all mail is denied"),
    }
    Ok(Access::Only(allowed))
}

impl Settings for Config {
    fn limits(&self) -> ChannelLimits {
        self.limits
    }

    fn plugin_description(&self) -> Option<Value> {
        Some(json!({
            "id": super::NAME,
            "label": "fmsg",
            "blurb": "Federated, threaded messaging, through clawpost.",
            "targetPattern": r"^@[^@\s]+@[^@\s]+$",
            "reactions": true,
            "media": true,
            "tools": [tools::description()],
        }))
    }

    fn probe(&self, dialler: &Dialler) -> Result<String, Failure> {
        let api = Api::new(self.connection.clone(), Arc::new(HttpClient::new(dialler)));
        Ok(format!("{} knows the key as {}", self.connection.url, api.token()?.address))
    }

    fn open(self: Arc<Self>, context: Context) -> Arc<dyn Channel> {
        let http = Arc::new(HttpClient::new(&context.dialler));
        Fmsg::new(self, context, http).start()
    }
}
