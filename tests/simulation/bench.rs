//! The engine and its ledger with no channel, driven by hand on the made-up clock and disk.

use std::collections::VecDeque;
use std::sync::Arc;

use clawpost::engine::{
    Admission, Arrival, Body, ChannelLimits, ChoreOrder, Effect, Engine, EntryId, Key, Letter, Limits, Mail,
    Outcome, Part, Sender, Standing, Task, Thread, TurnEnd, TurnOrder,
};
use clawpost::ledger::{FILE, Files, Millis};
use clawpost::office::{Committer, Decider, Desk, Job, Office, replay};

use crate::callers::needs_attention;
use crate::disk::Drive;
use crate::timeline::{START, Slot};

pub const CHANNEL: &str = "net";

pub struct Bench {
    /// What the engine has handed out, and the test has yet to take.
    pub turns: VecDeque<TurnOrder>,
    pub sends: VecDeque<EntryId>,
    pub office: Office,
    limits: Limits,
    drive: Drive,
    tray: Arc<Tray>,
    decider: Decider,
    committer: Committer,
}

struct Tray {
    now: Slot<Millis>,
    jobs: Slot<Vec<Job>>,
}

impl Desk for Tray {
    fn submit(&self, job: Job) {
        self.jobs.get().push(job);
    }

    fn time_of_day(&self) -> Millis {
        *self.now.get()
    }
}

impl Bench {
    /// The usual limits, and a channel with 8 turns a minute in a thread. An agent is linked.
    pub fn new(change: impl FnOnce(&mut Limits)) -> Self {
        let channel = ChannelLimits { turns_per_thread: 8, ..ChannelLimits::default() };
        let mut limits = Limits { channels: [(CHANNEL.into(), channel)].into(), ..Limits::default() };
        change(&mut limits);
        let mut bench = Self::open(Drive::new(0), limits, START);
        bench.link();
        bench
    }

    /// Cuts the power, and starts again with the clock at `now`. No agent is linked.
    pub fn restart_at(&mut self, now: Millis) {
        self.drive.cut_power();
        *self = Self::open(self.drive.clone(), self.limits.clone(), now);
    }

    pub fn now(&self) -> Millis {
        self.tray.time_of_day()
    }

    pub fn link(&mut self) {
        let running = self.call(|engine| engine.link(0, "boot"));
        self.turns.extend(running);
    }

    pub fn call<T>(&mut self, act: impl FnOnce(&mut Engine) -> T) -> T {
        let result = act(&mut self.decider.engine);
        self.work();
        result
    }

    pub fn pass(&mut self, time: Millis) {
        let end = self.now() + time;
        while self.now() < end {
            self.tray.now.set(self.decider.engine.next_wake().unwrap().min(end));
            self.work();
        }
    }

    pub fn admit(&mut self, mail: Mail) -> EntryId {
        match self.call(|engine| engine.admit(mail, Arrival::Live)) {
            Admission::Queued(entry) | Admission::Ended(entry, _) => entry,
            other => panic!("the mail is not taken: {other:?}"),
        }
    }

    /// Ends the next turn with one reply, and gives that letter.
    pub fn answer(&mut self, lane: &str) -> EntryId {
        let turn = self.turns.pop_front().expect("a turn has started").turn;
        self.call(|engine| {
            let reply = engine.reply(&turn, 0, letter(lane, "an answer")).unwrap();
            engine.end_turn(&turn, TurnEnd::Done);
            reply.entry().unwrap()
        })
    }

    pub fn outcome(&self, entry: EntryId) -> Option<Outcome> {
        match self.decider.engine.standing(entry)? {
            Standing::Ended { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    /// The entries that went wrong and are still listed as such, oldest first.
    pub fn troubled(&self) -> Vec<EntryId> {
        let seq = |line: &str| serde_json::from_str::<serde_json::Value>(line).ok()?["seq"].as_u64();
        self.ledger()
            .lines()
            .filter_map(seq)
            .filter(|entry| needs_attention(&self.decider.engine, *entry))
            .collect()
    }

    pub fn ledger(&self) -> String {
        String::from_utf8(self.drive.files()[FILE].clone()).unwrap()
    }

    fn open(drive: Drive, limits: Limits, now: Millis) -> Self {
        let (decider, committer, _) = replay(Arc::new(drive.mount()), limits.clone(), now).unwrap();
        let tray = Arc::new(Tray { now: Slot::new(now), jobs: Slot::default() });
        let office = Office::new(tray.clone(), committer.ledger().reader(), Files::new("/nowhere".as_ref()));
        let (turns, sends) = Default::default();
        let mut bench = Self { turns, sends, office, limits, drive, tray, decider, committer };
        bench.work();
        bench
    }

    /// Compacts and settles by itself.
    fn work(&mut self) {
        let now = self.now();
        while let Some(batch) = self.decider.round(now, now, self.tray.jobs.set(Vec::new()).into_iter()) {
            self.committer.stage(batch).unwrap();
            self.committer.commit().unwrap().release(|effect| match effect {
                Effect::Turn(order) => self.turns.push_back(order),
                Effect::Chore(ChoreOrder { entry, task: Task::Send(_), .. }) => self.sends.push_back(entry),
                Effect::Chore(order) => self.office.post(move |engine| engine.settled(order.entry, Ok(()))),
                Effect::Compact(plan) => {
                    let copied = self.office.copy_ledger(plan, self.committer.ledger().disk()).unwrap();
                    self.office.end_compaction(self.committer.swap(copied, now).unwrap());
                }
                Effect::TurnOver { .. } | Effect::Warn(_) => {}
            });
        }
    }
}

/// Each sender has one conversation.
pub fn mail(id: u64, sender: &str) -> Mail {
    let detail = serde_json::value::to_raw_value(&()).unwrap();
    Mail {
        channel: CHANNEL.into(),
        key: Some(Key { set: CHANNEL.into(), id }),
        conversation: sender.into(),
        sender: Sender { id: sender.into(), ..Sender::default() },
        thread: Some(Thread { branch: sender.into(), root: sender.into() }),
        body: Some(Body { text: format!("the text of {id}."), files: Vec::new(), detail }),
        ..Mail::default()
    }
}

pub fn letter(lane: &str, text: &str) -> Letter {
    let parts = vec![Part { text: text.into(), files: Vec::new() }];
    Letter { channel: CHANNEL.into(), lane: lane.into(), parts, ..Letter::default() }
}
