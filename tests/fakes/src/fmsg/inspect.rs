//! What a test can ask a host.

use super::store::alike;
use super::{Core, Id, Indicator, Message};

impl Core {
    /// A message or draft.
    pub fn message(&self, id: Id) -> Option<Message> {
        self.messages.get(&id).cloned()
    }

    /// All that `address` has sent and not purged, reactions included, by id.
    pub fn sent_by(&self, address: &str) -> Vec<Message> {
        self.authored(address).filter(|message| message.time.is_some()).cloned().collect()
    }

    /// How many messages `address` has ever sent. Cheap, however many there are.
    pub fn sent_count(&self, address: &str) -> usize {
        self.mailbox(address).sent
    }

    /// The unsent drafts of `address`, by id.
    pub fn drafts_by(&self, address: &str) -> Vec<Message> {
        self.authored(address).filter(|message| message.time.is_none()).cloned().collect()
    }

    /// The direct replies to a message in the order sent, without reactions and edits.
    pub fn replies_to(&self, id: Id) -> Vec<Message> {
        let children = self.children.get(&id).into_iter().flatten().map(|&child| self.stored(child));
        children.filter(|child| child.reaction.is_none() && !child.edit).cloned().collect()
    }

    /// The ids in an inbox, trash included, in the order that the host lists them.
    pub fn inbox(&self, address: &str) -> Vec<Id> {
        self.mailbox(address).inbox.iter().rev().map(|entry| entry.1).collect()
    }

    /// Whether `address` has marked a message read.
    pub fn is_read(&self, id: Id, address: &str) -> bool {
        self.stored(id).recipients().any(|copy| alike(&copy.address, address) && copy.read.is_some())
    }

    /// The working indicators passed on so far.
    pub fn indicators(&self) -> Vec<Indicator> {
        self.indicators.clone()
    }

    /// What clients did that harms a real host or its mail, although the host may allow it.
    pub fn violations(&self) -> Vec<String> {
        self.violations.clone()
    }

    fn authored(&self, address: &str) -> impl Iterator<Item = &Message> {
        self.mailbox(address).authored.iter().map(|&id| self.stored(id))
    }
}
