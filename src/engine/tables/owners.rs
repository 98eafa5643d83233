//! Who has owner rights.

use super::Person;
use crate::engine::Sender;

#[derive(Default)]
pub struct Owners {
    /// As the agent gave them: `channel:id`, or an id that counts on every channel.
    listed: Vec<String>,
    /// Each read both ways, since an id can hold a colon too.
    people: Vec<(Option<String>, Person)>,
}

/// Which of a sender's ids the agent is shown. It is an owner's only if the turn is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credited {
    Id,
    Alias,
    Author,
}

impl Credited {
    pub fn id(self, sender: &Sender) -> &str {
        match self {
            Self::Id => None,
            Self::Alias => sender.alias.as_deref(),
            Self::Author => sender.author.as_deref(),
        }
        .unwrap_or(&sender.id)
    }
}

impl Owners {
    pub fn new(listed: &[String]) -> Self {
        let scoped = listed.iter().filter_map(|owner| owner.split_once(':'));
        let scoped = scoped.map(|(channel, id)| (Some(channel.to_lowercase()), Person::named(id.trim())));
        Self {
            people: scoped.chain(listed.iter().map(|id| (None, Person::named(id)))).collect(),
            listed: listed.to_vec(),
        }
    }

    pub fn listed(&self) -> &[String] {
        &self.listed
    }

    /// Mail is an owner's if its sender is one under either name, and its author is too.
    pub fn judge(
        &self,
        channel: &str,
        id: Person,
        alias: Option<&str>,
        author: Option<Person>,
    ) -> (bool, Credited) {
        let is_owner = |person| {
            self.people
                .iter()
                .any(|(scope, owner)| *owner == person && scope.as_ref().is_none_or(|scope| scope == channel))
        };
        let credited = match alias {
            Some(alias) if is_owner(Person::named(alias)) => Credited::Alias,
            _ if is_owner(id) => Credited::Id,
            _ => return (false, Credited::Id),
        };
        if author.is_none_or(is_owner) { (true, credited) } else { (false, Credited::Author) }
    }
}
