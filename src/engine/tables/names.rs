//! Small stand-ins for text, so that an entry in memory is a few numbers.

use aws_lc_rs::digest::{SHA256, digest};

/// A channel or an id set. There are only a handful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u16);

#[derive(Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        self.find(text).unwrap_or_else(|| {
            self.0.push(text.to_owned());
            Name(self.0.len() as u16 - 1)
        })
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        self.0.iter().position(|name| name == text).map(|index| Name(index as u16))
    }

    pub fn text(&self, name: Name) -> &str {
        &self.0[usize::from(name.0)]
    }
}

pub type Tag = u64;

/// The first 64 bits of a SHA-256, so that a peer cannot pick text whose tag is someone else's.
pub fn tag(parts: &[&str]) -> Tag {
    let mut input = Vec::with_capacity(128);
    for part in parts {
        input.extend((part.len() as u32).to_be_bytes());
        input.extend(part.as_bytes());
    }
    digest(&SHA256, &input).as_ref()[..8].iter().fold(0, |tag, byte| tag << 8 | u64::from(*byte))
}
