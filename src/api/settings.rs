//! The config's `notices`, `approvals` and `http` blocks.

use std::net::SocketAddr;

use super::owner::SecretHash;
use crate::config::{Block, ConfigError};
use crate::net::Url;
use crate::office::LinkTemplate;
use crate::redact::Secret;

pub(super) const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct ApiSettings {
    /// Where a notice goes if it names no route.
    pub route: Option<String>,
    pub secret_hash: Option<SecretHash>,
    /// Who may answer by replying, as `channel:address`.
    pub approvers: Vec<String>,
    pub link: Option<LinkTemplate>,
    pub listen: Option<SocketAddr>,
    pub public_url: Option<Url>,
    pub metrics: bool,
    pub requester_token: Option<Secret>,
    pub hooks_token: Option<Secret>,
}

impl ApiSettings {
    /// `approver` gives the name by which a channel knows someone who may answer.
    pub fn read(root: &mut Block, approver: fn(&str) -> Result<String, String>) -> Result<Self, ConfigError> {
        let (mut notices, mut approvals) = (root.block("notices")?, root.block("approvals")?);
        let mut http = root.block("http")?;
        let public_url = http.parsed("publicUrl", Url::parse)?.map(|url| url.for_http());
        let page = public_url.as_ref().map(|url| url.join("/approvals?approval={approvalId}"));
        let approvers: Result<_, _> =
            approvals.list("approvers")?.iter().flatten().map(|name| approver(name)).collect();
        let settings = Self {
            route: notices.text("route")?,
            secret_hash: approvals.parsed("secretHash", SecretHash::parse)?,
            approvers: approvers.map_err(|why| approvals.invalid("approvers", why))?,
            link: (approvals.parsed("approvalUrl", LinkTemplate::parse)?)
                .or_else(|| LinkTemplate::parse(&page?).ok()),
            listen: http.parsed("listen", listen_address)?,
            public_url,
            metrics: http.flag("metrics")?.unwrap_or(false),
            requester_token: token(&mut http, "requesterToken")?,
            hooks_token: token(&mut http, "hooksToken")?,
        };
        notices.finish().and(approvals.finish()).and(http.finish())?;
        for (key, token) in
            [("requesterToken", &settings.requester_token), ("hooksToken", &settings.hooks_token)]
        {
            if token
                .as_ref()
                .zip(settings.secret_hash.as_ref())
                .is_some_and(|(token, hash)| hash.fits(token.expose()))
            {
                return Err(http.invalid(key, "is the owner's secret, which no program may hold"));
            }
        }
        if http.is_present() && settings.listen.is_none() {
            http.warn("http.listen is not set, so the HTTP server is off");
        }
        if settings.listen.is_some_and(|address| !address.ip().is_loopback()) {
            http.warn("http.listen is not on loopback, and has no TLS: tokens and the owner's secret cross that network in the clear");
        }
        Ok(settings)
    }
}

fn token(block: &mut Block, key: &str) -> Result<Option<Secret>, ConfigError> {
    match block.token(key)? {
        Some(token) if token.expose().len() < SHORTEST_TOKEN => {
            Err(block.invalid(key, format!("must have at least {SHORTEST_TOKEN} characters")))
        }
        token => Ok(token),
    }
}

/// A bare port is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.to_ascii_lowercase();
    let on_loopback = text.trim_start_matches("localhost:").parse().map(|port| ([127, 0, 0, 1], port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "must be an IP address and port, such as 127.0.0.1:18790".into())
}
