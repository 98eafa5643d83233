//! A strict AMA2 backend with one agent, serving both modes.
//!
//! ```text
//! let backend = Backend::start(Config::default());
//! let credential = backend.credential(Mode::SelfHosted);      // give the client this and backend.url()
//! let alice = backend.user("Alice");
//! let id = backend.post(Post::new(&alice, "Hello"));
//! assert_eq!(backend.wait_for_completion(&id).reply_texts(), ["echo: Hello"]);
//! assert_eq!(backend.violations(), [""; 0]);
//! ```
//!
//! AMA2 does not publish its frames, so this follows our assumed contract and proves no interoperability.

mod auth;
mod deliveries;
mod frames;
mod routes;
mod signup;
mod store;
#[cfg(test)]
mod tests;
mod threads;
mod tools;

use std::time::Duration;

use serde_json::Value;

pub use deliveries::{Delivery, Post, Stage};
pub use frames::FrameFault;
pub use routes::error;
pub use signup::{Grant, GrantStatus};
pub use store::Core;
pub use threads::{Message, Thread};
pub use tools::ToolCall;

use crate::http::{On, Server, forward};

/// The actor id of the agent that every credential speaks for.
pub const AGENT_ID: &str = "aaaaaaaa-0000-4000-8000-000000000000";
/// The actor id of its owner.
pub const OWNER_ID: &str = "bbbbbbbb-0000-4000-8000-000000000001";
/// What a hosted client must send as `X-AMA2-Runtime-ID`.
pub const RUNTIME_ID: &str = "77777777-0000-4000-8000-000000000001";

/// The two kinds of client, each with its own paths and credentials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    SelfHosted,
    Hosted,
}

impl Mode {
    /// For a test that runs in each.
    pub const BOTH: [Self; 2] = [Self::SelfHosted, Self::Hosted];

    /// The path of the channel socket.
    pub fn socket_path(self) -> &'static str {
        match self {
            Self::SelfHosted => "/sdk/v1/agents/me/channel/ws",
            Self::Hosted => "/runtime/v1/hosted-agents/channel/ws",
        }
    }
}

/// A backend's settings. They can be changed while it runs, through [`Core::config`].
#[derive(Clone, Debug)]
pub struct Config {
    /// Decides credentials.
    pub seed: u64,
    /// How long a delivery stays leased with no frame for it or its session.
    pub lease: Duration,
    pub max_attempts: u32,
    /// The pause between a retryable failure and the next attempt.
    pub retry_delay: Duration,
    /// How many deliveries may be sent and not yet accepted.
    pub max_unaccepted: usize,
    /// How many earlier messages a delivery carries.
    pub context_messages: usize,
    /// Applies to sends (socket and REST together) and, separately, to thread creations.
    pub rate_limit: Option<RateLimit>,
    /// Counts from a credential's first socket, or from the refresh that made it. None is for ever.
    pub credential_life: Option<Duration>,
    /// How long a credential outlives its refresh.
    pub grace: Duration,
    /// Whether a socket starts with `connection.ready`.
    pub greets: bool,
    /// The `poll_interval` of sign-ups, in seconds.
    pub poll_interval: u64,
    /// Whether [`Core::frames`] is kept; off for long runs.
    pub keeps_frames: bool,
}

/// At most `count` in any `window`.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub count: usize,
    pub window: Duration,
}

impl Default for Config {
    /// The contract's numbers, with short pauses where it gives none.
    fn default() -> Self {
        Self {
            seed: 0,
            lease: Duration::from_secs(120),
            max_attempts: 5,
            retry_delay: Duration::from_millis(100),
            max_unaccepted: usize::MAX,
            context_messages: 10,
            rate_limit: Some(RateLimit { count: 60, window: Duration::from_secs(60) }),
            credential_life: None,
            grace: Duration::from_secs(300),
            greets: true,
            poll_interval: 1,
            keeps_frames: true,
        }
    }
}

/// A [`Core`] on a loopback port. For TLS: `Backend::serve_tls(Core::new(config), &ca)`.
pub type Backend = Server<Core>;

impl Backend {
    /// Starts a backend.
    pub fn start(config: Config) -> Self {
        Self::serve(Core::new(config))
    }

    /// Waits until a delivery satisfies `check`, and returns it.
    #[track_caller]
    pub fn wait_for_delivery(&self, id: &str, what: &str, check: impl Fn(&Delivery) -> bool) -> Delivery {
        self.until(&format!("delivery {id} {what}"), |core| Some(core.delivery(id)).filter(&check))
    }

    /// Waits until a delivery is completed, and returns it.
    #[track_caller]
    pub fn wait_for_completion(&self, id: &str) -> Delivery {
        self.wait_for_delivery(id, "to be completed", |delivery| delivery.stage == Stage::Completed)
    }

    /// Waits until clients have sent `count` frames of a type, and returns all of that type.
    #[track_caller]
    pub fn wait_for_frames(&self, kind: &str, count: usize) -> Vec<Value> {
        let what = format!("{count} {kind} frame(s)");
        self.until(&what, |core| Some(core.frames_of(kind)).filter(|frames| frames.len() >= count))
    }

    /// Waits until the agent has `count` messages in a thread, by any route, and returns them all.
    #[track_caller]
    pub fn wait_for_sent(&self, thread: &str, count: usize) -> Vec<Message> {
        let what = format!("{count} message(s) from the agent in thread {thread}");
        self.until(&what, |core| Some(core.sent_in(thread)).filter(|sent| sent.len() >= count))
    }

    /// Waits for a sign-up or device login that is still undecided.
    #[track_caller]
    pub fn wait_for_grant(&self) -> Grant {
        let pending = |grant: &Grant| grant.status == GrantStatus::Pending;
        self.until("a sign-up or login to start", |core| core.grants().into_iter().find(pending))
    }

    forward! { Core:
        fn credential(mode: Mode) -> String;
        fn newest_credential() -> String;
        fn revoke(credential: &str);
        fn grants() -> Vec<Grant>;
        fn approve(user_code: &str) -> String;
        fn deny(user_code: &str);

        fn user(name: &str) -> String;
        fn agent(name: &str) -> String;
        fn dm(actor: &str) -> String;
        fn group(title: &str, actors: &[&str]) -> String;
        fn say(thread: &str, sender: &str, text: &str);
        fn set_thread_memory(thread: &str, summary: &str);
        fn set_relationship_memory(actor: &str, summary: &str);

        fn post(post: Post) -> String;
        fn redeliver(id: &str);
        fn give_up(id: &str);
        fn fault_frames(on: On, fault: FrameFault);
        fn lift_frame_faults();

        fn delivery(id: &str) -> Delivery;
        fn count(stage: Stage) -> usize;
        fn thread(id: &str) -> Thread;
        fn threads() -> Vec<Thread>;
        fn sent_in(thread: &str) -> Vec<Message>;
        fn frames() -> Vec<Value>;
        fn frames_of(kind: &str) -> Vec<Value>;
        fn frame_types(delivery: &str) -> Vec<String>;
        fn tool_calls() -> Vec<ToolCall>;
        fn violations() -> Vec<String>;
    }
}
