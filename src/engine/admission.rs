//! Whether mail is taken: repeats, the queue limit, guests' shares, and budgets that have run out.

use super::Engine;
use super::record::{Ending, EntryId, Key, Mail, Outcome, Record};
use super::state::{Chore, refused_set, thread_tags};
use super::tables::{Budget, Person};

/// Past this many ended entries that the network has not been told of, a denial is not reported to it.
const MOST_UNSETTLED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    Live,
    /// It was already waiting on the network. A spent budget delays it, where it would suppress live mail.
    Backlog,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    Queued(EntryId),
    /// It was recorded, and gets no turn.
    Ended(EntryId, Outcome),
    Repeat(Prior),
    /// Nothing was recorded. The channel must leave it with the network.
    NoRoom(&'static str),
}

/// What became of the first arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prior {
    Open(EntryId),
    /// It has ended. On a network that delivers again: it was silent, or the network took a reply.
    Done,
    /// On a network that delivers again: it ended another way, and must not run again.
    Refused,
}

impl Engine {
    pub fn admit(&mut self, mut mail: Mail, arrival: Arrival) -> Admission {
        if let Some(prior) = mail.key.as_ref().and_then(|key| self.prior(key)) {
            return Admission::Repeat(prior);
        }
        if let Some(reason) = self.closed {
            return Admission::NoRoom(reason);
        }
        if mail.ending.is_none() {
            let (sender, author) =
                (Person::named(&mail.sender.id), mail.sender.author.as_deref().map(Person::named));
            let (owner, _) =
                self.state.owners.judge(&mail.channel, sender, mail.sender.alias.as_deref(), author);
            if let Some(reason) = self.lacks_room(sender, owner) {
                return Admission::NoRoom(reason);
            }
            if arrival == Arrival::Live {
                mail.ending = self.suppression(&mail, sender, owner);
            }
        }
        let outcome = mail.ending.as_ref().map(|ending| ending.outcome);
        if outcome == Some(Outcome::Denied) {
            mail.body = None;
        }
        let entry = self.record(Record::Received(Box::new(mail)));
        let Some(outcome) = outcome else { return Admission::Queued(entry) };
        if let Some((channel, ..)) = self.state.chore_of(entry)
            && self.state.lanes(channel, Chore::Settle).count() > MOST_UNSETTLED
        {
            self.record(Record::Settled { entry });
        }
        Admission::Ended(entry, outcome)
    }

    pub fn prior(&self, key: &Key) -> Option<Prior> {
        let done = || self.state.has(&key.set, key.id).then_some(Prior::Done);
        let refused = || self.state.has(&refused_set(&key.set), key.id).then_some(Prior::Refused);
        self.state.open_entry(key).map(Prior::Open).or_else(done).or_else(refused)
    }

    /// How many long tasks have not ended.
    pub fn long_tasks(&self) -> usize {
        self.state.open_detached
    }

    pub fn is_long_task(&self, entry: EntryId) -> bool {
        self.state.inbound.get(&entry).is_some_and(|mail| mail.detached)
    }

    pub(super) fn queue_is_full(&self) -> Option<&'static str> {
        self.closed
            .or((self.state.open() >= self.state.limits.queue).then_some("the queue is full (maxQueue)"))
    }

    fn lacks_room(&self, sender: Person, owner: bool) -> Option<&'static str> {
        let (limit, tenth) = (self.state.limits.queue, self.state.limits.queue / 10);
        if owner {
            self.queue_is_full()
        } else if self.state.open() >= limit - tenth {
            Some("the queue is full but for the owners' tenth (maxQueue)")
        } else {
            let held = self.state.open_senders.get(&sender).map_or(0, |held| *held as usize);
            (held >= tenth.max(1)).then_some("the sender holds a tenth of the queue (maxQueue)")
        }
    }

    fn suppression(&mut self, mail: &Mail, sender: Person, owner: bool) -> Option<Ending> {
        if self.state.meters.is_unused() {
            return None;
        }
        let mut budgets = self.state.loop_budgets(&mail.channel, thread_tags(mail), sender);
        budgets.extend(self.state.guest_budget(&mail.channel, sender).filter(|_| !owner));
        let spent = |budget: &Budget| self.state.meters.spent(budget.tag, self.now) >= budget.turns;
        let budget = budgets.into_iter().find(spent)?;
        let window = crate::text::span(std::time::Duration::from_millis(budget.window));
        let ending = Ending::new(
            Outcome::Suppressed,
            format!(
                "{} ({} turns in {window}) was used up by {} in {}",
                budget.setting, budget.turns, mail.sender.id, mail.conversation
            ),
        );
        if self.state.meters.should_warn(&budget, self.now) {
            self.warn(format!("mail is being suppressed: {}", ending.reason));
        }
        Some(ending)
    }
}
