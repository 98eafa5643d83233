//! API keys and the tokens they are exchanged for.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::json;

use super::routes::{Outcome, ok};
use super::{Core, error};
use crate::http::{Request, Response, rfc3339};

const LEEWAY: Duration = Duration::from_secs(10);

/// How the host treats a key, and the tokens made from it. Open sockets are never affected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Good,
    /// 401.
    Revoked,
    /// 401.
    Expired,
    /// 403.
    SourceDenied,
    /// 403.
    NotAccepting,
    /// 400.
    Unregistered,
    /// 503.
    IdentityServiceDown,
}

pub(super) struct Keys {
    random: fastrand::Rng,
    accounts: HashMap<String, (String, Standing)>,
    /// Each token's key and expiry.
    tokens: HashMap<String, (String, Duration)>,
}

impl Keys {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), accounts: HashMap::new(), tokens: HashMap::new() }
    }

    fn noise(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.random.u8(..)).collect()
    }
}

impl Core {
    /// Makes a new API key for `address`. Its secret always holds both `+` and `/`, as real ones often do.
    pub fn account(&mut self, address: &str) -> String {
        let name: String = (0..16).map(|_| self.keys.random.alphanumeric()).collect();
        let mut secret = STANDARD_NO_PAD.encode(self.keys.noise(32));
        secret.replace_range(9..10, "+");
        secret.replace_range(25..26, "/");
        let key = format!("fmsgk_{name}_{secret}");
        self.keys.accounts.insert(key.clone(), (address.into(), Standing::Good));
        key
    }

    /// Revokes, restores or otherwise changes a key.
    pub fn set_standing(&mut self, key: &str, standing: Standing) {
        self.keys.accounts.get_mut(key).expect("a key of this host").1 = standing;
    }

    /// Makes every token issued so far invalid.
    pub fn expire_tokens(&mut self) {
        self.keys.tokens.clear();
    }

    pub(super) fn exchange(&mut self, request: &Request) -> Outcome {
        let key = bearer(request)?;
        let address = self.holder(key, "invalid api key")?;
        let (life, expiry) = (self.config.token_life, self.now + self.config.token_life);
        let claims = json!({
            "owner": address, "api_key_id": key[6..22], "iss": "fmsg-webapi", "sub": address,
            "aud": ["fmsg-webapi"], "exp": expiry.as_secs(), "iat": self.now.as_secs(),
        });
        let parts =
            [br#"{"alg":"EdDSA","typ":"JWT"}"#.into(), claims.to_string().into(), self.keys.noise(64)];
        let token = parts.map(|part: Vec<u8>| URL_SAFE_NO_PAD.encode(part)).join(".");
        self.keys.tokens.insert(token.clone(), (key.into(), expiry));
        ok(json!({
            "access_token": token, "expires_at": rfc3339(expiry), "expires_in": life.as_secs(),
            "token_type": "Bearer",
        }))
    }

    /// The address that a token speaks for.
    pub(super) fn caller(&self, token: &str) -> Result<String, Response> {
        match self.keys.tokens.get(token) {
            Some((key, expiry)) if self.now <= *expiry + LEEWAY => self.holder(key, "api key revoked"),
            _ => Err(error(401, "invalid token")),
        }
    }

    fn holder(&self, key: &str, if_revoked: &str) -> Result<String, Response> {
        let (address, standing) = self.keys.accounts.get(key).ok_or_else(|| error(401, "invalid api key"))?;
        Err(match standing {
            Standing::Good => return Ok(address.clone()),
            Standing::Revoked => error(401, if_revoked),
            Standing::Expired => error(401, "api key expired"),
            Standing::SourceDenied => error(403, "source IP not allowed"),
            Standing::NotAccepting => error(403, "granted address is not accepting new messages"),
            Standing::Unregistered => error(400, "granted address not found in fmsgid"),
            Standing::IdentityServiceDown => error(503, "identity service unavailable"),
        })
    }
}

pub(super) fn bearer(request: &Request) -> Result<&str, Response> {
    request.bearer().ok_or_else(|| error(401, "missing or malformed Authorization header"))
}
