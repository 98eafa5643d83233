//! Mail that catch-up has found and not yet stored. It is taken oldest first. What has to wait is only
//! remembered by id: it is still in the inbox, and a restart finds it again.

use std::collections::{BTreeMap, VecDeque};

use super::first_run::Survey;
use super::intake::{Intake, Taken};
use super::walk::{Step, Walk};
use crate::channels::fmsg::Fmsg;
use crate::channels::fmsg::api::PAGE;
use crate::channels::fmsg::wire::{Id, Message};
use crate::engine::{Arrival, Engine};
use crate::failure::Failure;
use crate::office::Signal;

/// Past this many bytes, a message is asked for again when its turn comes.
const MOST_KEPT_WHOLE: usize = 4 << 20;
const MOST_IN_A_BATCH: usize = 512 << 10;
/// How many ancestors are looked up for one sender before the others have had a round.
const STEPS_AT_A_TIME: usize = 50;

#[derive(Default)]
pub struct Backlog {
    /// By sender, since the queue refuses by sender. Ids rise with time, and a parent's is below its child's
    /// unless that was a draft and was rewritten.
    waiting: BTreeMap<String, BTreeMap<Id, Waiting>>,
    kept_whole: usize,
    /// The steps that each sender's walks took in the latest [`take`](Self::take).
    steps: BTreeMap<String, usize>,
}

struct Waiting {
    message: Option<Box<Message>>,
    /// An inbox list showed it. A frame's message may never be listed.
    listed: bool,
    arrival: Arrival,
    walk: Option<Box<Walk>>,
}

impl Backlog {
    /// False if it was already here, and listed if it is now.
    pub fn add(&mut self, intake: &Intake, message: Message, listed: bool) -> bool {
        self.insert(intake, message, listed, if listed { Arrival::Backlog } else { Arrival::Live })
    }

    fn insert(&mut self, intake: &Intake, message: Message, listed: bool, arrival: Arrival) -> bool {
        let of_sender = self.waiting.entry(intake.sender(&message)).or_default();
        if let Some(known) = of_sender.get_mut(&message.id) {
            return listed && !std::mem::replace(&mut known.listed, true);
        }
        let id = message.id;
        let message = (self.kept_whole < MOST_KEPT_WHOLE).then(|| Box::new(message));
        self.kept_whole += message.as_deref().map_or(0, Message::weight);
        of_sender.insert(id, Waiting { message, listed, arrival, walk: None });
        true
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether a walk was put down only to let other senders past.
    pub fn is_walking(&self) -> bool {
        self.steps.values().any(|steps| *steps >= STEPS_AT_A_TIME)
    }

    /// Whether all that is here stands behind a walk, which finds any older mail of its thread by itself.
    pub fn has_only_walks(&self) -> bool {
        self.waiting.values().all(|waiting| waiting.values().next().is_none_or(|first| first.walk.is_some()))
    }

    pub fn listed(&self) -> impl Iterator<Item = Id> {
        self.waiting.values().flatten().filter(|(_, waiting)| waiting.listed).map(|(id, _)| *id)
    }

    /// Stores all that can be. A sender whose next message cannot be keeps the rest of theirs waiting too.
    pub fn take(&mut self, channel: &Fmsg, intake: &Intake, survey: &Survey) -> Result<(), Failure> {
        self.steps.clear();
        let first =
            |(sender, waiting): (&String, &BTreeMap<Id, _>)| Some((*waiting.keys().next()?, sender.clone()));
        let mut heads: BTreeMap<_, _> = self.waiting.iter().filter_map(first).collect();
        // Batches grow only while they are taken whole, so that little is fetched in vain for a full queue.
        let mut most = 1;
        while !heads.is_empty() && !channel.line.is_stopping() {
            let mut batch = VecDeque::new();
            while batch.len() < most
                && batch.iter().map(|item: &Item| item.weight).sum::<usize>() < MOST_IN_A_BATCH
                && let Some((id, sender)) = heads.pop_first()
            {
                if self.prepare(channel, (&sender, id), &mut batch)? {
                    let next = self.waiting.get(&sender).and_then(|waiting| waiting.range(id + 1..).next());
                    heads.extend(next.map(|(id, _)| (*id, sender)));
                }
            }
            let stuck = self.store(channel, intake, survey, batch)?;
            heads.retain(|_, sender| !stuck.contains(sender));
            most = if stuck.is_empty() { PAGE.min(2 * most) } else { 1 };
        }
        Ok(())
    }

    /// Puts a message in the batch. False if its sender must wait.
    fn prepare(
        &mut self,
        channel: &Fmsg,
        (sender, id): (&str, Id),
        batch: &mut VecDeque<Item>,
    ) -> Result<bool, Failure> {
        let Some(waiting) = self.waiting.get(sender).and_then(|waiting| waiting.get(&id)) else {
            return Ok(true);
        };
        let (listed, arrival) = (waiting.listed, waiting.arrival);
        match waiting
            .message
            .as_deref()
            .cloned()
            .map_or_else(|| channel.api.message(id).map_err(Failure::from), Ok)
        {
            Ok(message) => batch.push_back(Item {
                sender: sender.to_owned(),
                weight: message.weight(),
                message,
                listed,
                arrival,
                line: Vec::new(),
            }),
            Err(failure) if failure.is_final() => self.remove(sender, id),
            Err(failure) if failure.unsent => return Err(failure),
            Err(_) => return Ok(false),
        }
        Ok(true)
    }

    /// Gives the senders who must wait.
    fn store(
        &mut self,
        channel: &Fmsg,
        intake: &Intake,
        survey: &Survey,
        mut batch: VecDeque<Item>,
    ) -> Result<Vec<String>, Failure> {
        let mut stuck = Vec::new();
        while !batch.is_empty() {
            let rules = intake.clone();
            let (done, rest, obstacle) =
                channel.context.office.call(move |engine| store_some(engine, &rules, batch))?;
            batch = rest;
            for (item, taken) in done {
                self.remove(&item.sender, item.message.id);
                if let Taken::Done(Some(event)) = taken {
                    channel.context.switchboard.signal(Signal::Event(event));
                }
            }
            let Some(blocked) = batch.front_mut() else { break };
            if matches!(obstacle, Some(Taken::NeedsAncestors))
                && self.trace(channel, intake, survey, blocked)?
            {
                continue;
            }
            let sender = blocked.sender.clone();
            batch.retain(|item| item.sender != sender);
            stuck.push(sender);
        }
        Ok(stuck)
    }

    /// Walks up to a message whose place we know. False if that must go on later, or if some ancestors
    /// are its sender's mail that no list has shown yet, and so go first.
    fn trace(
        &mut self,
        channel: &Fmsg,
        intake: &Intake,
        survey: &Survey,
        item: &mut Item,
    ) -> Result<bool, Failure> {
        let begun = self.of(item).and_then(|waiting| waiting.walk.take());
        let (mut walk, mut is_first) =
            (begun.unwrap_or_else(|| Box::new(Walk::up_from(&item.message))), true);
        while let steps @ ..STEPS_AT_A_TIME = self.steps.entry(item.sender.clone()).or_default() {
            *steps += 1;
            match walk.step(channel, intake)? {
                Step::Passed(ancestor) => {
                    let key = intake.account.key(ancestor.id);
                    // One with a higher id stands behind this item, so each would wait for the other.
                    if ancestor.id < item.message.id
                        && intake.sender(&ancestor) == item.sender
                        && intake.calls_for_turn(&ancestor)
                        && !survey.is_history(&ancestor, &intake.account.address)
                        && channel.context.office.peek(move |engine| engine.prior(&key).is_none())?
                    {
                        self.insert(intake, *ancestor, false, Arrival::Backlog);
                        is_first = false;
                    }
                }
                Step::Arrived(line) => {
                    item.line = line;
                    return Ok(is_first);
                }
                Step::Failed => break,
            }
        }
        if let Some(waiting) = self.of(item).filter(|_| is_first) {
            waiting.walk = Some(walk);
        }
        Ok(false)
    }

    fn of(&mut self, item: &Item) -> Option<&mut Waiting> {
        self.waiting.get_mut(&item.sender)?.get_mut(&item.message.id)
    }

    fn remove(&mut self, sender: &str, id: Id) {
        let Some(of_sender) = self.waiting.get_mut(sender) else { return };
        self.kept_whole -=
            of_sender.remove(&id).and_then(|waiting| waiting.message).map_or(0, |message| message.weight());
        if of_sender.is_empty() {
            self.waiting.remove(sender);
        }
    }
}

struct Item {
    sender: String,
    message: Message,
    weight: usize,
    listed: bool,
    arrival: Arrival,
    /// Its ancestors and itself, oldest first, once they have been traced.
    line: Vec<Id>,
}

type Stored = (Vec<(Item, Taken)>, VecDeque<Item>, Option<Taken>);

/// Goes up to the first item that cannot be taken. Gives those before it, the rest, and the obstacle.
fn store_some(engine: &mut Engine, intake: &Intake, mut batch: VecDeque<Item>) -> Stored {
    let (mut done, mut obstacle) = (Vec::new(), None);
    while let Some(item) = batch.pop_front() {
        intake.account.learn_line(engine, &item.line);
        match intake.take(engine, &item.message, item.arrival) {
            taken @ Taken::Done(_) => done.push((item, taken)),
            other => {
                obstacle = Some(other);
                batch.push_front(item);
                break;
            }
        }
    }
    let listed = done.iter().filter(|(item, _)| item.listed).map(|(item, _)| item.message.id).collect();
    // After the records that store them: a crash between the two only has them listed again.
    engine.mark(&intake.account.listed, listed);
    (done, batch, obstacle)
}
