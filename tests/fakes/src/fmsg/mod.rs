//! A strict fmsg host of either generation.
//!
//! ```text
//! let host = Host::start(Generation::New);
//! let key = host.account("@agent@example.com");        // give the client this and host.url()
//! let id = host.post(Mail::new("@alice@example.com", "@agent@example.com", "Hello"));
//! assert_eq!(host.wait_for_reply(id).text(), "echo: Hello");
//! ```
//!
//! Addresses at [`Config::domain`] are local. Mail to any other meets the stricter rules between hosts.

mod auth;
mod compose;
mod federation;
mod files;
mod inspect;
mod json;
mod mail;
mod message;
mod routes;
mod store;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use auth::Standing;
pub use federation::Delivery;
pub use mail::Mail;
pub use message::{Attachment, Batch, Edit, Id, Indicator, Message, Recipient};
pub use routes::error;
pub use store::Core;

use crate::http::{Server, forward};

/// The two generations of the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generation {
    /// July 2026: shows drafts to recipients, compares addresses byte for byte, has no reactions.
    Old,
    /// From September 2026, with every later feature.
    New,
}

impl Generation {
    /// For a test that runs against each.
    pub const BOTH: [Self; 2] = [Self::Old, Self::New];
}

/// A host's settings. [`Config::new`] gives the real server's defaults.
#[derive(Clone, Debug)]
pub struct Config {
    pub generation: Generation,
    pub domain: String,
    /// The id of the first message.
    pub first_id: Id,
    pub longest_page: usize,
    /// Decides keys and tokens.
    pub seed: u64,
    pub token_life: Duration,
    pub ping_every: Option<Duration>,
    pub pong_within: Option<Duration>,
    /// The limit on a body and on each attachment. Together they may take twice this.
    pub max_part: usize,
    /// The limit of other hosts on body and attachments together.
    pub remote_max_size: usize,
}

impl Config {
    /// The defaults, at `example.com`.
    pub fn new(generation: Generation) -> Self {
        Self {
            generation,
            domain: "example.com".into(),
            first_id: 1,
            longest_page: 100,
            seed: 0,
            token_life: Duration::from_secs(43_200),
            ping_every: Some(Duration::from_secs(45)),
            pong_within: Some(Duration::from_secs(60)),
            max_part: 10 << 20,
            remote_max_size: 10_240,
        }
    }
}

impl From<Generation> for Config {
    fn from(generation: Generation) -> Self {
        Self::new(generation)
    }
}

/// A [`Core`] on a loopback port. For TLS: `Host::serve_tls(Core::new(generation), &ca)`.
pub type Host = Server<Core>;

impl Host {
    /// Starts a host from a [`Generation`] or a [`Config`].
    pub fn start(config: impl Into<Config>) -> Self {
        Self::serve(Core::new(config))
    }

    /// Waits for the first sent reply to a message.
    #[track_caller]
    pub fn wait_for_reply(&self, id: Id) -> Message {
        self.until(&format!("a reply to message {id}"), |core| core.replies_to(id).into_iter().next())
    }

    /// Waits until `address` has sent `count` messages, and returns all that it has sent.
    #[track_caller]
    pub fn wait_for_sent(&self, address: &str, count: usize) -> Vec<Message> {
        self.until(&format!("{count} message(s) from {address}"), |core| core.sent_count(address) >= count);
        self.sent_by(address)
    }

    /// Waits until `address` has marked a message read.
    #[track_caller]
    pub fn wait_for_read(&self, id: Id, address: &str) {
        self.until(&format!("{address} to mark message {id} read"), |core| core.is_read(id, address));
    }

    forward! { Core:
        fn account(address: &str) -> String;
        fn set_standing(key: &str, standing: Standing);
        fn expire_tokens();

        fn post(mail: Mail) -> Id;
        fn draft(mail: Mail) -> Id;
        fn send_draft(id: Id);
        fn delete_draft(id: Id);
        fn add_to(id: Id, by: &str, addresses: &[&str]) -> u64;
        fn react(id: Id, from: &str, emoji: &str) -> Id;
        fn edit(id: Id, text: &str) -> Id;
        fn mark_read(id: Id, address: &str);
        fn trash(id: Id, address: &str);
        fn purge(id: Id, address: &str);
        fn announce(id: Id);
        fn set_silent(silent: bool);
        fn set_delivery(address: &str, delivery: Delivery);
        fn settle(id: Id, address: &str, delivery: Delivery);

        fn message(id: Id) -> Option<Message>;
        fn sent_by(address: &str) -> Vec<Message>;
        fn sent_count(address: &str) -> usize;
        fn drafts_by(address: &str) -> Vec<Message>;
        fn replies_to(id: Id) -> Vec<Message>;
        fn inbox(address: &str) -> Vec<Id>;
        fn is_read(id: Id, address: &str) -> bool;
        fn indicators() -> Vec<Indicator>;
        fn violations() -> Vec<String>;
    }
}
