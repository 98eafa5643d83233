//! Where a message sits in its tree, and so which session it belongs to. A root starts a branch, a first
//! child continues its parent's, and a later child forks a new one. Our own messages never fork.

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::address;
use super::wire::{Id, Message};
use crate::engine::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub root: Id,
    /// The message that began it, unless the root did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Id>,
}

impl Branch {
    pub fn from_root(root: Id) -> Self {
        Self { root, fork: None }
    }

    /// `R` or `R:br:M`.
    pub fn parse(name: &str) -> Option<Self> {
        let (root, fork) = name.split_once(":br:").map_or((name, None), |(root, fork)| (root, Some(fork)));
        Some(Self { root: root.parse().ok()?, fork: fork.map(str::parse).transpose().ok()? })
    }

    pub fn name(self) -> String {
        self.fork.map_or(self.root.to_string(), |fork| format!("{}:br:{fork}", self.root))
    }

    /// The session of `peer` on this branch, as the Node plugin names it.
    pub fn session(self, peer: &str) -> String {
        format!("fmsg:direct:{peer}:thread:{}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub branch: Branch,
    /// Its first child.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<Id>,
    /// Whose session it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(default, skip_serializing_if = "Origin::is_inbound")]
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// It started a turn.
    #[default]
    Inbound,
    /// A turn wrote it.
    Reply,
    /// We wrote it, but not in that session, which therefore has not seen it.
    Proactive,
    /// We only know of it.
    Other,
}

impl Origin {
    fn is_inbound(&self) -> bool {
        *self == Self::Inbound
    }
}

impl Place {
    pub fn new(branch: Branch, peer: Option<String>, origin: Origin) -> Self {
        Self { branch, child: None, peer, origin }
    }

    /// Whether the transcript of that session holds it.
    pub fn is_in_session(&self, peer: &str, branch: Branch) -> bool {
        self.branch == branch
            && self.peer.as_deref() == Some(peer)
            && matches!(self.origin, Origin::Inbound | Origin::Reply)
    }

    pub fn is_ours(&self) -> bool {
        matches!(self.origin, Origin::Reply | Origin::Proactive)
    }
}

impl Account {
    pub fn place(&self, engine: &Engine, id: Id) -> Option<Place> {
        engine.notes().get(&self.places, &id.to_string())
    }

    /// The branch that someone else's message is on. `None` if its parent is unknown.
    pub fn branch_for(&self, engine: &Engine, id: Id, pid: Option<Id>) -> Option<Branch> {
        if let Some(known) = self.place(engine, id) {
            return Some(known.branch);
        }
        let Some(pid) = pid else { return Some(Branch::from_root(id)) };
        let Place { branch, child, .. } = self.place(engine, pid)?;
        Some(if child.is_none_or(|first| first == id) { branch } else { Branch { fork: Some(id), ..branch } })
    }

    /// The same, but `None` also if its author may have no part in the parent, which only the host can tell.
    pub fn sure_branch_for(&self, engine: &Engine, message: &Message) -> Option<Branch> {
        let is_sure = message.pid.is_none_or(|pid| {
            self.is_with(engine, pid, &message.from) || self.place(engine, message.id).is_some()
        });
        self.branch_for(engine, message.id, message.pid).filter(|_| is_sure)
    }

    /// Whether a message is known to be in a session of `author`, who is then one of its participants.
    pub fn is_with(&self, engine: &Engine, id: Id, author: &str) -> bool {
        self.place(engine, id).and_then(|place| place.peer) == Some(address::identity(author))
    }

    /// Remembers a message, as its parent's first child if it is that.
    pub fn set_place(&self, engine: &mut Engine, id: Id, pid: Option<Id>, place: Place) {
        let own = Place { child: place.child.or_else(|| self.place(engine, id)?.child), ..place };
        let adopts = |parent: &Place| parent.child.is_none() && parent.branch.root == own.branch.root;
        let parent = pid.and_then(|pid| Some((pid, self.place(engine, pid).filter(adopts)?)));
        let parent = parent.map(|(pid, parent)| (pid.to_string(), Place { child: Some(id), ..parent }));
        engine.note(&self.places, parent.into_iter().chain([(id.to_string(), own)]));
    }

    /// Takes in a line of replies, oldest first. If the oldest is unknown it is taken as the root.
    pub fn learn_line(&self, engine: &mut Engine, line: &[Id]) {
        let mut pid = None;
        for &id in line {
            if self.place(engine, id).is_none()
                && let Some(branch) = self.branch_for(engine, id, pid)
            {
                self.set_place(engine, id, pid, Place::new(branch, None, Origin::Other));
            }
            pid = Some(id);
        }
    }

    /// The newest message of `peer`'s session on a branch, as far as it is remembered. Anyone else's
    /// message there goes to recipients of its author's choosing.
    pub fn tip(&self, engine: &Engine, branch: Branch, peer: &str) -> Option<Id> {
        let first = branch.fork.unwrap_or(branch.root);
        let next = |(id, place): &(Id, Place)| {
            place.child.filter(|child| child > id).and_then(|child| Some((child, self.place(engine, child)?)))
        };
        let line = std::iter::successors(Some((first, self.place(engine, first)?)), next);
        line.filter(|(_, place)| place.peer.as_deref() == Some(peer)).last().map(|(id, _)| id)
    }

    pub fn set_latest_direct(&self, engine: &mut Engine, peer: &str, id: Id) {
        engine.note(&self.direct, [(peer.to_owned(), id)]);
    }
}
