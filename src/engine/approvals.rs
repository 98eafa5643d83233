//! Questions to the owner. The first answer wins, silence is a denial, and a decision is handed out once.

use std::fmt;

use super::Engine;
use super::limits::DAY;
use super::outbox::Accepted;
use super::record::{Decision, Ending, EntryId, Letter, Outcome, Question, Record, tidy_reason};
use super::tables::{Approval, Timer};
use crate::failure::Failure;
use crate::ledger::{Millis, Seq};
use crate::text::one_line;

pub const MOST_PENDING: usize = 500;
/// How long a decision waits to be collected.
const KEEP_DECISIONS: Millis = DAY;

/// What someone who may answer says.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub approved: bool,
    pub selected: Vec<String>,
    pub reason: String,
    pub by: String,
}

/// Where an approval stands.
#[derive(Clone, Debug, PartialEq)]
pub struct ApprovalState {
    pub entry: EntryId,
    /// How it ended, and the record that says so.
    pub decided: Option<(Outcome, Seq)>,
    /// Its letter ended without reaching the owner, as far as is known.
    pub undelivered: bool,
}

impl Decision {
    /// The word for whoever asked.
    pub fn status(&self) -> &'static str {
        match self.outcome {
            Outcome::Approved => "approved",
            Outcome::Expired => "expired",
            _ => "denied",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.status())?;
        let details =
            [(" (", &self.selected.join(", "), ")"), (" by ", &self.by, ""), (": ", &self.reason, "")];
        let mut given = details.into_iter().filter(|(_, text, _)| !text.is_empty());
        given.try_for_each(|(before, text, after)| write!(out, "{before}{text}{after}"))
    }
}

impl Engine {
    /// Stores the question and queues the letter that asks it. While a question with the same key is
    /// pending, or its decision uncollected, this is a repeat of that one.
    pub fn ask(&mut self, question: Question, letter: Letter) -> Result<Accepted, Failure> {
        if let Some(entry) = question.key.and_then(|key| self.state.approvals.unspent(key)) {
            return Ok(Accepted::Repeat(Some(entry)));
        }
        if let Some(reason) = self.queue_is_full() {
            return Err(Failure::transient(reason));
        }
        if self.state.approvals.pending().len() >= MOST_PENDING {
            return Err(Failure::transient(format!("{MOST_PENDING} requests already wait for an answer")));
        }
        let expires = self.now + question.timeout;
        let entry = self.record(Record::Asked(Box::new(question)));
        self.record(Record::Queued(Box::new(Letter { asks: Some(entry), key: None, ..letter })));
        self.timers.set(Timer::Expiry(entry), expires);
        Ok(Accepted::New(entry))
    }

    /// The caller has made sure that it is the owner who answers.
    pub fn answer(&mut self, id: &str, answer: Answer) -> Result<Decision, Failure> {
        let (entry, approval) = self.known_approval(id)?;
        if let Some((outcome, _)) = approval.decided {
            let past = if outcome == Outcome::Rejected { "denied".into() } else { outcome.to_string() };
            return Err(Failure::refused(format!("request {id} is already {past}, and that stands")));
        }
        let selected = fit_selection(approval, &answer)?;
        let outcome = if answer.approved { Outcome::Approved } else { Outcome::Rejected };
        let decision = Decision { outcome, by: answer.by, reason: tidy_reason(&answer.reason), selected };
        self.decide(entry, decision.clone());
        Ok(decision)
    }

    /// Spends a decision, and gives its record. Only the same `collector` can have it again.
    pub fn collect(&mut self, id: &str, collector: u64) -> Result<Seq, Failure> {
        let (entry, approval) = self.known_approval(id)?;
        let (_, seq) = approval.decided.ok_or_else(|| Failure::transient("it is not decided yet"))?;
        match approval.collector {
            None => _ = self.record(Record::Collected { entry, by: collector }),
            Some(by) if by == collector => {}
            Some(_) => {
                return Err(Failure::refused(format!(
                    "the decision on request {id} was already collected, so it is spent; ask again"
                )));
            }
        }
        Ok(seq)
    }

    pub fn approval(&self, id: &str) -> Result<ApprovalState, Failure> {
        let (entry, approval) = self.known_approval(id)?;
        let undelivered = approval.letter_outcome.is_some_and(|outcome| !outcome.has_left());
        Ok(ApprovalState { entry, decided: approval.decided, undelivered })
    }

    pub fn approval_id(&self, entry: EntryId) -> Option<&str> {
        Some(&self.state.approvals.get(entry)?.id)
    }

    /// Oldest first.
    pub fn pending_approvals(&self) -> impl ExactSizeIterator<Item = EntryId> {
        self.state.approvals.pending()
    }

    /// Ends a pending approval with no answer.
    pub(super) fn close_approval(&mut self, entry: EntryId, outcome: Outcome, reason: &str) {
        self.decide(entry, Decision { outcome, by: String::new(), reason: reason.into(), selected: vec![] });
    }

    pub(super) fn expire_approval(&mut self, entry: EntryId) {
        let Some(approval) = self.state.approvals.get(entry) else { return };
        let reason = match approval.letter_outcome.is_some_and(Outcome::has_left) {
            true => "no answer came in time",
            false => "no answer came in time, and the request is not known to have reached the owner",
        };
        self.close_approval(entry, Outcome::Expired, reason);
    }

    /// Whether the letter asks a question that is no longer open, and has now ended.
    pub(super) fn withdraw_if_moot(&mut self, letter: EntryId) -> bool {
        let approvals = &self.state.approvals;
        let moot = approvals.asked_by(letter).is_some_and(|entry| !approvals.is_pending(entry));
        if moot && !self.chores.is_busy(letter) {
            self.end(letter, Ending::new(Outcome::Dropped, "the request that it carries has ended"));
            return true;
        }
        false
    }

    pub(super) fn resume_approvals(&mut self) {
        let entries: Vec<_> = self.state.approvals.iter().map(|(entry, _)| entry).collect();
        for entry in entries {
            let Some(approval) = self.state.approvals.get(entry) else { continue };
            let (pending, unspent) = (approval.decided.is_none(), approval.collector.is_none());
            // Either way nobody may act on it, and its key is free for a new request.
            let void = match approval.letter {
                _ if entry < self.state.doubtful_before => {
                    (Outcome::Uncertain, "the ledger was repaired, and its answer may be missing")
                }
                None if pending => (Outcome::Dropped, "a crash cut it short before it was acknowledged"),
                _ => {
                    if pending {
                        self.timers.set(Timer::Expiry(entry), approval.expires);
                    }
                    continue;
                }
            };
            if unspent {
                self.record(Record::Collected { entry, by: 0 });
            }
            if pending {
                self.close_approval(entry, void.0, void.1);
            }
        }
    }

    pub(super) fn forget_old_decisions(&mut self) {
        self.state.approvals.forget_before(self.now.saturating_sub(KEEP_DECISIONS));
    }

    fn known_approval(&self, id: &str) -> Result<(EntryId, &Approval), Failure> {
        self.state.approvals.find(id).ok_or_else(|| {
            Failure::refused(format!("there is no request {}, or it ended long ago", one_line(id, 40)))
        })
    }

    fn decide(&mut self, entry: EntryId, decision: Decision) {
        self.timers.clear(Timer::Expiry(entry));
        self.record(Record::Decided { entry, decision });
        if let Some(letter) = self.state.approvals.get(entry).and_then(|approval| approval.letter) {
            self.withdraw_if_moot(letter);
        }
    }
}

/// The chosen options, in the order in which they were offered.
fn fit_selection(approval: &Approval, answer: &Answer) -> Result<Vec<String>, Failure> {
    let (offered, chosen) = (&approval.options, &answer.selected);
    if !answer.approved || offered.is_empty() {
        return match (chosen.is_empty(), answer.approved) {
            (true, _) => Ok(Vec::new()),
            (false, true) => {
                Err(Failure::invalid("this request has no options, so a plain approve is needed"))
            }
            (false, false) => Err(Failure::invalid("a denial chooses no option")),
        };
    }
    // Phones capitalise, so letter case counts only where it tells two options apart.
    let place = |id: &String| {
        let mut alike = (0..offered.len()).filter(|place| offered[*place].eq_ignore_ascii_case(id));
        offered
            .iter()
            .position(|offer| offer == id)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
    };
    let mut places: Vec<_> = chosen.iter().map(place).collect::<Option<_>>().unwrap_or_default();
    places.sort_unstable();
    places.dedup();
    if places.is_empty() || (places.len() > 1 && !approval.multiple) {
        let count = if approval.multiple { "one or more" } else { "exactly one" };
        return Err(Failure::invalid(format!("choose {count} of: {}", offered.join(", "))));
    }
    Ok(places.into_iter().map(|place| offered[place].clone()).collect())
}
