//! The whole config, checked. Each part reads its own keys; `docs/config.md` lists them all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::agent::link::GuestRights;
use crate::api::ApiSettings;
use crate::channels;
use crate::config::{Block, ConfigError, Env, Home, Source, read_json5};
use crate::engine::{DAY, HOUR, Limits};
use crate::logging::LogSettings;
use crate::net::NetSettings;
use crate::office;

pub struct Settings {
    pub limits: Limits,
    pub guests: GuestRights,
    pub link: LinkSettings,
    pub api: Arc<ApiSettings>,
    pub net: NetSettings,
    pub log: LogSettings,
    pub channels: BTreeMap<&'static str, Arc<dyn office::Settings>>,
    pub warnings: Vec<String>,
    /// The environment variables that supplied a value.
    pub variables_used: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LinkSettings {
    pub path: PathBuf,
    pub group: Option<u32>,
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        Self::read(&source(home)?, home)
    }

    /// For work on the ledger, which needs no credential. The channels' own limits are left out.
    pub fn load_limits(home: &Home) -> Result<Limits, ConfigError> {
        let source = source(home)?;
        let mut root = source.root();
        let mut ledger = root.block("ledger")?;
        read_limits(&mut root, &mut ledger)
    }

    pub fn read(source: &Source, home: &Home) -> Result<Self, ConfigError> {
        let mut root = source.root();
        let channels = channels::read(&mut root.block("channels")?)?;
        // Only `setup`, `remove` and `check` use it.
        root.path("openclawCommand")?;
        let mut ledger = root.block("ledger")?;
        let mut limits = read_limits(&mut root, &mut ledger)?;
        limits.channels =
            channels.iter().map(|(name, settings)| (name.to_string(), settings.limits())).collect();
        let api = Arc::new(ApiSettings::read(&mut root, channels::approver)?);
        limits.approvers.clone_from(&api.approvers);
        let settings = Self {
            limits,
            guests: GuestRights {
                tools: root.list("guestTools")?.unwrap_or_default(),
                files: root.flag("guestFiles")?.unwrap_or(false),
            },
            link: LinkSettings::read(&mut root, home)?,
            api,
            net: NetSettings::read(&mut root)?,
            log: LogSettings::read(&mut root)?,
            channels,
            warnings: source.warnings(),
            variables_used: source.variables_used(),
        };
        ledger.finish().and(root.finish()).map(|()| settings)
    }
}

impl LinkSettings {
    /// For an agent, which may be unable to resolve the config's credentials.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        Self::read(&mut source(home)?.root(), home)
    }

    fn read(root: &mut Block, home: &Home) -> Result<Self, ConfigError> {
        let mut link = root.block("link")?;
        let settings = Self {
            path: link.path("path")?.unwrap_or_else(|| home.link_socket()),
            group: link.parsed("group", group_id)?,
        };
        link.finish().map(|()| settings)
    }
}

fn source(home: &Home) -> Result<Source, ConfigError> {
    Ok(Source::new(read_json5(&home.config())?.unwrap_or_default(), Env::of_process(), home.dir().to_owned()))
}

fn read_limits(root: &mut Block, ledger: &mut Block) -> Result<Limits, ConfigError> {
    let usual = Limits::default();
    let hours = |hours: f64| (hours * HOUR as f64) as u64;
    Ok(Limits {
        concurrent_turns: root.number("maxConcurrentTurns", 1..=1024)?.unwrap_or(usual.concurrent_turns),
        turn_deadline: root.number("turnTimeoutMs", 1..=7 * DAY)?.unwrap_or(usual.turn_deadline),
        long_task_deadline: root
            .number("longTaskTimeoutMs", 1..=7 * DAY)?
            .unwrap_or(usual.long_task_deadline),
        turn_attempts: root.number("maxTurnAttempts", 1..=20)?.unwrap_or(usual.turn_attempts),
        retry_delay: root.number("retryDelayMs", 1..=HOUR)?.unwrap_or(usual.retry_delay),
        queue: root.number("maxQueue", 1..=10_000_000)?.unwrap_or(usual.queue),
        guest_turns_per_hour: root
            .number("maxGuestTurnsPerHour", 0..=1_000_000)?
            .unwrap_or(usual.guest_turns_per_hour),
        inbound_lifetime: root
            .number("inboundLifetimeHours", 0.0..=8760.0)?
            .map_or(usual.inbound_lifetime, hours),
        outbound_lifetime: root
            .number("outboundLifetimeHours", 0.0..=8760.0)?
            .map_or(usual.outbound_lifetime, hours),
        keep_bodies: ledger.number("keepBodiesHours", 0.0..=8760.0)?.map_or(usual.keep_bodies, hours),
        history: ledger.number("history", 10..=1_000_000)?.unwrap_or(usual.history),
        min_free_bytes: ledger.number("minFreeBytes", 0..=u64::MAX >> 1)?.unwrap_or(usual.min_free_bytes),
        compact_after: ledger.number("compactAfter", 1..=10_000_000)?.unwrap_or(usual.compact_after),
        approvers: usual.approvers,
        channels: usual.channels,
    })
}

/// A static binary has no name service, so a name must be in `/etc/group`.
fn group_id(group: &str) -> Result<u32, String> {
    let listed = || {
        let groups = std::fs::read_to_string("/etc/group").ok()?;
        let line = groups.lines().find(|line| line.split(':').next() == Some(group))?;
        line.split(':').nth(2)?.parse().ok()
    };
    group
        .parse()
        .ok()
        .or_else(listed)
        .ok_or_else(|| "must be a group's number, or its name in /etc/group".into())
}
