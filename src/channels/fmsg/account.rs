//! What is remembered of one address. Ids mean nothing on another host, so each address has its own tables.

use crate::engine::{Engine, Key};

use super::address;
use super::wire::Id;

const ACCOUNTS: (&str, &str) = ("fmsg", "accounts");

#[derive(Debug)]
pub struct Account {
    /// As the server spells it.
    pub address: String,
    /// Id sets: mail that has been dealt with; sent mail that an inbox list has shown; drafts that one has shown.
    pub handled: String,
    pub listed: String,
    pub drafts: String,
    /// Note tables: each message's place in its thread; the latest one-to-one message by address;
    /// reactions by message and sender; our messages whose delivery is not settled; and the first run.
    pub places: String,
    pub direct: String,
    pub reactions: String,
    pub undelivered: String,
    pub start: String,
}

impl Account {
    pub fn of(engine: &mut Engine, address: &str) -> Self {
        let mut known = known(engine);
        let number = known.iter().position(|other| address::same(other, address)).unwrap_or_else(|| {
            known.push(address.to_owned());
            engine.note(ACCOUNTS.0, [(ACCOUNTS.1.to_owned(), &known)]);
            known.len() - 1
        });
        Self::numbered(engine, number, address)
    }

    /// For an import, which does not know the address: the newest account, or the first that is to come.
    pub fn latest(engine: &Engine) -> Self {
        let mut known = known(engine);
        let address = known.pop().unwrap_or_default();
        Self::numbered(engine, known.len(), &address)
    }

    /// The note table of our messages that put a request to the owner, with that request's id.
    pub fn requests(&self) -> String {
        format!("{} requests", self.handled)
    }

    pub fn key(&self, id: Id) -> Key {
        Key { set: self.handled.clone(), id }
    }

    fn numbered(engine: &Engine, number: usize, address: &str) -> Self {
        let name = |table: &str| format!("fmsg {number} {table}");
        // After a repair some listed mail may never have been stored, so the inbox is surveyed afresh.
        let since_repair = |table: &str| format!("{} {}", name(table), engine.repairs());
        Self {
            address: address.to_owned(),
            handled: name("handled"),
            listed: since_repair("listed"),
            drafts: since_repair("drafts"),
            places: name("places"),
            direct: name("direct"),
            reactions: name("reactions"),
            undelivered: name("undelivered"),
            start: since_repair("start"),
        }
    }
}

fn known(engine: &Engine) -> Vec<String> {
    engine.notes().get(ACCOUNTS.0, ACCOUNTS.1).unwrap_or_default()
}
