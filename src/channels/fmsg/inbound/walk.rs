//! Finding a message's thread by asking the host for one ancestor after another. A walk can be put
//! down after any step, and taken up again.

use super::intake::Intake;
use crate::channels::fmsg::wire::{Id, Message};
use crate::channels::fmsg::{Fmsg, address};
use crate::failure::Failure;

/// A thread deeper than this is cut there, as if that were its root.
const DEEPEST_THREAD: usize = 5000;
/// After this many failures, a thread that the host cannot show is taken to start where it stops.
const TRIES: u8 = 5;

pub struct Walk {
    /// The message and its ancestors, nearest first.
    line: Vec<Id>,
    /// The parent of the last of them, and the author of that last one.
    next: Option<(Id, String)>,
    failures: u8,
}

pub enum Step {
    /// An ancestor that the host showed.
    Passed(Box<Message>),
    /// The message's line of replies, oldest first and with itself last.
    Arrived(Vec<Id>),
    /// The host failed, so this step is for a later round.
    Failed,
}

impl Walk {
    pub fn up_from(message: &Message) -> Self {
        Self { line: vec![message.id], next: parent_of(message), failures: 0 }
    }

    /// Costs one request at most.
    pub fn step(&mut self, channel: &Fmsg, intake: &Intake) -> Result<Step, Failure> {
        let Some((id, author)) = self.next.clone() else { return Ok(self.arrive(None)) };
        let (account, child) = (intake.account.clone(), author.clone());
        let (is_placed, is_theirs) = channel
            .context
            .office
            .peek(move |engine| (account.place(engine, id).is_some(), account.is_with(engine, id, &child)))?;
        if is_theirs || self.line.len() >= DEEPEST_THREAD {
            return Ok(self.arrive(Some(id)));
        }
        let parent = match channel.api.message(id).map_err(Failure::from) {
            Ok(parent) => parent,
            Err(failure) if failure.unsent => return Err(failure),
            Err(failure) if failure.is_final() || self.failures >= TRIES => return Ok(self.arrive(Some(id))),
            Err(_) => {
                self.failures += 1;
                return Ok(Step::Failed);
            }
        };
        // An older host lets anyone name any message as the parent. That gives them no part in its thread.
        if !parent.participants(&parent.add_to).any(|other| address::same(other, &author)) {
            return Ok(self.arrive(None));
        }
        self.line.push(id);
        self.next = parent_of(&parent).filter(|_| !is_placed);
        Ok(Step::Passed(Box::new(parent)))
    }

    fn arrive(&self, top: Option<Id>) -> Step {
        Step::Arrived(top.into_iter().chain(self.line.iter().rev().copied()).collect())
    }
}

fn parent_of(message: &Message) -> Option<(Id, String)> {
    message.pid.map(|pid| (pid, message.from.clone()))
}
