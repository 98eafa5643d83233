//! Asking the owner, waiting for the decision, and answering.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::notices::NewNotice;
use super::{Services, Source};
use crate::engine::{
    Accepted, Answer, ApprovalState, Choice, DAY, Decision, Engine, EntryId, Outcome, Question, Record, tag,
};
use crate::failure::Failure;
use crate::ledger::{Millis, Seq};
use crate::office::{Asking, Notice, wall_time};
use crate::redact::redact;
use crate::text::{Unit, one_line, random_id};

const MOST_TEXT: usize = 64 << 10;
const LONGEST_TIMEOUT: Millis = i32::MAX as Millis;
const MOST_OPTIONS: usize = 20;
const LABEL_UNITS: usize = 200;
const DETAIL_UNITS: usize = 20_000;
const ALL_DETAIL_UNITS: usize = 100_000;
const LONGEST_REASON: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terms {
    pub timeout_ms: Option<Millis>,
    pub options: Vec<Choice>,
    pub multiple: bool,
}

/// A question that is on the disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Asked {
    pub entry: EntryId,
    pub id: String,
    pub expires_at: Millis,
    pub link: Option<String>,
    pub repeat: bool,
    /// False if the config gives the owner no way to answer it.
    pub answerable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Pending,
    /// Pending, and its letter has ended without reaching the owner.
    Undelivered,
    Decided,
}

impl From<ApprovalState> for Progress {
    fn from(state: ApprovalState) -> Self {
        match (state.decided, state.undelivered) {
            (Some(_), _) => Self::Decided,
            (None, true) => Self::Undelivered,
            (None, false) => Self::Pending,
        }
    }
}

/// The owner's answer. Its `Debug` leaves out the secret.
#[derive(Serialize, Deserialize)]
pub struct SignedAnswer {
    pub id: String,
    pub secret: String,
    pub approved: bool,
    pub selected: Vec<String>,
    pub reason: String,
}

impl std::fmt::Debug for SignedAnswer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "an answer to {}", self.id)
    }
}

impl Services {
    /// `scope` keeps apart the keys of different callers.
    pub fn ask(&self, scope: &str, new: NewNotice, terms: Terms) -> Result<Asked, Failure> {
        let (notice, options) = (new.checked(MOST_TEXT)?, terms.checked_options()?);
        if notice.title.trim().is_empty() {
            return Err(Failure::invalid("a request needs a title"));
        }
        let timeout = terms.timeout_ms.unwrap_or(DAY);
        if !(1..=LONGEST_TIMEOUT).contains(&timeout) {
            return Err(Failure::invalid(format!(
                "the timeout must be from 1 to {LONGEST_TIMEOUT} ms (24 days)"
            )));
        }
        let (way, settings) = (self.way(new.route.as_deref())?, self.settings());
        let by_reply = way.channel.takes_answers() && !settings.approvers.is_empty();
        // The letter keeps an id from being taken for an entry's number.
        let (id, expires_at) = (format!("q{}", random_id(9)), wall_time() + timeout);
        let (multiple, link) = (terms.multiple, settings.link.clone());
        let asking =
            Asking { id: id.clone(), expires_at, options: options.clone(), multiple, link, by_reply };
        let mut notice = Notice { asking: Some(asking), ..notice };
        let letter = way.letter(new.to.as_deref(), &notice)?;
        let content = json!([new, options, multiple]).to_string();
        let question = Question {
            id,
            channel: letter.channel.clone(),
            to: letter.to.clone(),
            key: (new.key.is_some() || new.run.is_some()).then(|| tag(&[scope, &content])),
            timeout,
            expires_at,
            title: notice.title.clone(),
            body: notice.body.clone(),
            options,
            multiple,
            agent: notice.agent.clone(),
            run: notice.run.clone(),
        };
        let accepted = self.office.call(move |engine| engine.ask(question, letter))??;
        let entry = accepted.entry().unwrap_or_default();
        let Question { id, expires_at, .. } = self.question(entry)?;
        if let Some(asking) = &mut notice.asking {
            asking.id.clone_from(&id);
        }
        let (repeat, answerable) =
            (accepted != Accepted::New(entry), by_reply || settings.secret_hash.is_some());
        Ok(Asked { entry, id, expires_at, link: notice.link(None), repeat, answerable })
    }

    /// Waits up to `time` for news. A decision stays unspent, since whoever asked may have gone by then.
    pub fn watch(&self, id: &str, known: Progress, time: Duration) -> Result<Progress, Failure> {
        let (wanted, now) = (id.to_owned(), Progress::from(self.approval(id)?));
        if now != known {
            return Ok(now);
        }
        let news = move |engine: &Engine| {
            engine.approval(&wanted).ok().map(Progress::from).filter(|now| *now != known)
        };
        Ok(self.office.wait(time, news).unwrap_or(known))
    }

    /// Spends the decision. Whoever shows the same `ticket` gets it again, and nobody else does.
    pub fn collect(&self, id: &str, ticket: &str) -> Result<Decision, Failure> {
        let (id, collector) = (id.to_owned(), tag(&["ticket", ticket]));
        self.decision(self.office.call(move |engine| engine.collect(&id, collector))??)
    }

    pub fn answer_signed(&self, signed: SignedAnswer) -> Result<Decision, Failure> {
        let SignedAnswer { id, secret, approved, selected, reason } = signed;
        self.doorkeeper.admit(self.settings().secret_hash.as_ref(), Source::ControlSocket, &secret)?;
        self.answer(&id, Answer { approved, selected, reason, by: "the owner, on the command line".into() })
    }

    /// A request by its id or its entry's number, and how it has ended.
    pub fn show(&self, name: &str) -> Result<(Question, Option<Decision>), Failure> {
        let name = name.trim().to_lowercase();
        let entry = name.parse().ok();
        let id = self.office.peek(move |engine| engine.approval_id(entry?).map(str::to_owned))?;
        let ApprovalState { entry, decided, .. } = self.approval(&id.unwrap_or(name))?;
        Ok((self.question(entry)?, decided.map(|(_, seq)| self.decision(seq)).transpose()?))
    }

    /// Only for a caller that has seen the owner's secret.
    pub(super) fn answer(&self, id: &str, answer: Answer) -> Result<Decision, Failure> {
        if answer.reason.chars().count() > LONGEST_REASON {
            return Err(Failure::invalid(format!(
                "the reason is past the limit of {LONGEST_REASON} characters"
            )));
        }
        let id = id.to_owned();
        self.office.call(move |engine| engine.answer(&id, answer))?
    }

    pub(super) fn question(&self, entry: EntryId) -> Result<Question, Failure> {
        match self.office.read(entry)? {
            Record::Asked(question) => Ok(*question),
            _ => Err(Failure::refused(format!("entry {entry} is not a request"))),
        }
    }

    fn approval(&self, id: &str) -> Result<ApprovalState, Failure> {
        let id = id.to_owned();
        self.office.call(move |engine| engine.approval(&id))?
    }

    fn decision(&self, seq: Seq) -> Result<Decision, Failure> {
        match self.office.read(seq)? {
            Record::Decided { decision, .. } => Ok(decision),
            _ => Err(Failure::refused(format!("record {seq} is not a decision"))),
        }
    }
}

impl Decision {
    /// What `ask --json` prints, and the HTTP server answers.
    pub fn to_json(&self, id: &str) -> Value {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        json!({
            "id": id, "status": self.status(), "approved": self.outcome == Outcome::Approved,
            "selected": self.selected, "approver": given(&self.by), "reason": given(&self.reason),
        })
    }
}

impl Terms {
    fn checked_options(&self) -> Result<Vec<Choice>, Failure> {
        let units = |text: &str| Unit::Utf16.count(text);
        if self.options.len() > MOST_OPTIONS || (self.multiple && self.options.is_empty()) {
            return Err(Failure::invalid(format!("a choice needs from 1 to {MOST_OPTIONS} options")));
        }
        if self.options.iter().map(|option| units(&option.detail)).sum::<usize>() > ALL_DETAIL_UNITS {
            return Err(Failure::invalid(format!(
                "the details are past the limit of {ALL_DETAIL_UNITS} characters"
            )));
        }
        let check = |(place, Choice { id, label, detail }): (usize, &Choice)| {
            let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
            let fault = if !is_option_id(id) {
                "its id must be up to 128 letters, digits and _.:/@+-, and start with a letter, digit or @"
                    .into()
            } else if self.options[..place].iter().any(|earlier| earlier.id == *id) {
                "it is given twice".into()
            } else if label.trim().is_empty() || units(label) > LABEL_UNITS || label.contains(breaks_line) {
                format!("its label must be one line of 1 to {LABEL_UNITS} characters")
            } else if units(detail) > DETAIL_UNITS {
                format!("its detail is past the limit of {DETAIL_UNITS} characters")
            } else {
                return Ok(Choice {
                    id: id.clone(),
                    label: redact(label).into(),
                    detail: redact(detail).into(),
                });
            };
            Err(Failure::invalid(format!("option {}: {fault}", one_line(&redact(id), 40))))
        };
        self.options.iter().enumerate().map(check).collect()
    }
}

fn is_option_id(id: &str) -> bool {
    id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@')
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/@+-".contains(c))
        && redact(id) == id
}
