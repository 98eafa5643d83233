//! Credentials: issuing, checking, refreshing and revoking them.

use std::time::Duration;

use serde_json::{Value, json};

use super::store::{Channel, Refusal, uuid, valid};
use super::{AGENT_ID, Core, Mode, RUNTIME_ID};
use crate::http::{Request, Response, SocketAction, SocketId, rfc3339};

pub(super) const AGENT_TOKEN: &str = "ama_eat_";
pub(super) const HOSTED_CREDENTIAL: &str = "ama_hrc_";
pub(super) const SETUP_TOKEN: &str = "ama_cst_";

pub(super) struct Credential {
    secret: String,
    /// False for the tokens of a sign-up or login, which neither expire nor refresh.
    renewable: bool,
    expires: Option<Duration>,
    revoked: bool,
}

impl Core {
    /// Issues a new credential. A hosted client also needs a self-hosted one for the REST routes.
    pub fn credential(&mut self, mode: Mode) -> String {
        self.issue(prefix(mode), true)
    }

    /// The credential issued last, by a refresh or otherwise.
    pub fn newest_credential(&self) -> String {
        self.credentials.last().expect("a credential").secret.clone()
    }

    /// Refuses a credential from now on, and closes its sockets with 4010.
    pub fn revoke(&mut self, credential: &str) {
        let index = self.credentials.iter().position(|known| known.secret == credential);
        self.revoke_at(index.expect("a credential of this backend"));
    }

    pub(super) fn revoke_at(&mut self, credential: usize) {
        self.credentials[credential].revoked = true;
        while let Some((&socket, _)) = self.sockets.iter().find(|(_, open)| open.credential == credential) {
            self.hang_up(socket, SocketAction::Close(4010, "channel_credential_revoked".into()));
        }
    }

    pub(super) fn issue(&mut self, prefix: &str, renewable: bool) -> String {
        let secret = format!("{prefix}{}", self.hex(48));
        self.credentials.push(Credential {
            secret: secret.clone(),
            renewable,
            expires: None,
            revoked: false,
        });
        secret
    }

    /// Finds the request's credential, which must be alive and of the kind that `prefix` names.
    pub(super) fn authenticate(&self, request: &Request, prefix: &str) -> Result<usize, Refusal> {
        let secret = request.bearer().filter(|secret| secret.starts_with(prefix));
        let index = self.credentials.iter().position(|known| {
            Some(known.secret.as_str()) == secret
                && !known.revoked
                && known.expires.is_none_or(|end| self.now < end)
        });
        let index = index.ok_or_else(|| Refusal::new(401, "UNAUTHORIZED", "invalid credential"))?;
        if prefix == HOSTED_CREDENTIAL && request.header("x-ama2-runtime-id") != Some(RUNTIME_ID) {
            return Err(Refusal::new(403, "FORBIDDEN", "missing or unknown X-AMA2-Runtime-ID"));
        }
        Ok(index)
    }

    pub(super) fn open_channel(&mut self, request: &Request, mode: Mode) -> Result<Response, Refusal> {
        let credential = self.authenticate(request, prefix(mode))?;
        valid(request.is_upgrade(), "a WebSocket upgrade is required")?;
        let socket = self.next_serial() as SocketId;
        self.sockets.insert(socket, Channel { mode, credential, request_ids: Default::default() });
        let expires_at = self.start_life(credential);
        if self.config.greets {
            let payload = json!({"agent_actor_id": AGENT_ID, "expires_at": expires_at});
            self.push(socket, &json!({"type": "connection.ready", "payload": payload}));
        }
        self.send_waiting();
        Ok(Response::upgrade(socket))
    }

    /// The payload of `auth.refreshed`.
    pub(super) fn refresh(&mut self, socket: SocketId) -> Result<Value, Refusal> {
        let Channel { mode, credential: old, .. } = self.sockets[&socket];
        let expiry = self.credentials[old].expires;
        let expiry = expiry.ok_or_else(|| Refusal::invalid("this credential cannot be refreshed"))?;
        let grace_until = expiry.min(self.now + self.config.grace);
        self.credentials[old].expires = Some(grace_until);
        let (new, secret) = (self.credentials.len(), self.credential(mode));
        self.sockets.entry(socket).and_modify(|channel| channel.credential = new);
        Ok(json!({
            "credential": secret, "credential_id": uuid('c', new), "expires_at": self.start_life(new),
            "previous_grace_until": rfc3339(grace_until),
        }))
    }

    /// Fixes the expiry on a whole second, so that the time on the wire is exact.
    fn start_life(&mut self, credential: usize) -> Option<String> {
        let credential = &mut self.credentials[credential];
        if credential.renewable && credential.expires.is_none() {
            let end = self.config.credential_life.map(|life| self.now + life);
            credential.expires = end.map(|end| Duration::from_secs(whole_seconds(end)));
        }
        credential.expires.map(rfc3339)
    }
}

/// Rounded up.
pub(super) fn whole_seconds(time: Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}

fn prefix(mode: Mode) -> &'static str {
    match mode {
        Mode::SelfHosted => AGENT_TOKEN,
        Mode::Hosted => HOSTED_CREDENTIAL,
    }
}
