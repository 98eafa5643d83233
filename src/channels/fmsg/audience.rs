//! Whom a reply goes to: everyone on its parent but us.

use serde::{Deserialize, Serialize};

use super::address;
use super::wire::Message;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audience {
    pub to: Vec<String>,
    /// A newer host wants a reply to name the add-to batch that its recipients come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    /// Those in other batches, who are added once the reply is sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later: Vec<String>,
}

impl Audience {
    pub fn only(to: &str) -> Self {
        Self { to: vec![to.to_owned()], batch: None, later: Vec::new() }
    }

    pub fn of(parent: &Message, us: &str) -> Self {
        let everyone = parent.others(us);
        let ours = parent.batch_of(us).filter(|_| !address::same(&parent.from, us));
        let Some(batch) = ours.or(parent.add_to.first()).filter(|batch| batch.sha256.is_some()) else {
            return Self { to: everyone, batch: None, later: Vec::new() };
        };
        let to = address::distinct(parent.participants(std::slice::from_ref(batch)), us);
        let later = address::distinct(to.iter().chain(&everyone), us).split_off(to.len());
        Self { to, batch: batch.sha256.clone(), later }
    }

    pub fn everyone(&self) -> impl Iterator<Item = &String> {
        self.to.iter().chain(&self.later)
    }

    pub fn includes(&self, address: &str) -> bool {
        self.everyone().any(|other| address::same(other, address))
    }

    pub fn is_only(&self, address: &str) -> bool {
        self.everyone().count() == 1 && self.includes(address)
    }
}
