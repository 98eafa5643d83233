//! Answering an approval by mail: an approver's reply to the request, which no model sees.

use super::admission::{Admission, Arrival};
use super::approvals::Answer;
use super::record::{Ending, Letter, Mail, Outcome, SendKey};
use super::{Engine, tag};
use crate::failure::Failure;

impl Answer {
    /// `approve` with any option ids, or `deny` with any reason. Quoted lines are passed over.
    /// All that follows `approve` counts as ids, so "approve if the tests pass" approves nothing.
    pub fn of_reply(text: &str) -> Option<Self> {
        let own =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('>'));
        let mut words = own.flat_map(str::split_whitespace);
        let verb = words.next()?.trim_matches(|c| PUNCTUATION.contains(c)).to_lowercase();
        match verb.as_str() {
            "approve" | "approved" => {
                let ids = words.flat_map(|word| word.split(',')).filter(|id| !id.is_empty());
                Some(Self { approved: true, selected: ids.map(str::to_owned).collect(), ..Self::default() })
            }
            "deny" | "denied" => {
                Some(Self { reason: words.collect::<Vec<_>>().join(" "), ..Self::default() })
            }
            _ => None,
        }
    }
}

const PUNCTUATION: &str = ".,:!\"'“”‘’*`";

impl Engine {
    /// Whether an approver both wrote the mail and sent it to us.
    pub fn is_from_approver(&self, mail: &Mail) -> bool {
        let name = format!("{}:{}", mail.channel, mail.sender.id.to_lowercase());
        mail.sender.author.is_none() && self.state.limits.approvers.contains(&name)
    }

    /// Takes an approver's mail as the answer to request `id`, and tells the approver what came of it.
    /// The mail is recorded last, so that a crash in between brings it here again.
    pub fn take_answer(
        &mut self,
        mail: Mail,
        id: &str,
        answer: Result<Answer, Failure>,
        reply: impl FnOnce(&str) -> Letter,
    ) -> Admission {
        if let Some(reason) = self.closed {
            return Admission::NoRoom(reason);
        }
        let by = format!("{}, on {}", mail.sender.id, mail.channel);
        let result = match answer.and_then(|answer| self.answer(id, Answer { by, ..answer })) {
            Ok(decision) if decision.selected.is_empty() => format!("Request {id} is {}.", decision.status()),
            Ok(decision) => format!("Request {id} is approved: {}.", decision.selected.join(", ")),
            Err(refusal) => format!("Your answer to {id} is refused: {refusal}."),
        };
        let name = tag(&["answer", id, &mail.channel, &mail.reference]);
        let key = SendKey { name, content: name };
        if matches!(self.repeat_of(key), Ok(None)) {
            self.queue(Letter { key: Some(key), ..reply(&result) });
        }
        self.admit(Mail { ending: Some(Ending::new(Outcome::Answered, result)), ..mail }, Arrival::Backlog)
    }
}
