//! Small stand-ins for text, so that an entry in memory is a few numbers.

use std::num::NonZeroU16;

use aws_lc_rs::digest::{Digest, SHA256, digest};

/// A channel, an id set or a sender's alias. There are only a handful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(NonZeroU16);

impl Name {
    fn at(index: usize) -> Self {
        Self(NonZeroU16::MIN.saturating_add(index as u16))
    }
}

#[derive(Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        self.find(text).unwrap_or_else(|| {
            self.0.push(text.to_owned());
            Name::at(self.0.len() - 1)
        })
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        self.0.iter().position(|name| name == text).map(Name::at)
    }

    pub fn text(&self, name: Name) -> &str {
        &self.0[usize::from(name.0.get()) - 1]
    }
}

pub type Tag = u64;

/// The first 64 bits of a SHA-256, so that a peer cannot pick text whose tag is someone else's.
pub fn tag(parts: &[&str]) -> Tag {
    hash(parts).as_ref()[..8].iter().fold(0, |tag, byte| tag << 8 | u64::from(*byte))
}

/// A sender's id in any letter case. Owner rights hang on it, so it is wider than a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Person([u8; 12]);

impl Person {
    pub fn named(id: &str) -> Self {
        let digest = hash(&[&id.to_lowercase()]);
        Self(std::array::from_fn(|index| digest.as_ref()[index]))
    }

    /// This person's own tag within `scope`.
    pub fn within(self, scope: Tag) -> Tag {
        Tag::from_be_bytes(std::array::from_fn(|index| self.0[index])) ^ scope
    }
}

fn hash(parts: &[&str]) -> Digest {
    let mut input = Vec::with_capacity(128);
    for part in parts {
        input.extend((part.len() as u32).to_be_bytes());
        input.extend(part.as_bytes());
    }
    digest(&SHA256, &input)
}
