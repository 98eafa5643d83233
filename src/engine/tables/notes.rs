//! What channels remember, as JSON by table and key. A full table forgets the note that was written longest ago.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

const NOTES_PER_TABLE: usize = 10_000;

#[derive(Default)]
pub struct Notes {
    tables: BTreeMap<String, Table>,
    writes: u64,
}

#[derive(Default)]
struct Table {
    notes: HashMap<Arc<str>, (u64, Box<RawValue>)>,
    by_age: BTreeMap<u64, Arc<str>>,
}

impl Notes {
    pub fn get<T: DeserializeOwned>(&self, table: &str, key: &str) -> Option<T> {
        let (_, value) = self.tables.get(table)?.notes.get(key)?;
        serde_json::from_str(value.get()).ok()
    }

    /// Oldest first.
    pub fn all(&self, table: &str) -> impl DoubleEndedIterator<Item = (&str, &RawValue)> {
        let table = self.tables.get(table).into_iter();
        table.flat_map(|table| table.by_age.values().map(|key| (&**key, &*table.notes[key].1)))
    }

    pub(in crate::engine) fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    pub(in crate::engine) fn put(&mut self, table: &str, key: &str, value: Option<&RawValue>) {
        let table = self.tables.entry(table.to_owned()).or_default();
        if let Some((written, _)) = table.notes.remove(key) {
            table.by_age.remove(&written);
        }
        let Some(value) = value else { return };
        let key = Arc::<str>::from(key);
        self.writes += 1;
        table.by_age.insert(self.writes, key.clone());
        table.notes.insert(key, (self.writes, value.to_owned()));
        if table.notes.len() > NOTES_PER_TABLE
            && let Some((_, oldest)) = table.by_age.pop_first()
        {
            table.notes.remove(&oldest);
        }
    }
}
