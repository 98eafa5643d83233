//! Messages as the wire shows them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::message::hash;
use super::{Batch, Core, Id, Message, Recipient};
use crate::http::rfc3339;

const SHORT_TEXT_BYTES: usize = 768;

impl Core {
    /// A message in a list or frame: the only places where it has its id.
    pub(super) fn item(&self, id: Id, viewer: &str) -> Value {
        let mut item = self.object(id, viewer);
        item["id"] = id.into();
        item
    }

    pub(super) fn object(&self, id: Id, viewer: &str) -> Value {
        let message = self.stored(id);
        let read =
            message.recipients().find(|copy| self.same(&copy.address, viewer)).and_then(|copy| copy.read);
        let files =
            message.attachments.iter().map(|f| json!({"size": f.bytes.len(), "filename": f.filename}));
        let mut object = json!({
            "version": message.version, "has_pid": message.pid.is_some(),
            "has_add_to": !message.batches.is_empty(), "important": message.important,
            "no_reply": message.no_reply, "deflate": false, "pid": message.pid, "from": message.from,
            "to": addresses(&message.to), "to_delivery": deliveries(&message.to),
            "add_to": array_or_null(message.batches.iter().map(|batch| self.batch(id, batch))),
            "time": message.time.map(seconds), "topic": message.topic, "type": message.media_type,
            "size": message.body.len(), "read": read.is_some(), "time_read": read.map(seconds),
            "attachments": array_or_null(files),
        });
        if let Some(text) = text(message).filter(|text| !text.is_empty()) {
            object["short_text"] = text[..text.floor_char_boundary(SHORT_TEXT_BYTES)].into();
        }
        if self.is_new() {
            object["sha256"] = message.time.map(|_| hash(id, None)).into();
            object["psha256"] = message.pid.map(|pid| hash(pid, message.parent_batch)).into();
            object["terminal"] = message.terminal.into();
            object["reaction"] = message.reaction.clone().into();
            object["reactions"] = reactions(message);
            object["trash"] = self.mailbox(viewer).trashed.contains(&id).then_some("message").into();
            object["edit"] = message.edit.into();
            let edit = message.edited.as_ref();
            object["edited"] =
                edit.map(|e| json!({"id": e.id, "time": seconds(e.time), "size": e.body.len()})).into();
        }
        object
    }

    fn batch(&self, id: Id, batch: &Batch) -> Value {
        let mut object = json!({
            "batch_id": batch.id, "add_to_from": batch.by, "to": addresses(&batch.to),
            "to_delivery": deliveries(&batch.to), "time": seconds(batch.time),
        });
        if self.is_new() {
            object["sha256"] = hash(id, Some(batch.id)).into();
        }
        object
    }
}

/// A readable message in `thread/messages`, which omits false and empty members.
pub(super) fn ancestor(message: &Message) -> Value {
    let size = message.current_body().len();
    let mut body = json!({"type": message.media_type, "size": size});
    match text(message) {
        Some(text) => body["text"] = text.into(),
        None => body["download"] = format!("/fmsg/{}/data", message.id).into(),
    }
    let mut object = json!({
        "id": message.id, "visible": true, "pid": message.pid, "from": message.from,
        "to": addresses(&message.to), "time": message.time.map(seconds), "topic": message.topic,
        "type": message.media_type, "size": size, "important": message.important,
        "no_reply": message.no_reply, "terminal": message.terminal, "body": body,
    });
    object.as_object_mut().expect("built as an object").retain(|_, value| *value != false && *value != "");
    object
}

/// Float seconds, to the microsecond.
pub(super) fn seconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e6
}

pub(super) fn text(message: &Message) -> Option<&str> {
    message.media_type.starts_with("text/").then(|| str::from_utf8(message.current_body()).ok())?
}

fn reactions(message: &Message) -> Value {
    let mut people: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (from, emoji) in &message.reactions {
        people.entry(emoji).or_default().push(from);
    }
    people.into_iter().map(|(emoji, from)| json!({"emoji": emoji, "from": from})).collect()
}

/// Reversed, since the real order is not the one submitted.
fn addresses(to: &[Recipient]) -> Value {
    array_or_null(to.iter().rev().map(|copy| copy.address.as_str().into()))
}

fn deliveries(to: &[Recipient]) -> Value {
    array_or_null(to.iter().rev().map(|copy| {
        json!({"addr": copy.address, "time_delivered": copy.delivered.map(rfc3339), "response_code": copy.code})
    }))
}

fn array_or_null(items: impl ExactSizeIterator<Item = Value>) -> Value {
    if items.len() == 0 { Value::Null } else { items.collect() }
}
