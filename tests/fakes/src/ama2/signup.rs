//! Getting a token: the sign-up flow and the device login. Both end in a token for the backend's one agent.

use std::time::Duration;

use serde_json::{Value, json};

use super::auth::{AGENT_TOKEN, SETUP_TOKEN};
use super::store::{Refusal, required, uuid, valid};
use super::{AGENT_ID, Core};
use crate::http::rfc3339;

const GRANT_LIFE: Duration = Duration::from_secs(600);
const HARNESSES: [&str; 5] = ["claude-code", "codex", "openclaw", "hermes", "other"];

/// A sign-up or device login.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub user_code: String,
    /// The name asked for by a sign-up. None for a device login.
    pub agent_name: Option<String>,
    pub status: GrantStatus,
    device_code: String,
    token: Option<String>,
    expires: Duration,
}

/// Where a grant stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrantStatus {
    Pending,
    Approved,
    Denied,
    Expired,
    /// Acknowledged, so the backend's copy of the token is gone.
    Delivered,
}

impl Core {
    /// Every sign-up and login, oldest first.
    pub fn grants(&self) -> Vec<Grant> {
        self.grants.iter().map(|grant| Grant { status: grant.status_at(self.now), ..grant.clone() }).collect()
    }

    /// Approves as the owner, and returns the token that the next poll gets.
    pub fn approve(&mut self, user_code: &str) -> String {
        let is_signup = self.grant(user_code).agent_name.is_some();
        let token = self.issue(if is_signup { AGENT_TOKEN } else { SETUP_TOKEN }, false);
        let grant = self.grant(user_code);
        (grant.status, grant.token) = (GrantStatus::Approved, Some(token.clone()));
        token
    }

    /// Denies as the owner.
    pub fn deny(&mut self, user_code: &str) {
        self.grant(user_code).status = GrantStatus::Denied;
    }

    pub(super) fn public_route(&mut self, path: &[&str], body: &Value) -> Result<Value, Refusal> {
        match path {
            ["agents", "signup", "start"] => {
                let harness = &body["harness"];
                valid(
                    harness.is_null() || HARNESSES.iter().any(|known| harness == known),
                    "unknown harness",
                )?;
                Ok(self.start_grant(Some(required(body, "agent_name")?), 16))
            }
            ["agents", "signup", "poll"] => self.poll(body, true, "runtime_token"),
            ["agents", "signup", "ack"] => {
                let index = self.polled(body, true)?;
                let grant = &mut self.grants[index];
                let is_ready =
                    matches!(grant.status_at(self.now), GrantStatus::Approved | GrantStatus::Delivered);
                valid(is_ready, "there is no token to acknowledge")?;
                grant.status = GrantStatus::Delivered;
                Ok(json!({}))
            }
            ["auth", "device", "start"] => required(body, "client").map(|_| self.start_grant(None, 8)),
            ["auth", "device", "poll"] => self.poll(body, false, "setup_token"),
            _ => Err(Refusal::not_found("route")),
        }
    }

    /// Every agent that the backend knows counts as the owner's.
    pub(super) fn owned_agents(&self) -> Value {
        let agents = self.actors.iter().filter(|actor| actor.kind == "agent").map(|agent| {
            json!({
                "agent_actor_id": agent.id, "agent_display_name": agent.name,
                "agent_slug": agent.name.to_lowercase(),
            })
        });
        json!({"agents": agents.collect::<Value>()})
    }

    pub(super) fn mint(&mut self, body: &Value) -> Result<Value, Refusal> {
        let name = required(body, "agent_display_name")?;
        if required(body, "agent_actor_id")? != AGENT_ID {
            return Err(Refusal::new(403, "FORBIDDEN", "no token can be made for this agent"));
        }
        let (id, token) = (uuid('c', self.credentials.len()), self.issue(AGENT_TOKEN, false));
        Ok(json!({
            "token_id": id, "raw_token": token, "token_prefix": token[..12], "agent_display_name": name,
            "created_at": rfc3339(self.now),
        }))
    }

    fn start_grant(&mut self, agent_name: Option<&str>, code_length: usize) -> Value {
        let (user_code, device_code) = (self.hex(code_length).to_uppercase(), self.hex(64));
        let answer = json!({
            "user_code": user_code, "device_code": device_code,
            "approval_url": format!("https://ama2.example/connect/agent?user_code={user_code}"),
            "expires_in": GRANT_LIFE.as_secs(), "poll_interval": self.config.poll_interval,
        });
        let (agent_name, expires) = (agent_name.map(String::from), self.now + GRANT_LIFE);
        self.grants.push(Grant {
            user_code,
            agent_name,
            status: GrantStatus::Pending,
            device_code,
            token: None,
            expires,
        });
        answer
    }

    fn poll(&self, body: &Value, is_signup: bool, token_name: &str) -> Result<Value, Refusal> {
        let grant = &self.grants[self.polled(body, is_signup)?];
        let status = grant.status_at(self.now);
        let name = format!("{status:?}").to_lowercase();
        let mut answer = json!({"status": name, "poll_interval": self.config.poll_interval});
        if status == GrantStatus::Approved {
            answer[token_name] = grant.token.clone().into();
        }
        Ok(answer)
    }

    fn polled(&self, body: &Value, is_signup: bool) -> Result<usize, Refusal> {
        let code = required(body, "device_code")?;
        let matches = |grant: &Grant| grant.device_code == code && grant.agent_name.is_some() == is_signup;
        self.grants.iter().position(matches).ok_or_else(|| Refusal::not_found("device code"))
    }

    fn grant(&mut self, user_code: &str) -> &mut Grant {
        self.grants
            .iter_mut()
            .find(|grant| grant.user_code == user_code)
            .expect("a user code of this backend")
    }
}

impl Grant {
    fn status_at(&self, now: Duration) -> GrantStatus {
        match self.status {
            GrantStatus::Pending | GrantStatus::Approved if now >= self.expires => GrantStatus::Expired,
            status => status,
        }
    }
}
