//! Our names for AMA2's sessions, senders and threads. OpenClaw lower-cases names and splits them at `:`,
//! so each is spelt such that different ids stay different.

use super::wire::{Delivery, MAX_ID};
use crate::engine::{Sender, tag};
use crate::failure::Failure;

/// The sender's other name when the server marks a delivery as the owner's.
const OWNER_ALIAS: &str = "owner";

/// A long task has a session to itself, so that its thread can go on meanwhile.
pub fn conversation(delivery: &Delivery, long: bool) -> String {
    let routing = &delivery.routing;
    match (long, delivery.has_thread_session()) {
        (true, _) => format!("ama2:task:{:016x}", tag(&[&routing.delivery_id])),
        (false, true) => ["ama2:thread:", &spelt(&routing.thread_id)].concat(),
        (false, false) => ["ama2:session:", &spelt(&delivery.session_key())].concat(),
    }
}

/// Only a UUID stands as it is, so no id can pass for the alias or for an owner on another network.
/// In hosted mode the server's mark alone makes an owner, so no unmarked id stands as it is.
pub fn sender(delivery: &Delivery, hosted: bool) -> Sender {
    let marked = delivery.is_from_owner();
    let id = match delivery.sender() {
        Some(id) if is_uuid(&id) && (marked || !hosted) => id.to_ascii_lowercase(),
        Some(id) => ["guest-", &spelt(&id)].concat(),
        None => ["unnamed-", &spelt(&delivery.routing.thread_id)].concat(),
    };
    Sender { id, alias: marked.then(|| OWNER_ALIAS.into()), author: None }
}

/// A thread id, from an address as people and OpenClaw write it.
pub fn thread(address: &str) -> Result<String, Failure> {
    let id = ["ama2:", "thread:"]
        .iter()
        .fold(address.trim(), |rest, prefix| rest.strip_prefix(prefix).unwrap_or(rest));
    if id.is_empty()
        || id.len() > MAX_ID
        || id.contains(|c: char| c.is_whitespace() || c.is_control() || "@/".contains(c))
    {
        return Err(Failure::invalid(
            "an AMA2 address must be a thread id, the last part of the thread's web address",
        ));
    }
    Ok(if is_uuid(id) { id.to_ascii_lowercase() } else { id.into() })
}

fn is_uuid(id: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| {
        if matches!(at, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    id.len() == 36 && id.bytes().enumerate().all(fits)
}

fn spelt(id: &str) -> String {
    id.bytes().fold(String::with_capacity(id.len()), |mut spelt, byte| {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => spelt.push(byte.into()),
            _ => spelt += &format!("_{byte:02x}"),
        }
        spelt
    })
}
