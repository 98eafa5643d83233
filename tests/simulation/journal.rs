//! Every record that has survived, as if nothing were ever compacted, and what they say of each entry.

use std::collections::{BTreeMap, BTreeSet};

use clawpost::engine::{EntryId, Letter, Mail, Outcome, Record};
use clawpost::ledger::Seq;

use crate::timeline::Timeline;

#[derive(Default)]
pub struct Journal(Vec<(Seq, Record)>);

#[derive(Default)]
pub struct Story<'a> {
    pub mail: BTreeMap<EntryId, &'a Mail>,
    /// With the turn that wrote it, if one did.
    pub letters: BTreeMap<EntryId, (&'a Letter, Option<&'a str>)>,
    /// In the order in which they started.
    pub turns: Vec<(EntryId, &'a str)>,
    pub endings: BTreeMap<EntryId, Vec<Outcome>>,
    pub approvals: BTreeMap<&'a str, EntryId>,
    pub collectors: BTreeMap<EntryId, Vec<u64>>,
    /// The names of id sets and note tables.
    pub tables: BTreeSet<&'a str>,
}

impl Journal {
    pub fn add(&mut self, time: &Timeline, records: &[(Seq, Record)]) {
        for (seq, record) in records {
            time.note(format_args!("record {seq}: {}", Summary(record)));
            self.0.push((*seq, record.clone()));
        }
    }

    /// A crash took the rest.
    pub fn keep_through(&mut self, last: Seq) {
        self.0.retain(|(seq, _)| *seq <= last);
    }

    pub fn entries(&self) -> Vec<EntryId> {
        self.0.iter().filter(|(seq, record)| record.entry(*seq) == Some(*seq)).map(|(seq, _)| *seq).collect()
    }

    pub fn story(&self) -> Story<'_> {
        let mut story = Story::default();
        for (seq, record) in &self.0 {
            let mut end = |entry, outcome| story.endings.entry(entry).or_default().push(outcome);
            match record {
                Record::Received(mail) => {
                    mail.ending.iter().for_each(|ending| end(*seq, ending.outcome));
                    story.tables.extend(mail.key.as_ref().map(|key| key.set.as_str()));
                    story.mail.insert(*seq, mail);
                }
                Record::Queued(letter) => {
                    let answers = letter.answers.map(|answers| answers.entry);
                    let turn = story.turns.iter().rfind(|(mail, _)| Some(*mail) == answers);
                    story.letters.insert(*seq, (letter, turn.map(|(_, turn)| *turn)));
                }
                Record::Started { entry, turn, .. } => story.turns.push((*entry, turn)),
                Record::Ended { entry, ending } => end(*entry, ending.outcome),
                Record::Asked(question) => _ = story.approvals.insert(&question.id, *seq),
                Record::Decided { entry, decision } => end(*entry, decision.outcome),
                Record::Collected { entry, by } => story.collectors.entry(*entry).or_default().push(*by),
                Record::Noted { table, .. } | Record::Marked { set: table, .. } => {
                    _ = story.tables.insert(table)
                }
                _ => {}
            }
        }
        story
    }
}

impl Story<'_> {
    pub fn ending(&self, entry: EntryId) -> Option<Outcome> {
        self.endings.get(&entry).map(|outcomes| outcomes[0])
    }

    /// The entries of one message: its arrival, and any later attempts.
    pub fn entries_of(&self, channel: &str, reference: &str) -> Vec<EntryId> {
        let is_it = |mail: &Mail| mail.channel == channel && mail.reference == reference;
        self.mail.iter().filter(|(_, mail)| is_it(mail)).map(|(entry, _)| *entry).collect()
    }
}

/// Every paragraph that the agent or a caller writes has a number of its own, as `[[17]]`.
pub fn marks(text: &str) -> impl Iterator<Item = u64> {
    text.split("[[").skip(1).filter_map(|rest| rest.split_once("]]")?.0.parse().ok())
}

pub fn marks_of(letter: &Letter) -> impl Iterator<Item = u64> {
    letter.parts.iter().flat_map(|part| marks(&part.text))
}

/// Leaves out bodies, and a letter's route, which can hold a random key.
struct Summary<'a>(&'a Record);

impl std::fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let is_opening = matches!(self.0, Record::Received(_) | Record::Queued(_));
        let record = self.0.clone();
        let shown = if is_opening { record.without_bodies() } else { Some(record) };
        write!(out, "{}", serde_json::json!(shown))?;
        match self.0 {
            Record::Queued(letter) => write!(out, " {:?}", marks_of(letter).collect::<Vec<_>>()),
            _ => Ok(()),
        }
    }
}
