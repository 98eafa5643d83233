//! What the records add up to. Only [`apply`](State::apply) changes what is durable here.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::limits::{HOUR, Limits};
use super::record::{Ending, EntryId, Key, Mail, Totals};
use super::tables::{
    Approvals, Budget, Credited, History, IdSet, Lanes, Meters, Name, Names, Notes, Owners, Person, Tag, tag,
};
use crate::ledger::{Millis, Seq};

/// Send keys are kept in one id set a day, and the newest also with their entries.
pub(super) const SEND_KEYS: &str = "send keys ";

#[derive(Default)]
pub(super) struct State {
    pub limits: Limits,
    pub names: Names,
    /// Trees, since a hash table of this size doubles the memory while it grows.
    pub inbound: BTreeMap<EntryId, Box<Inbound>>,
    pub outbound: BTreeMap<EntryId, Outbound>,
    /// Mail that has not ended, by key and by sender.
    pub open_keys: BTreeMap<Name, HashMap<u64, EntryId>>,
    pub open_senders: HashMap<Person, u32>,
    pub open_detached: usize,
    /// Mail whose turn is still to come or running, by conversation. Long tasks wait apart.
    pub turns: Lanes,
    pub long_tasks: Lanes,
    pub running: BTreeSet<EntryId>,
    pub chores: BTreeMap<(Name, Chore), Lanes>,
    pub meters: Meters,
    /// Budgets that a turn has stopped holding, for the engine to look at again.
    pub released: Vec<Tag>,
    pub sets: BTreeMap<String, IdSet>,
    pub notes: Notes,
    pub owners: Owners,
    pub approvals: Approvals,
    pub history: History,
    pub totals: Totals,
    pub repairs: u64,
    /// Open entries below this may have lost records.
    pub doubtful_before: Seq,
    /// A measure of what compaction would drop.
    pub needless: usize,
}

/// Work with a network, done for one entry at a time in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    Fetch,
    Send,
    Settle,
}

/// A full queue is 100,000 of these, so it holds no text.
pub(super) struct Inbound {
    pub arrived: Millis,
    pub conversation: Tag,
    /// The tags of its branch and root, which count only if it is `metered`.
    pub thread: [Tag; 2],
    pub key: u64,
    pub sender: Person,
    pub alias: Option<Name>,
    /// Most of a backlog has none.
    pub work: Option<Box<Work>>,
    pub key_set: Option<Name>,
    pub channel: Name,
    pub stage: Stage,
    pub metered: bool,
    pub detached: bool,
    pub redelivered: bool,
    pub has_body: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Fetching,
    Waiting,
    Running,
    /// The turn is over, and its replies are leaving.
    Replying,
    /// It has ended, and the network is still to be told.
    Settling,
}

#[derive(Default)]
pub(super) struct Work {
    pub author: Option<Person>,
    pub fetched: Option<Seq>,
    pub attempts: u32,
    pub turn: String,
    pub boot: String,
    pub guest: bool,
    pub last: bool,
    pub tool_ran: bool,
    pub reserved: Vec<Budget>,
    pub next_index: u32,
    pub replies: Vec<EntryId>,
    pub unsent_replies: usize,
    pub parts: u32,
    pub last_receipt: Option<String>,
    /// How the entry will end, or did.
    pub ending: Option<Ending>,
    /// The first reply that did not leave.
    pub mishap: Option<Ending>,
}

pub(super) struct Outbound {
    pub queued: Millis,
    pub lane: Tag,
    pub answers: Option<EntryId>,
    /// Only while it is being sent.
    pub progress: Option<Box<Progress>>,
    /// How many parts the turn's earlier replies have.
    pub earlier_parts: u32,
    pub parts: u32,
    pub sent: u32,
    pub channel: Name,
}

#[derive(Default)]
pub(super) struct Progress {
    pub state: Option<Value>,
    pub flaw: Option<String>,
    /// As in [`Sent`](super::tables::Sent).
    pub flawed: u32,
    pub last_receipt: Option<String>,
}

impl Inbound {
    pub fn work(&mut self) -> &mut Work {
        self.work.get_or_insert_default()
    }

    pub fn chore(&self) -> Option<Chore> {
        match self.stage {
            Stage::Fetching => Some(Chore::Fetch),
            Stage::Settling => Some(Chore::Settle),
            Stage::Waiting | Stage::Running | Stage::Replying => None,
        }
    }
}

impl State {
    /// Entries that count against the queue limit.
    pub fn open(&self) -> usize {
        let settling = self.chores.iter().filter(|((_, chore), _)| *chore == Chore::Settle);
        self.inbound.len() + self.outbound.len() - settling.map(|(_, lanes)| lanes.count()).sum::<usize>()
    }

    pub fn lanes(&mut self, channel: Name, chore: Chore) -> &mut Lanes {
        self.chores.entry((channel, chore)).or_default()
    }

    pub fn turn_lanes(&mut self, detached: bool) -> &mut Lanes {
        if detached { &mut self.long_tasks } else { &mut self.turns }
    }

    /// The chore that an entry waits for, with its channel and lane.
    pub fn chore_of(&self, entry: EntryId) -> Option<(Name, Chore, Tag)> {
        match self.inbound.get(&entry) {
            Some(mail) => Some((mail.channel, mail.chore()?, mail.conversation)),
            None => self.outbound.get(&entry).map(|letter| (letter.channel, Chore::Send, letter.lane)),
        }
    }

    pub fn has(&self, set: &str, id: u64) -> bool {
        self.sets.get(set).is_some_and(|set| set.contains(id))
    }

    pub fn set(&mut self, set: &str) -> &mut IdSet {
        self.sets.entry(set.to_owned()).or_default()
    }

    pub fn open_entry(&self, key: &Key) -> Option<EntryId> {
        self.open_keys.get(&self.names.find(&key.set)?)?.get(&key.id).copied()
    }

    /// Whether open mail is an owner's, and under which id.
    pub fn authority(&self, mail: &Inbound) -> (bool, Credited) {
        let (alias, author) =
            (mail.alias.map(|alias| self.names.text(alias)), mail.work.as_ref().and_then(|work| work.author));
        self.owners.judge(self.names.text(mail.channel), mail.sender, alias, author)
    }

    /// The channel's budgets for mail in `thread`. A turn spends them with its first reply.
    pub fn loop_budgets(&self, channel: &str, thread: Option<[Tag; 2]>, sender: Person) -> Vec<Budget> {
        let (Some(limits), Some([branch, root])) = (self.limits.channels.get(channel), thread) else {
            return Vec::new();
        };
        let budget = |tag, turns, setting| Budget { tag, turns, window: limits.turn_window, setting };
        let mut budgets = vec![
            budget(branch, limits.turns_per_thread, "maxAgentTurnsPerThread"),
            budget(root, limits.turns_per_root, "maxAgentTurnsPerRoot"),
            budget(
                sender.within(tag(&["sender", channel])),
                limits.turns_per_sender,
                "maxAgentTurnsPerSender",
            ),
        ];
        budgets.retain(|budget| budget.turns > 0);
        budgets
    }

    /// A guest spends this by starting a turn, since a silent turn costs a model call too.
    pub fn guest_budget(&self, channel: &str, sender: Person) -> Option<Budget> {
        let turns = self.limits.guest_turns_per_hour;
        let setting = "maxGuestTurnsPerHour";
        (turns > 0).then(|| Budget {
            tag: sender.within(tag(&["guest", channel])),
            turns,
            window: HOUR,
            setting,
        })
    }
}

pub(super) fn thread_tags(mail: &Mail) -> Option<[Tag; 2]> {
    let thread = mail.thread.as_ref()?;
    Some([tag(&["branch", &mail.channel, &thread.branch]), tag(&["root", &mail.channel, &thread.root])])
}

/// Where the keys go of mail that ended badly, on a network that delivers again.
pub(super) fn refused_set(set: &str) -> String {
    format!("{set} refused")
}

impl Outbound {
    /// Whether the next part was begun, so that the network may have it.
    pub fn may_have_left(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.state.is_some())
    }
}
