//! A set of ids that is kept for good, and so is packed: sorted, in blocks of variable-length gaps.
//! Neighbouring ids take a byte or two each, and hashes about seven. Blocks load without being unpacked.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const SPLIT_AT_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct IdSet {
    /// By first id. A block holds the gaps from zero, so the first gap is that id.
    /// Compaction shares the blocks, where a copy would double the set.
    blocks: BTreeMap<u64, Arc<[u8]>>,
    len: u64,
}

#[derive(Clone, Debug)]
pub struct IdBlock(Arc<[u8]>);

impl IdSet {
    pub fn count(&self) -> u64 {
        self.len
    }

    pub fn contains(&self, id: u64) -> bool {
        let block = self.blocks.range(..=id).next_back();
        block.is_some_and(|(_, block)| unpack(block).find(|found| *found >= id) == Some(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.blocks.values().flat_map(|block| unpack(block))
    }

    pub fn insert(&mut self, id: u64) {
        self.edit(id, |ids| {
            if let Err(place) = ids.binary_search(&id) {
                ids.insert(place, id);
            }
        });
    }

    pub fn remove(&mut self, id: u64) {
        self.edit(id, |ids| ids.retain(|other| *other != id));
    }

    pub fn blocks(&self) -> impl Iterator<Item = IdBlock> {
        self.blocks.values().cloned().map(IdBlock)
    }

    /// Takes back a block that [`blocks`](Self::blocks) gave.
    pub fn load(&mut self, block: &IdBlock) {
        if let Some(first) = unpack(&block.0).next() {
            self.len += block.0.iter().filter(|byte| **byte < 0x80).count() as u64;
            self.blocks.insert(first, block.0.clone());
        }
    }

    fn edit(&mut self, id: u64, change: impl FnOnce(&mut Vec<u64>)) {
        let first =
            self.blocks.range(..=id).next_back().or(self.blocks.first_key_value()).map(|(first, _)| *first);
        let block = first.and_then(|first| self.blocks.remove(&first)).unwrap_or_default();
        let mut ids = Vec::with_capacity(block.len() + 1);
        ids.extend(unpack(&block));
        self.len -= ids.len() as u64;
        change(&mut ids);
        self.len += ids.len() as u64;
        let per_block = if block.len() >= SPLIT_AT_BYTES { ids.len().div_ceil(2) } else { ids.len() };
        for ids in ids.chunks(per_block.max(1)) {
            self.blocks.insert(ids[0], pack(ids));
        }
    }
}

fn pack(ids: &[u64]) -> Arc<[u8]> {
    let (mut bytes, mut previous) = (Vec::with_capacity(SPLIT_AT_BYTES + 32), 0);
    for id in ids {
        let mut gap = id - std::mem::replace(&mut previous, *id);
        while gap >= 0x80 {
            bytes.push(gap as u8 | 0x80);
            gap >>= 7;
        }
        bytes.push(gap as u8);
    }
    bytes.as_slice().into()
}

fn unpack(block: &[u8]) -> impl Iterator<Item = u64> {
    block.split_inclusive(|byte| *byte < 0x80).scan(0u64, |id, gap| {
        *id = id.wrapping_add(gap.iter().rev().fold(0, |gap, byte| gap << 7 | u64::from(byte & 0x7f)));
        Some(*id)
    })
}

impl Serialize for IdBlock {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&STANDARD_NO_PAD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for IdBlock {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = STANDARD_NO_PAD.decode(<&str>::deserialize(input)?).map_err(de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_as_a_set_and_reloads() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut model) = (IdSet::default(), BTreeSet::new());
        for _ in 0..6000 {
            let id = [random.u64(..2000), random.u64(..), u64::MAX - random.u64(..3)][random.usize(..3)];
            assert_eq!(set.contains(id), model.contains(&id));
            if random.u8(..4) == 0 {
                set.remove(id);
                model.remove(&id);
            } else {
                set.insert(id);
                model.insert(id);
            }
        }
        let saved = serde_json::to_string(&set.blocks().collect::<Vec<_>>()).unwrap();
        let mut loaded = IdSet::default();
        serde_json::from_str::<Vec<IdBlock>>(&saved).unwrap().iter().for_each(|block| loaded.load(block));
        assert!(loaded.iter().eq(model.iter().copied()));
        assert_eq!((set.count(), loaded.count()), (model.len() as u64, model.len() as u64));
    }
}
