//! What a host stores.

use std::collections::BTreeMap;
use std::time::Duration;

/// From 1 to 2^63-1.
pub type Id = u64;

/// A stored message or draft.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub id: Id,
    pub version: u64,
    pub from: String,
    /// In the order submitted, which the wire does not keep.
    pub to: Vec<Recipient>,
    pub batches: Vec<Batch>,
    pub pid: Option<Id>,
    /// The batch of the parent whose hash was given as `pid`.
    pub parent_batch: Option<u64>,
    pub topic: String,
    pub media_type: String,
    pub body: Vec<u8>,
    pub attachments: Vec<Attachment>,
    /// None on a draft.
    pub time: Option<Duration>,
    pub important: bool,
    pub no_reply: bool,
    pub terminal: bool,
    /// Set on a message that carries a reaction; empty if it clears one.
    pub reaction: Option<String>,
    /// Each person's latest reaction to this message.
    pub reactions: BTreeMap<String, String>,
    /// True on a message that only carries an edit.
    pub edit: bool,
    pub edited: Option<Edit>,
}

/// One recipient, and what became of their copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipient {
    pub address: String,
    pub delivered: Option<Duration>,
    /// None while pending.
    pub code: Option<i32>,
    pub read: Option<Duration>,
}

/// Recipients added later.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub id: u64,
    pub by: String,
    pub to: Vec<Recipient>,
    pub time: Duration,
}

/// A file on a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub filename: String,
    pub bytes: Vec<u8>,
}

/// The latest edit of a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub id: Id,
    pub time: Duration,
    pub body: Vec<u8>,
}

/// A "working on it" sign that the host passed on.
#[derive(Clone, Debug, PartialEq)]
pub struct Indicator {
    pub id: Id,
    pub from: String,
    pub emoji: String,
    pub ttl: u64,
    pub time: Duration,
}

impl Message {
    /// The body as text, after any edit.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.current_body()).into_owned()
    }

    /// Everyone it went to, added ones included, sorted.
    pub fn addresses(&self) -> Vec<&str> {
        let mut addresses: Vec<_> = self.recipients().map(|recipient| recipient.address.as_str()).collect();
        addresses.sort_unstable();
        addresses
    }

    /// The original recipients, then the added ones.
    pub fn recipients(&self) -> impl Iterator<Item = &Recipient> {
        self.to.iter().chain(self.batches.iter().flat_map(|batch| &batch.to))
    }

    pub(super) fn recipients_mut(&mut self) -> impl Iterator<Item = &mut Recipient> {
        self.to.iter_mut().chain(self.batches.iter_mut().flat_map(|batch| &mut batch.to))
    }

    pub(super) fn participants(&self) -> impl Iterator<Item = &str> {
        self.circle(None).chain(self.batches.iter().flat_map(Batch::people))
    }

    /// The author, the original recipients, and the people of one batch.
    pub(super) fn circle(&self, batch: Option<u64>) -> impl Iterator<Item = &str> {
        let named = self.batches.iter().filter(move |candidate| Some(candidate.id) == batch);
        people(&self.from, &self.to).chain(named.flat_map(Batch::people))
    }

    pub(super) fn current_body(&self) -> &[u8] {
        self.edited.as_ref().map_or(&self.body, |edit| &edit.body)
    }

    pub(super) fn total_size(&self) -> usize {
        self.body.len() + self.attachments.iter().map(|file| file.bytes.len()).sum::<usize>()
    }
}

impl Batch {
    fn people(&self) -> impl Iterator<Item = &str> {
        people(&self.by, &self.to)
    }
}

impl Recipient {
    pub(super) fn new(address: &str) -> Self {
        Self { address: address.into(), ..Self::default() }
    }
}

fn people<'a>(sender: &'a str, to: &'a [Recipient]) -> impl Iterator<Item = &'a str> {
    std::iter::once(sender).chain(to.iter().map(|recipient| recipient.address.as_str()))
}

/// Stands in for the `sha256` of a message or of one of its batches. It can be read back, so needs no index.
pub(super) fn hash(id: Id, batch: Option<u64>) -> String {
    let noise = u128::from(id).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    format!("{noise:032x}{:016x}{id:016x}", batch.unwrap_or(0))
}

pub(super) fn parse_hash(text: &str) -> Option<(Id, Option<u64>)> {
    let number = |range| u64::from_str_radix(text.get(range)?, 16).ok();
    let (id, batch) = (number(48..64)?, Some(number(32..48)?).filter(|&batch| batch > 0));
    (hash(id, batch) == text).then_some((id, batch))
}
