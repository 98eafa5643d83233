//! Reads entries straight from the ledger file, so that a daemon may or may not be running.

use serde::Serialize;

use super::offline::require_ledger;
use crate::config::Home;
use crate::daemon::Settings;
use crate::engine::{Engine, EntryId, Record, Standing};
use crate::exit::Exit;
use crate::ledger::{self, Line, OsDisk};
use crate::office::wall_time;

/// The state that the ledger adds up to. `visit` sees each record on the way.
pub fn replay(home: &Home, mut visit: impl FnMut(&Line, Record)) -> Result<Engine, Exit> {
    // A config that cannot be read must not hide the queue.
    let mut engine = Engine::new(Settings::load_limits(home).unwrap_or_default(), wall_time());
    scan(home, |line| engine.replay(line).map(|record| visit(line, record)))?;
    Ok(engine)
}

/// Gives `visit` each record that is about an entry.
pub fn each_record(home: &Home, mut visit: impl FnMut(EntryId, &Line, Record)) -> Result<(), Exit> {
    scan(home, |line| {
        let record = Record::parse(line)?;
        if let Some(entry) = record.entry(line.seq) {
            visit(entry, line, record);
        }
        Ok(())
    })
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

fn scan(home: &Home, visit: impl FnMut(&Line) -> Result<(), String>) -> Result<(), Exit> {
    require_ledger(home)?;
    ledger::scan(&OsDisk::read_only(home.dir()), visit)?;
    Ok(())
}
