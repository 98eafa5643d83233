//! `trace`: one message's records, told as a timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::entries::{Entries, Heading, blank_engine, state};
use super::output::{say, say_json, say_table};
use crate::config::Home;
use crate::engine::{Ending, EntryId, Record};
use crate::exit::{self, Exit};
use crate::redact::redact;
use crate::text::{one_line, span};

/// Show one message's timeline, from arrival to delivery, with its replies and retries
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost trace 41\n  clawpost trace fmsg:1072 --text")]
pub struct Args {
    /// An entry id from `queue`, or the network's id of a message; CHANNEL:ID means only the latter
    id: String,
    /// Also show what was written, while the ledger still has it
    #[arg(long)]
    text: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// An entry with all that follows from it.
#[derive(Default, Serialize)]
struct Story {
    entries: Vec<Entry>,
    events: Vec<Event>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    heading: Heading,
    /// `None` once it is no longer listed.
    state: Option<String>,
}

#[derive(Serialize)]
struct Event {
    at: u64,
    entry: EntryId,
    event: &'static str,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let stories = self.stories(home)?;
        if stories.is_empty() {
            let id = one_line(&self.id, 80);
            let why =
                format!("the ledger has no entry or message {id}; `clawpost queue --all` lists what it has");
            return Err(Exit::new(exit::FAILED, why));
        }
        if self.json {
            say_json(&stories);
            return Ok(());
        }
        for (place, story) in stories.iter().enumerate() {
            if place > 0 {
                say("");
            }
            story.show();
        }
        Ok(())
    }

    /// A number can name both an entry and a message, and then there are two.
    fn stories(&self, home: &Home) -> Result<Vec<Story>, Exit> {
        let id = self.id.trim();
        let (channel, message) = id.split_once(':').map_or((None, id), |(channel, id)| (Some(channel), id));
        let (mut parents, mut named, mut elsewhere) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
        let entries = Entries::scan(home, |line| {
            let record = Record::parse(line)?;
            if let Some(heading) = Heading::of(line, &record) {
                parents.extend(parent(&heading).map(|parent| (heading.entry, parent)));
                if channel.is_some_and(|channel| !channel.eq_ignore_ascii_case(&heading.channel)) {
                    elsewhere.insert(heading.entry);
                } else if id.parse() == Ok(heading.entry)
                    || heading.message_id.is_some_and(|it| it == message)
                {
                    named.push(heading.entry);
                }
            } else if let Record::Sent { entry, receipt, .. } = &record
                && receipt == message
                && !elsewhere.contains(entry)
            {
                named.push(*entry);
            }
            Ok(record)
        })?;
        let first = |entry| std::iter::successors(Some(entry), |entry| parents.get(entry).copied()).last();
        let wanted: BTreeSet<_> = named.into_iter().map(first).collect();
        let (mut stories, is_wanted) = (BTreeMap::<_, Story>::new(), |entry| wanted.contains(&first(entry)));
        // An entry's own records say where it stands, so no others are replayed.
        let mut engine = blank_engine(home);
        entries.read_back(is_wanted, |entry, line| {
            let (story, record) = (stories.entry(first(entry)).or_default(), engine.replay(line)?);
            let heading = Heading::of(line, &record);
            let text = self.text.then(|| text(&record)).flatten().map(|text| redact(&text).into_owned());
            let mut add =
                |(event, detail), text| story.events.push(Event { at: line.at, entry, event, detail, text });
            if let Some(event) = describe(&record) {
                add(event, text);
            }
            if let Record::Received(mail) = &record
                && let Some(ending) = &mail.ending
            {
                add(("ended", outcome(ending)), None);
            }
            story.entries.extend(heading.map(|heading| Entry { heading, state: None }));
            Ok(())
        })?;
        for entry in stories.values_mut().flat_map(|story| &mut story.entries) {
            entry.state = engine.standing(entry.heading.entry).map(state);
        }
        Ok(stories.into_values().collect())
    }
}

impl Story {
    fn show(&self) {
        for Entry { heading, state } in &self.entries {
            let Heading { entry, channel, peer, .. } = heading;
            let mut line = format!("entry {entry}: {channel}");
            line.extend(heading.message_id.iter().map(|id| format!(" {id}")));
            line += &format!(" {peer}");
            line.extend(heading.part_of.map(|whole| format!(", for entry {whole}")));
            line.extend(heading.retry_of.map(|earlier| format!(", a retry of entry {earlier}")));
            say(format_args!("{}: {}", one_line(&line, 400), state.as_deref().unwrap_or("ended")));
        }
        let start = self.events.first().map_or(0, |event| event.at);
        let mut table = vec![["TIME (UTC)", "AFTER", "ENTRY", "EVENT", "DETAIL"].map(String::from)];
        for Event { at, entry, event, detail, text } in &self.events {
            let time = Timestamp::from_millisecond(*at as i64).unwrap_or_default().strftime("%F %T");
            let after = format!("{:+.3} s", (*at as f64 - start as f64) / 1000.0);
            table.push([
                time.to_string(),
                after,
                entry.to_string(),
                event.to_string(),
                one_line(detail, 1200),
            ]);
            for line in text.iter().flat_map(|text| text.lines()) {
                let mut row = <[String; 5]>::default();
                row[4] = format!("| {}", one_line(line, usize::MAX));
                table.push(row);
            }
        }
        say_table(&table);
    }
}

/// Always an earlier entry, so that following parents ends.
fn parent(heading: &Heading) -> Option<EntryId> {
    heading.retry_of.or(heading.part_of).filter(|parent| *parent < heading.entry)
}

fn describe(record: &Record) -> Option<(&'static str, String)> {
    let files = match record.files().len() {
        0 => String::new(),
        count => format!(", with {count} file(s)"),
    };
    Some(match record {
        Record::Received(mail) => ("received", format!("in {}{files}", mail.conversation)),
        Record::Fetched { .. } => ("fetched", format!("the whole message{files}")),
        Record::Started { turn, guest, last, .. } => {
            let whose = if *guest { "a guest's" } else { "an owner's" };
            let last = if *last { ", the last that a budget allows" } else { "" };
            ("started", format!("{whose} turn {turn}{last}"))
        }
        Record::ToolRan { .. } => ("tool", "the turn ran a tool".into()),
        Record::Interrupted { reason, .. } => ("interrupted", reason.clone()),
        Record::Finished { .. } => ("finished", "the turn is over, and its replies are leaving".into()),
        Record::Queued(letter) => ("queued", format!("to {}{files}", letter.to)),
        Record::Progressed { .. } => ("sending", String::new()),
        Record::Sent { receipt, .. } => ("sent", format!("as message {receipt}")),
        Record::Delayed { reason, .. } => ("delayed", reason.clone()),
        Record::Ended { ending, .. } => ("ended", outcome(ending)),
        Record::Settled { .. } => ("settled", "the network has been told".into()),
        Record::Bounced { reason, .. } => ("bounced", reason.clone()),
        Record::Dismissed { .. } => ("dismissed", "by the operator".into()),
        Record::Asked(question) => {
            ("asked", format!("open for {}", span(Duration::from_millis(question.timeout))))
        }
        Record::Decided { decision, .. } => {
            let by = if decision.by.is_empty() { String::new() } else { format!(" by {}", decision.by) };
            let details = decision.selected.iter().chain([&decision.reason]).filter(|it| !it.is_empty());
            ("decided", details.fold(format!("{}{by}", decision.outcome), |all, it| format!("{all}; {it}")))
        }
        Record::Collected { .. } => ("collected", "the asker has the decision".into()),
        _ => return None,
    })
}

fn outcome(ending: &Ending) -> String {
    match ending.reason.as_str() {
        "" => ending.outcome.to_string(),
        reason => format!("{}: {reason}", ending.outcome),
    }
}

fn text(record: &Record) -> Option<String> {
    let text = match record {
        Record::Received(mail) => mail.body.as_ref()?.text.clone(),
        Record::Fetched { body, .. } => body.text.clone(),
        Record::Asked(question) => format!("{}\n{}", question.title, question.body).trim().to_owned(),
        Record::Queued(letter) => letter.parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join("\n"),
        _ => return None,
    };
    Some(text).filter(|text| !text.is_empty())
}
