//! `channels.ama2`, checked.

use std::path::PathBuf;
use std::time::Duration;

use super::wire::{AGENT_TOKEN_PREFIX, HOSTED_CREDENTIAL_PREFIX, frames};
use crate::config::{Block, ConfigError, Credential};
use crate::engine::{ChannelLimits, DAY, HOUR, SECOND};
use crate::ledger::Millis;
use crate::net::Url;
use crate::office::read_send_limits;

/// In the home. It holds what refreshing has made of the credential.
pub const CREDENTIAL_FILE: &str = "ama2-credential.json";

#[derive(Clone, Debug)]
pub struct Config {
    pub server: Server,
    /// For the REST routes, which a hosted credential does not open.
    pub agent_token: Option<Credential>,
    pub home_thread: Option<String>,
    pub progress_interval: Option<Millis>,
    pub answer_time: Duration,
    /// How long after connecting a delivery may still be expected to come again.
    pub redelivery_time: Millis,
    /// The share of a credential's life that is left when it is refreshed.
    pub refresh_ratio: f64,
    pub long_tasks: LongTasks,
    pub limits: ChannelLimits,
    /// How many tool calls may wait behind those in flight.
    pub overflow: usize,
    pub frame_debug: bool,
}

/// The settings that a connection is made with.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub base_url: Url,
    pub socket_url: String,
    /// Set in hosted mode.
    pub runtime_id: Option<String>,
    pub credential: Credential,
    pub silence: Duration,
    pub reconnect_delay: Duration,
    /// Where a refreshed credential is saved.
    pub credential_file: PathBuf,
    pub status_file: PathBuf,
}

#[derive(Clone, Debug)]
pub struct LongTasks {
    /// In lower case.
    phrases: Vec<String>,
    min_chars: Option<usize>,
    pub most: usize,
}

impl Config {
    /// `None` if the channel is absent or switched off.
    pub fn read(block: &mut Block) -> Result<Option<Self>, ConfigError> {
        if !block.is_present() || block.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let server = Server::read(block)?;
        let (limits, overflow) = read_limits(block)?;
        let progress = block.number("progressIntervalMs", -(DAY as i64)..=DAY as i64)?.unwrap_or(30_000);
        let usual_redelivery = frames::LEASE.as_millis() as Millis + 30 * SECOND;
        let config = Self {
            agent_token: credential(block, "agentToken", false)?,
            home_thread: block
                .parsed("homeChannel", |to| super::names::thread(to).map_err(|why| why.message))?,
            progress_interval: (progress > 0).then_some(progress as Millis),
            answer_time: block.millis("ackTimeoutMs", 1..=HOUR)?.unwrap_or(frames::ANSWER_TIME),
            redelivery_time: block.number("redeliveryWaitMs", 0..=DAY)?.unwrap_or(usual_redelivery),
            refresh_ratio: block.number("refreshThresholdRatio", 0.01..=0.99)?.unwrap_or(0.2),
            long_tasks: LongTasks::read(block)?,
            frame_debug: block.env_default("frameDebug", "AMA2_CHANNEL_FRAME_DEBUG").flag("frameDebug")?
                == Some(true),
            server,
            limits,
            overflow,
        };
        if config.long_tasks.is_on() && !config.has_rest() {
            block.warn(format!("long tasks will be refused until {} is set", block.name("agentToken")));
        }
        for (key, notice) in [
            ("ledgerPath", "the ledger is ledger.jsonl in clawpost's home, and that file is left alone"),
            ("observability", "clawpost's own log and http settings take its place"),
        ] {
            if block.raw(key).is_some() {
                block.warn(format!("{} is not used: {notice}", block.name(key)));
            }
        }
        block.finish().map(|()| Some(config))
    }

    pub fn is_hosted(&self) -> bool {
        self.server.runtime_id.is_some()
    }

    /// Whether it can post without a delivery.
    pub fn has_rest(&self) -> bool {
        !self.is_hosted() || self.agent_token.is_some()
    }
}

impl Server {
    fn read(block: &mut Block) -> Result<Self, ConfigError> {
        let hosted = block.choice("mode", &[("self-hosted", false), ("hosted", true)])?.unwrap_or(false);
        let (base_url, socket_url) =
            (block.parsed("baseUrl", Url::parse)?, block.parsed("wsUrl", Url::parse)?);
        let (runtime_id, credential) = (block.text("runtimeId")?, credential(block, "credential", hosted)?);
        let path = if hosted { frames::HOSTED_PATH } else { frames::SELF_HOSTED_PATH };
        let base_url = base_url.or_else(|| base_of(socket_url.as_ref()?, path));
        let base_url = base_url.ok_or_else(|| block.missing("baseUrl"))?.for_http();
        Ok(Self {
            socket_url: match socket_url {
                Some(url) => url.for_socket().to_string(),
                None => base_url.for_socket().join(path),
            },
            base_url,
            credential: credential.ok_or_else(|| block.missing("credential"))?,
            runtime_id: hosted.then(|| runtime_id.ok_or_else(|| block.missing("runtimeId"))).transpose()?,
            silence: block.millis("silenceTimeoutMs", 30..=HOUR)?.unwrap_or(frames::SILENCE),
            reconnect_delay: block.millis("reconnectDelayMs", 1..=30_000)?.unwrap_or(Duration::from_secs(1)),
            credential_file: block.in_home(CREDENTIAL_FILE),
            status_file: block.path("statusFile")?.unwrap_or_else(|| block.in_home("channel-status.json")),
        })
    }
}

impl LongTasks {
    pub fn is_on(&self) -> bool {
        !self.phrases.is_empty() || self.min_chars.is_some()
    }

    pub fn expects(&self, text: &str) -> bool {
        let lower = text.to_lowercase();
        self.min_chars.is_some_and(|least| text.chars().count() >= least)
            || self.phrases.iter().any(|phrase| lower.contains(phrase))
    }

    fn read(block: &mut Block) -> Result<Self, ConfigError> {
        let (mut long, mut dispatch) = (block.block("longTask")?, block.block("dispatch")?);
        let tasks = Self {
            phrases: long.list("phrases")?.iter().flatten().map(|phrase| phrase.to_lowercase()).collect(),
            min_chars: long.number("minChars", 0..=1_000_000)?,
            most: dispatch.number("maxPendingDeliveries", 1..=10_000)?.unwrap_or(16),
        };
        long.finish().and(dispatch.finish()).map(|()| tasks)
    }
}

fn read_limits(block: &mut Block) -> Result<(ChannelLimits, usize), ConfigError> {
    let usual = ChannelLimits::default();
    let limits = ChannelLimits {
        turns_per_thread: block.number("maxAgentTurnsPerThread", 0..=1_000_000)?.unwrap_or(8),
        turn_window: block.number("agentTurnWindowMs", 1..=DAY)?.unwrap_or(usual.turn_window),
        ..usual
    };
    read_send_limits(block, limits)
}

/// Refuses a credential of the other kind, which the server would only answer with 401.
fn credential(block: &mut Block, key: &str, hosted: bool) -> Result<Option<Credential>, ConfigError> {
    let (other, why) = match hosted {
        true => (AGENT_TOKEN_PREFIX, "is an agent token, which goes with mode: \"self-hosted\""),
        false => (
            HOSTED_CREDENTIAL_PREFIX,
            "is a hosted credential, which goes in credential with mode: \"hosted\"",
        ),
    };
    let credential = block.secret(key)?;
    match credential.as_ref().map(|credential| credential.value.as_ref()) {
        Some(Some(value)) if value.expose().starts_with(other) => Err(block.invalid(key, why)),
        Some(None) if key != "credential" => Err(block.invalid(key, "cannot be a store reference")),
        _ => Ok(credential),
    }
}

/// With only `wsUrl`, requests go to that same server.
fn base_of(socket_url: &Url, path: &str) -> Option<Url> {
    let url = socket_url.to_string();
    let origin = || url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    Url::parse(&url.strip_suffix(path).map_or_else(origin, String::from)).ok()
}
