//! Reads entries straight from the ledger file, so that a daemon may or may not be running.

use std::io;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Serialize;

use super::offline::require_ledger;
use crate::config::Home;
use crate::daemon::Settings;
use crate::engine::{Engine, EntryId, Record, Standing};
use crate::exit::{self, Exit};
use crate::ledger::{self, Line, OsDisk, Reader, Seq};
use crate::office::wall_time;

/// The way back to each entry's records.
pub struct Entries {
    reader: Reader,
    /// Each record that is about an entry, in order.
    records: Vec<(Seq, EntryId)>,
}

impl Entries {
    /// Reads the ledger once. `parse` gets each line, mail without its body.
    pub fn scan(home: &Home, mut parse: impl FnMut(&Line) -> Result<Record, String>) -> Result<Self, Exit> {
        require_ledger(home)?;
        let mut records = Vec::new();
        let reader = ledger::scan_to_read(&OsDisk::read_only(home.dir()), |line| {
            records.extend(without_body(line, &mut parse)?.entry(line.seq).map(|entry| (line.seq, entry)));
            Ok(())
        })?;
        Ok(Self { reader, records })
    }

    /// Reads the lines of the `wanted` entries again, whole and in order.
    pub fn read_back(
        &self,
        wanted: impl Fn(EntryId) -> bool,
        mut visit: impl FnMut(EntryId, &Line) -> Result<(), String>,
    ) -> Result<(), Exit> {
        let read = |&(seq, entry): &(Seq, EntryId)| {
            self.reader.read(seq, |line| visit(entry, line).map_err(io::Error::other))
        };
        let mut records = self.records.iter().filter(|(_, entry)| wanted(*entry));
        records.try_for_each(read).map_err(Exit::cannot(exit::DISK, "read the ledger"))
    }
}

/// An engine to replay lines into. A config that cannot be read must not hide the queue.
pub fn blank_engine(home: &Home) -> Engine {
    Engine::new(Settings::load_limits(home).unwrap_or_default(), wall_time())
}

/// Most of a long ledger is the bodies of mail. A body is its record's last member, and JSON text cannot hold its
/// opening unescaped, so it can be cut off unread.
pub fn without_body<T>(line: &Line, read: impl FnOnce(&Line) -> T) -> T {
    let Some(record) = cut_body(line.record) else { return read(line) };
    let mut line = line.clone();
    line.record = &record;
    read(&line)
}

/// Where an entry stands, in one word.
pub fn state(standing: Standing) -> String {
    match standing {
        Standing::Fetching => "fetching".into(),
        Standing::Waiting => "waiting".into(),
        Standing::Running => "running".into(),
        Standing::Replying => "replying".into(),
        Standing::Sending { .. } => "sending".into(),
        Standing::Asking => "asking".into(),
        Standing::Ended { outcome, .. } => outcome.to_string(),
    }
}

/// What an entry's first record says of it, without anything that people wrote.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    pub entry: EntryId,
    pub at: u64,
    pub channel: String,
    #[serde(flatten)]
    pub peer: Peer,
    /// The network's id of the mail or of a letter's last part, or an approval's own id.
    pub message_id: Option<String>,
    /// The mail that a letter answers, or the approval that it asks for.
    pub part_of: Option<EntryId>,
    pub retry_of: Option<EntryId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Peer {
    From(String),
    To(String),
    /// The entry is an approval.
    Asking(String),
}

impl Heading {
    pub fn of(line: &Line, record: &Record) -> Option<Self> {
        let (channel, peer, message_id, part_of, retry_of) = match record {
            Record::Received(mail) => {
                let peer = Peer::From(mail.sender.id.clone());
                (&mail.channel, peer, Some(mail.reference.clone()), None, mail.retry_of)
            }
            Record::Queued(letter) => {
                let answers = letter.answers.map(|answers| answers.entry).or(letter.asks);
                (&letter.channel, Peer::To(letter.to.clone()), None, answers, letter.retry_of)
            }
            Record::Asked(question) => {
                (&question.channel, Peer::Asking(question.to.clone()), Some(question.id.clone()), None, None)
            }
            _ => return None,
        };
        Some(Self {
            entry: line.seq,
            at: line.at,
            channel: channel.clone(),
            peer,
            message_id,
            part_of,
            retry_of,
        })
    }
}

impl std::fmt::Display for Peer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::From(sender) => write!(out, "from {sender}"),
            Self::To(recipient) => write!(out, "to {recipient}"),
            Self::Asking(owner) => write!(out, "asking {owner}"),
        }
    }
}

fn cut_body(record: &[u8]) -> Option<Vec<u8>> {
    static BODY: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#","body":{"#));
    let body = record.starts_with(br#"{"received":"#).then(|| BODY.find(record))??;
    Some([&record[..body], b"}}"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mail_loses_its_body_and_nothing_else() {
        let stored = serde_json::json!({"received": {
            "channel": "c", "reference": r#","body":{"#, "key": {"set": "s", "id": 1}, "conversation": "c,",
            "sender": {"id": "body"}, "thread": {"branch": "b", "root": "r"}, "incomplete": true, "detached": true,
            "redelivered": true, "retryOf": 1, "ending": {"outcome": "failed"}, "body": {"detail": {"a": 1, "body": {}}},
        }});
        let record: Record = serde_json::from_str(&stored.to_string()).unwrap();
        let whole = serde_json::to_vec(&record).unwrap();
        assert_eq!(cut_body(&whole).unwrap(), serde_json::to_vec(&record.without_bodies()).unwrap());
    }
}
