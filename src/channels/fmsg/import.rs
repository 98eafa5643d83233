//! Takes over from the Node plugin, by its state file: sessions keep their keys, and nothing is answered again.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::account::Account;
use super::address;
use super::inbound::{Handover, seed_reaction};
use super::places::{Branch, Origin, Place};
use super::wire::Id;
use crate::engine::{Engine, IdSet, Prior};
use crate::failure::Failure;
use crate::office::Office;

/// The plugin's `fmsg/default.json`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeState {
    messages: BTreeMap<Decimal, NodeMessage>,
    children: BTreeMap<Decimal, Vec<Decimal>>,
    processed: Vec<Decimal>,
    pending_inbound: Vec<Decimal>,
    high_water_id: Option<Decimal>,
    last_direct_by_address: BTreeMap<String, Decimal>,
    reaction_snapshots: BTreeMap<Decimal, Snapshot>,
}

#[derive(Debug, PartialEq)]
pub struct Imported {
    pub messages: usize,
    pub handled: usize,
    /// Mail that the plugin had begun and not finished. It gets a turn.
    pub pending: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeMessage {
    branch_id: String,
    from: String,
    #[serde(default)]
    to: Vec<String>,
    /// Null or absent on the plugin's own messages.
    #[serde(default)]
    time: Value,
    pid: Option<Decimal>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    by_sender: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
struct Decimal(Id);

impl TryFrom<String> for Decimal {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self).map_err(|_| "a message id is not a decimal number")
    }
}

/// All the mail that has been dealt with, for the way back to the plugin.
pub fn handled(engine: &Engine) -> impl Iterator<Item = Id> + use<'_> {
    engine.ids(&Account::latest(engine).handled).into_iter().flat_map(IdSet::iter)
}

impl NodeState {
    pub fn parse(state: &Value) -> Result<Self, String> {
        if state["version"] != 1 {
            return Err("it does not say \"version\": 1".into());
        }
        Self::deserialize(state).map_err(|error| error.to_string())
    }

    pub fn summary(&self) -> Imported {
        Imported {
            messages: self.messages.len(),
            handled: self.processed.len(),
            pending: self.pending_inbound.len(),
        }
    }

    /// Adds only what the ledger does not know, so a second import changes nothing.
    pub fn import(self, office: &Office) -> Result<Imported, Failure> {
        office.call(move |engine| {
            let account = Account::latest(engine);
            let fresh: Vec<_> =
                self.places().into_iter().filter(|(id, _)| account.place(engine, *id).is_none()).collect();
            for places in fresh.chunks(500) {
                engine.note(&account.places, places.iter().map(|(id, place)| (id.to_string(), place)));
            }
            for (peer, Decimal(id)) in &self.last_direct_by_address {
                if engine.notes().get::<Id>(&account.direct, &address::identity(peer)).is_none() {
                    account.set_latest_direct(engine, &address::identity(peer), *id);
                }
            }
            for (Decimal(subject), snapshot) in &self.reaction_snapshots {
                snapshot
                    .by_sender
                    .iter()
                    .for_each(|(from, emoji)| seed_reaction(engine, &account, (*subject, from), emoji, 0));
            }
            // Mail that was waiting here when the operator went back to the plugin, which then answered it.
            for Decimal(id) in &self.processed {
                if let Some(Prior::Open(entry)) = engine.prior(&account.key(*id)) {
                    let _ = engine.discard(entry);
                }
            }
            let ids = |ids: &[Decimal]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
            self.processed.chunks(10_000).for_each(|handled| engine.mark(&account.handled, ids(handled)));
            let newest = self.high_water_id.or(self.processed.iter().max().copied());
            Handover { pending: ids(&self.pending_inbound), newest_handled: newest.map(|id| id.0) }
                .save(engine, &account);
            self.summary()
        })
    }

    fn places(&self) -> BTreeMap<Id, Place> {
        let inbound: HashSet<_> = self.processed.iter().chain(&self.pending_inbound).collect();
        let mut places = BTreeMap::<Id, Place>::new();
        for (id, message) in &self.messages {
            let Some(branch) = Branch::parse(&message.branch_id) else { continue };
            let parent_peer = message.pid.and_then(|pid| places.get(&pid.0)?.peer.clone());
            let (peer, origin) = match parent_peer {
                _ if inbound.contains(id) => (Some(address::identity(&message.from)), Origin::Inbound),
                _ if !message.time.is_null() => (None, Origin::Other),
                Some(peer) => (Some(peer), Origin::Reply),
                None => (message.to.first().map(|to| address::identity(to)), Origin::Proactive),
            };
            let child = self.children.get(id).and_then(|children| children.first()).map(|child| child.0);
            places.insert(id.0, Place { branch, child, peer, origin });
        }
        places
    }
}
