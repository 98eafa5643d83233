//! The routes that write mail: drafts, sending, add-to, reactions and indicators.

use std::time::Duration;

use serde_json::{Value, json};

use super::json::seconds;
use super::message::{hash, parse_hash};
use super::routes::{Call, Outcome, ok, require};
use super::store::{alike, is_on};
use super::{Core, Id, Indicator, Message, Recipient, error};
use crate::http::{Request, Response};

impl Core {
    pub(super) fn create_draft(&mut self, request: &Request, caller: &str) -> Outcome {
        let id = self.create(self.parse_draft(request, caller)?);
        Ok(Response::of_json(201, &json!({"id": id})))
    }

    pub(super) fn replace_draft(&mut self, call: &Call) -> Outcome {
        self.own_draft(call, 403, "sent messages are immutable")?;
        let draft = self.parse_draft(call.request, call.caller)?;
        let Message { id, attachments, .. } = self.remove_draft(call.id);
        self.insert_draft(Message { id, attachments, ..draft });
        ok(json!({"id": id}))
    }

    /// The caller's draft; `status` and `if_sent` are the refusal once it has gone out.
    pub(super) fn own_draft(&self, call: &Call, status: u16, if_sent: &str) -> Result<&Message, Response> {
        let message = self.stored(call.id);
        require(self.same(&message.from, call.caller), 403, "access denied")?;
        require(message.time.is_none(), status, if_sent)?;
        Ok(message)
    }

    pub(super) fn send(&mut self, call: &Call) -> Outcome {
        let draft = self.own_draft(call, 409, "message already sent")?;
        let mut answer = json!({"id": call.id, "time": seconds(self.now)});
        if self.is_new() {
            require(draft.version == 1, 400, "unsupported version")?;
            require(!draft.media_type.is_empty(), 400, "type is required")?;
            self.check_hosts_have_parent(draft)?;
            answer["sha256"] = hash(call.id, None).into();
        }
        self.send_draft(call.id);
        ok(answer)
    }

    pub(super) fn add_recipients(&mut self, call: &Call) -> Outcome {
        let addresses = addresses(&call.request.json()["add_to"], "add_to")?;
        let message = self.stored(call.id);
        let allowed = self.among(call.caller, message.circle(None));
        require(allowed, 403, "only existing participants may add recipients")?;
        if self.is_new() {
            require(!message.terminal, 409, "message is terminal")?;
            let added =
                || message.batches.iter().flat_map(|batch| &batch.to).map(|copy| copy.address.as_str());
            require(
                !addresses.iter().any(|address| self.among(address, added())),
                400,
                "address already added",
            )?;
        }
        let batch = self.add_batch(call.id, call.caller, &addresses);
        let mut answer = json!({"added": addresses.len(), "id": call.id});
        if self.is_new() {
            (answer["batch_id"], answer["sha256"]) = (batch.into(), hash(call.id, Some(batch)).into());
        }
        ok(answer)
    }

    pub(super) fn set_reaction(&mut self, call: &Call) -> Outcome {
        let emoji = emoji(call.request)?;
        let subject = self.readable(call)?;
        require(subject.time.is_some(), 409, "cannot react to a draft")?;
        require(!subject.terminal, 409, "message is terminal")?;
        let carrier = self.carrier(call.id, call.caller, &emoji);
        require(!carrier.to.is_empty(), 409, "message has no other participants")?;
        self.check_hosts_have_parent(&carrier)?;
        let children = self.children.get(&call.id).into_iter().flatten().map(|&child| self.stored(child));
        let latest = children.rev().find(|child| child.reaction.is_some() && alike(&child.from, call.caller));
        let (status, id) = match latest {
            Some(latest) if latest.reaction.as_ref() == Some(&emoji) && !emoji.is_empty() => (200, latest.id),
            _ if emoji.is_empty() && latest.is_none_or(|latest| latest.body.is_empty()) => {
                return ok(json!({"id": null, "time": null, "sha256": null}));
            }
            _ => (201, self.react(call.id, call.caller, &emoji)),
        };
        let time = self.stored(id).time.map(seconds);
        Ok(Response::of_json(status, &json!({"id": id, "time": time, "sha256": hash(id, None)})))
    }

    pub(super) fn indicate(&mut self, call: &Call) -> Outcome {
        let (emoji, ttl) = (emoji(call.request)?, call.request.json()["ttl"].as_u64().unwrap_or(6));
        require(ttl <= 120, 400, "ttl must be at most 120 seconds")?;
        self.readable(call)?;
        let mut recent =
            self.indicators.iter().rev().take_while(|sign| self.now < sign.time + Duration::from_secs(1));
        if emoji.is_empty() || !recent.any(|sign| sign.id == call.id && sign.from == call.caller) {
            self.push("indicator", |core, listener| {
                (is_on(core.stored(call.id), listener) && !alike(listener, call.caller)).then(|| {
                    let root = core.lineage(call.id).last().map(|root| root.id);
                    json!({"id": call.id, "root_id": root, "from": call.caller, "emoji": emoji, "ttl": ttl})
                })
            });
            self.indicators.push(Indicator {
                id: call.id,
                from: call.caller.into(),
                emoji,
                ttl,
                time: self.now,
            });
        }
        Ok(Response::empty(202))
    }

    fn parse_draft(&self, request: &Request, caller: &str) -> Result<Message, Response> {
        let body = request.json();
        require(body.is_object(), 400, "invalid JSON body")?;
        let text = |name| member(&body, name, "string", Value::as_str).map(String::from);
        let flag = |name| member(&body, name, "bool", Value::as_bool);
        let mut draft = Message {
            version: member(&body, "version", "int", Value::as_u64)?,
            from: text("from")?,
            topic: text("topic")?,
            media_type: text("type")?,
            body: text("data")?.into(),
            important: flag("important")?,
            no_reply: flag("no_reply")?,
            terminal: self.is_new() && flag("terminal")?,
            ..Message::default()
        };
        require(self.same(&draft.from, caller), 403, "from address must match authenticated user")?;
        draft.to = addresses(&body["to"], "to")?.iter().map(|address| Recipient::new(address)).collect();
        require(draft.body.len() <= self.config.max_part, 413, "message data exceeds maximum size")?;
        if !body["pid"].is_null() {
            require(draft.topic.is_empty(), 400, "topic must be empty when pid is supplied")?;
            let (pid, batch) = self.find_parent(&body, caller)?;
            (draft.pid, draft.parent_batch) = (Some(pid), batch);
            self.check_reply(&draft, self.stored(pid))?;
        }
        let storable = draft.topic.chars().count() <= 255 && !draft.topic.contains('\0');
        require(storable, 500, "failed to create message")?;
        Ok(draft)
    }

    fn find_parent(&self, body: &Value, caller: &str) -> Result<(Id, Option<u64>), Response> {
        let named = match body["pid"].as_str() {
            Some(text) if self.takes_as_hash(text) => parse_hash(text),
            _ => Some((member(body, "pid", "int64", Value::as_i64)? as Id, None)),
        };
        let found = named.filter(|&(pid, _)| self.exists_for(pid, caller));
        found.ok_or_else(|| error(400, &format!("PID {} not found", body["pid"])))
    }

    fn check_reply(&self, reply: &Message, parent: &Message) -> Result<(), Response> {
        if !self.is_new() {
            return require(parent.time.is_some(), 500, "failed to create message");
        }
        let belongs = |address: &str| self.among(address, parent.circle(reply.parent_batch));
        require(belongs(&reply.from), 403, "not a participant of the parent")?;
        require(parent.time.is_some(), 409, "parent is a draft")?;
        require(!parent.terminal, 409, "parent is terminal")?;
        let strangers = reply.to.iter().any(|copy| !belongs(&copy.address));
        require(!strangers, 409, "reply recipients must be participants of the parent")
    }

    fn check_hosts_have_parent(&self, reply: &Message) -> Result<(), Response> {
        let Some(parent) = reply.pid.map(|pid| self.stored(pid)) else { return Ok(()) };
        let reachable = reply.to.iter().all(|copy| self.host_can_have(parent, &copy.address));
        require(reachable, 409, "a recipient's host does not have the parent message")
    }
}

/// A member as Go decodes it: missing or null is the zero value, and another type is an error.
fn member<'a, T: Default>(
    body: &'a Value,
    name: &str,
    kind: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<T, Response> {
    let found = match &body[name] {
        Value::Null => return Ok(T::default()),
        Value::String(_) => "string",
        Value::Number(_) => "number",
        _ => "value",
    };
    read(&body[name]).ok_or_else(|| {
        let field = format!("Go struct field messageInput.Message.{name} of type {kind}");
        error(400, &format!("json: cannot unmarshal {found} into {field}"))
    })
}

fn addresses(list: &Value, name: &str) -> Result<Vec<String>, Response> {
    let list = list.as_array().map(Vec::as_slice).unwrap_or_default();
    require(!list.is_empty(), 400, &format!("{name} list must not be empty"))?;
    let parse = |entry: &Value| match entry.as_str() {
        Some(address) if address.strip_prefix('@').is_some_and(|rest| rest.contains('@')) => {
            Ok(address.into())
        }
        _ => Err(error(400, &format!("invalid {name} address: {entry}"))),
    };
    list.iter().map(parse).collect()
}

/// The request's one emoji, or `""` to clear.
fn emoji(request: &Request) -> Result<String, Response> {
    let body = request.json();
    let emoji = member(&body, "emoji", "string", Value::as_str)?;
    let valid = emoji.is_empty() || emoji.len() <= 64 && emoji.split('\u{200d}').all(is_one_picture);
    require(body.is_object() && valid, 400, "emoji must be a single emoji")?;
    Ok(emoji.into())
}

/// Judges by Unicode block, which is near enough to tell one emoji from text or from two.
fn is_one_picture(part: &str) -> bool {
    let is_modifier = |c: &u32| matches!(c, 0xfe0f | 0x1f3fb..=0x1f3ff | 0xe0020..=0xe007f);
    let points: Vec<u32> = part.chars().map(u32::from).filter(|c| !is_modifier(c)).collect();
    matches!(
        points[..],
        [0xa9 | 0xae | 0x203c..=0x3299 | 0x1f000..=0x1faff] | [0x1f1e6..=0x1f1ff, 0x1f1e6..=0x1f1ff] | [_, 0x20e3]
    )
}
