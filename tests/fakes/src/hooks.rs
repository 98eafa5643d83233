//! OpenClaw's `POST /hooks/agent`.
//!
//! ```text
//! let gateway = Gateway::start();                      // give the client gateway.url() and hooks::TOKEN
//! gateway.fault(On::any().once(), Fault::Answer(hooks::refusal(503)));
//! assert_eq!(gateway.wait_for_runs(1)[0].body["to"], "12345");
//! ```

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use crate::http::{Peer, Request, Response, Server, forward};

/// The hooks token of a new gateway.
pub const TOKEN: &str = "hooks-token-5f0c9a7e31d24b68";

const MAX_BODY: usize = 256 << 10;
const MAX_KEY: usize = 256;
const REMEMBERED_RUNS: usize = 1000;
const MAX_FAILED_LOGINS: usize = 20;
const LOGIN_WINDOW: Duration = Duration::from_secs(60);

/// A gateway's settings. They can be changed while it runs, through [`Core::config`].
#[derive(Clone, Debug)]
pub struct Config {
    pub token: String,
    /// `hooks.path`.
    pub path: String,
    /// The channels that a hook may deliver to.
    pub channels: Vec<String>,
    /// How long an idempotency key is remembered.
    pub replay_window: Duration,
    /// False plays a gateway that ignores `waitForCompletion`.
    pub reports_completion: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            token: TOKEN.into(),
            path: "/hooks".into(),
            channels: ["telegram", "slack", "discord", "fmsg", "ama2"].map(String::from).into(),
            replay_window: Duration::from_secs(300),
            reports_completion: true,
        }
    }
}

/// How a run ends. Each is an HTTP 200.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Completion {
    #[default]
    Delivered,
    /// The model answered, and the channel failed with this error.
    DeliveryFailed(String),
    /// The model chose to say nothing.
    Silent,
    /// The model's answer was empty.
    Empty,
    /// The turn failed.
    Error,
    /// The turn never ran.
    Skipped,
}

/// A turn that the gateway admitted. A replayed request makes none.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: String,
    /// The trimmed `Idempotency-Key`, unless it was missing or too long.
    pub key: Option<String>,
    /// The request's body, without `waitForCompletion`.
    pub body: Value,
    pub completion: Completion,
    pub time: Duration,
    token: String,
}

impl Run {
    /// The text that the agent was given.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

/// The gateway's own answer for a status, also for use in a fault.
pub fn refusal(status: u16) -> Response {
    match status {
        401 => Response::plain(401, "Unauthorized"),
        404 => Response::plain(404, "Not Found"),
        405 => Response::plain(405, "Method Not Allowed"),
        429 => Response::plain(429, "Too Many Requests").with_header("Retry-After", "60"),
        413 => error(413, "payload too large"),
        _ => error(status, "the run was not admitted"),
    }
}

/// A [`Core`] on a loopback port. For other settings: `Gateway::serve(Core::new(config))`.
pub type Gateway = Server<Core>;

impl Gateway {
    /// Starts a gateway with the default settings.
    pub fn start() -> Self {
        Self::serve(Core::default())
    }

    /// Waits until `count` runs are admitted, and returns them all.
    #[track_caller]
    pub fn wait_for_runs(&self, count: usize) -> Vec<Run> {
        self.until(&format!("{count} hook run(s)"), |core| (core.runs.len() >= count).then(|| core.runs()))
    }

    forward! { Core:
        fn runs() -> Vec<Run>;
        fn script(completion: Completion);
        fn forget();
    }
}

/// The hooks endpoint with no thread, socket or clock. Its runs end the instant that they start.
#[derive(Default)]
pub struct Core {
    pub config: Config,
    now: Duration,
    runs: Vec<Run>,
    /// How many of the first runs a restart has wiped from memory.
    forgotten: usize,
    script: VecDeque<Completion>,
    failed_logins: Vec<Duration>,
}

impl Core {
    /// A gateway that has run nothing.
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Vec<Run> {
        self.runs.clone()
    }

    /// Queues the ending of a later run. With none queued, a run is delivered.
    pub fn script(&mut self, completion: Completion) {
        self.script.push_back(completion);
    }

    /// Forgets every idempotency key, as a restart does.
    pub fn forget(&mut self) {
        self.forgotten = self.runs.len();
    }

    fn check(&mut self, request: &Request) -> Result<Value, Response> {
        let route = request.path().strip_prefix(&self.config.path).ok_or_else(|| refusal(404))?;
        if request.method != "POST" {
            return Err(refusal(405));
        }
        if request.bearer() != Some(&self.config.token) {
            self.failed_logins.retain(|&time| self.now < time + LOGIN_WINDOW);
            self.failed_logins.push(self.now);
            return Err(refusal(if self.failed_logins.len() > MAX_FAILED_LOGINS { 429 } else { 401 }));
        }
        let body = request.json();
        let text = |name: &str| body[name].as_str().filter(|text| !text.trim().is_empty());
        Err(match (text("message"), text("channel"), text("to")) {
            _ if route != "/agent" => refusal(404),
            _ if request.body.len() > MAX_BODY => refusal(413),
            (None, ..) => error(400, "message required"),
            (_, Some(_), None) | (_, None, Some(_)) => {
                error(400, "channel and to must be set together for hook delivery")
            }
            (_, Some(channel), _) if !self.config.channels.iter().any(|known| known == channel) => {
                error(400, "channel must be last")
            }
            _ => return Ok(body),
        })
    }

    /// The run that this request repeats, or a new one.
    fn admit(&mut self, key: Option<&str>, body: Value) -> &Run {
        let mut remembered = (self.forgotten..self.runs.len()).rev().take(REMEMBERED_RUNS);
        let replay = remembered.find(|&index| {
            let run = &self.runs[index];
            let is_same = key.is_some()
                && run.key.as_deref() == key
                && run.token == self.config.token
                && run.body == body;
            is_same && self.now < run.time + self.config.replay_window
        });
        if let Some(index) = replay {
            return &self.runs[index];
        }
        let id = format!("61dd0000-0000-4000-8000-{:012x}", self.runs.len() + 1);
        let (completion, token) = (self.script.pop_front().unwrap_or_default(), self.config.token.clone());
        self.runs.push_mut(Run { id, key: key.map(String::from), body, completion, time: self.now, token })
    }
}

impl Peer for Core {
    fn advance(&mut self, now: Duration) {
        self.now = now;
    }

    fn respond(&mut self, request: &Request) -> Response {
        let mut body = match self.check(request) {
            Ok(body) => body,
            Err(refusal) => return refusal,
        };
        let waits = body.as_object_mut().and_then(|members| members.shift_remove("waitForCompletion"));
        let waits = waits == Some(true.into()) && self.config.reports_completion;
        let key = request.header("idempotency-key").map(str::trim);
        let run = self.admit(key.filter(|key| (1..=MAX_KEY).contains(&key.len())), body);
        let mut answer = json!({"ok": true, "runId": run.id});
        if waits {
            answer["completion"] = run.completion.json();
        }
        Response::of_json(200, &answer)
    }
}

impl Completion {
    fn json(&self) -> Value {
        let tried = |disposition: &str, delivered: bool, attempted: bool| {
            json!({
                "status": "ok", "replyDisposition": disposition, "delivered": delivered,
                "deliveryAttempted": attempted,
            })
        };
        let (mut completion, detail) = match self {
            Self::Delivered => (tried("visible", true, true), None),
            Self::DeliveryFailed(cause) => {
                (tried("visible", false, true), Some(("deliveryError", cause.as_str())))
            }
            Self::Silent => (tried("silent", false, false), Some(("deliverySuppressionReason", "silent"))),
            Self::Empty => (tried("empty", false, false), None),
            Self::Error => (json!({"status": "error", "replyDisposition": "empty"}), None),
            Self::Skipped => (json!({"status": "skipped", "replyDisposition": "empty"}), None),
        };
        if let Some((name, text)) = detail {
            completion[name] = text.into();
        }
        completion
    }
}

fn error(status: u16, text: &str) -> Response {
    Response::of_json(status, &json!({"ok": false, "error": text}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(key: &str, body: Value) -> Request {
        Request::new("POST", "/hooks/agent")
            .with_bearer(TOKEN)
            .with_header("Idempotency-Key", key)
            .with_json(&body)
    }

    #[test]
    fn a_repeat_is_absorbed_only_while_it_is_remembered() {
        let mut core = Core::default();
        core.script(Completion::Silent);
        let (plain, long_key) =
            (hook("k", json!({"message": "a"})), hook(&"k".repeat(257), json!({"message": "a"})));
        core.respond(&plain);
        let replay = core.respond(&hook(" k ", json!({"message": "a", "waitForCompletion": true}))).json();
        assert_eq!((core.runs.len(), &replay["completion"]["replyDisposition"]), (1, &json!("silent")));
        for request in [&hook("k", json!({"message": "b"})), &long_key, &long_key] {
            core.respond(request);
        }
        core.handle(&plain, Duration::from_secs(300));
        core.forget();
        core.respond(&plain);
        assert_eq!(core.runs.len(), 6);
    }

    #[test]
    fn refusals_admit_nothing_and_a_good_token_is_never_locked_out() {
        let mut core = Core::default();
        let stranger = Request::new("POST", "/hooks/agent").with_bearer("wrong");
        assert_eq!([(); 21].map(|()| core.respond(&stranger).status)[19..], [401, 429]);
        for (body, status) in [
            (json!({"message": "a", "channel": "telegram"}), 400),
            (json!({"message": "a", "channel": "last", "to": "1"}), 400),
            (json!({"message": "a".repeat(MAX_BODY)}), 413),
            (json!({"message": "a", "channel": "telegram", "to": "1"}), 200),
        ] {
            assert_eq!(core.respond(&hook("k", body)).status, status);
        }
        assert_eq!(core.runs.len(), 1);
    }
}
