//! `channels.hooks`: one route in the block itself, and any others under `routes`.

use std::time::Duration;

use crate::config::{Block, ConfigError};
use crate::engine::{ChannelLimits, DAY, MINUTE};
use crate::failure::Failure;
use crate::net::Url;
use crate::office::{LinkTemplate, read_send_limits};
use crate::redact::Secret;

pub struct Config {
    /// Never empty. The first is the default.
    pub routes: Vec<Route>,
    /// What a turn that a notice starts may use.
    pub tools: Vec<String>,
    pub limits: ChannelLimits,
}

/// A gateway, and the chat that it delivers to.
pub struct Route {
    pub name: String,
    pub base: Url,
    /// `hooksPath`, then `/agent`.
    pub path: String,
    pub token: Secret,
    pub agent_id: Option<String>,
    pub channel: String,
    pub to: String,
    pub account_id: Option<String>,
    pub link: Option<LinkTemplate>,
    pub timeout: Duration,
    pub waits_for_completion: bool,
    /// How long the gateway remembers a key.
    pub replay_window: Duration,
}

impl Config {
    pub fn read(block: &mut Block) -> Result<Option<Self>, ConfigError> {
        let (mut named, mut routes) = (block.block("routes")?, Vec::new());
        block.env_default("baseUrl", "OPENCLAW_BASE_URL");
        // Other programs read OPENCLAW_BASE_URL too, so alone it configures nothing.
        let in_environment = || block.has("baseUrl") && block.variable("OPENCLAW_HOOKS_TOKEN").is_some();
        if !(block.is_present() || in_environment()) || block.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        if named.keys().is_empty() || block.raw("baseUrl").is_some() || block.has("deliver") {
            let name = block.parsed("name", route_name)?.unwrap_or_else(|| "openclaw".into());
            routes.push(Route::read(name, block)?);
        }
        for name in named.keys() {
            route_name(name).map_err(|why| named.invalid(name, why))?;
            if routes.iter().any(|route| route.name == name) {
                return Err(named.invalid(name, "is the name of another route"));
            }
            let mut route = named.block(name)?;
            routes.push(Route::read(name.to_owned(), &mut route)?);
            route.finish()?;
        }
        let tools = block.list("tools")?.unwrap_or_default();
        let mut usual = ChannelLimits { in_flight: 16, ..Default::default() };
        if routes.len() > 1 {
            // The circuit is the whole channel's, and one dead gateway must not hold up the others.
            usual.circuit.failures = usize::MAX;
        }
        let (limits, _) = read_send_limits(block, usual)?;
        block.finish().map(|()| Some(Self { routes, tools, limits }))
    }

    /// The failure is not final: letters wait for a route that was removed.
    pub(super) fn route(&self, name: Option<&str>) -> Result<&Route, Failure> {
        let found = self.routes.iter().find(|route| name.is_none_or(|name| name == route.name));
        found.ok_or_else(|| {
            Failure::transient(format!("the route {} is not configured", name.unwrap_or("hooks")))
        })
    }
}

impl Route {
    pub fn url(&self) -> String {
        self.base.join(&self.path)
    }

    fn read(name: String, block: &mut Block) -> Result<Self, ConfigError> {
        block
            .env_default("baseUrl", "OPENCLAW_BASE_URL")
            .env_default("hooksToken", "OPENCLAW_HOOKS_TOKEN")
            .env_default("hooksPath", "OPENCLAW_HOOKS_PATH")
            .env_default("agentId", "OPENCLAW_AGENT_ID");
        let token = block.token("hooksToken")?.ok_or_else(|| block.missing("hooksToken"))?;
        if token.expose().contains(|c| c > '\u{ff}') {
            return Err(
                block.invalid("hooksToken", "has a character above U+00FF, which no header can carry")
            );
        }
        let base = block.parsed("baseUrl", base_url)?.ok_or_else(|| block.missing("baseUrl"))?;
        let path = block.parsed("hooksPath", hooks_path)?.unwrap_or_else(|| "/hooks".into()) + "/agent";
        let agent_id = block.text("agentId")?;
        let mut deliver = block.block("deliver")?;
        deliver
            .env_default("channel", "OPENCLAW_CHANNEL")
            .env_default("to", "OPENCLAW_TO")
            .env_default("accountId", "OPENCLAW_ACCOUNT_ID");
        let (channel, to) = (deliver.parsed("channel", chat_channel)?, deliver.text("to")?);
        let account_id = deliver.text("accountId")?;
        deliver.finish()?;
        Ok(Self {
            name,
            base,
            path,
            token,
            agent_id,
            channel: channel.ok_or_else(|| deliver.missing("channel"))?,
            to: to.ok_or_else(|| deliver.missing("to"))?,
            account_id,
            link: block.parsed("approvalUrl", LinkTemplate::parse)?,
            timeout: block.millis("timeoutMs", 1..=(1 << 53) - 1)?.unwrap_or(Duration::from_secs(30)),
            waits_for_completion: block.flag("waitForCompletion")?.unwrap_or(true),
            replay_window: block
                .millis("replayWindowMs", 0..=DAY)?
                .unwrap_or(Duration::from_millis(5 * MINUTE)),
        })
    }
}

pub fn chat_channel(name: &str) -> Result<String, String> {
    match name.eq_ignore_ascii_case("last") {
        true => Err("must name a channel; OpenClaw's hooks refuse \"last\"".into()),
        false => Ok(name.to_owned()),
    }
}

fn route_name(name: &str) -> Result<String, String> {
    let word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    match name.len() <= 64 && name.split('-').all(word) {
        true => Ok(name.to_owned()),
        false => Err("a route's name must be up to 64 small letters and digits, with single hyphens".into()),
    }
}

fn base_url(text: &str) -> Result<Url, String> {
    match text.to_ascii_lowercase().starts_with("http") {
        true => Url::parse(text),
        false => Err("must be a full URL that starts with http:// or https://".into()),
    }
}

fn hooks_path(text: &str) -> Result<String, String> {
    let path = text.trim_end_matches('/');
    match path.starts_with('/') && !path.contains(|c: char| !c.is_ascii_graphic() || "?#".contains(c)) {
        true => Ok(path.to_owned()),
        false => Err("must be a path such as /hooks: it starts with /, and is more than that".into()),
    }
}
