//! The route table, and the routes that read or file mail.

use serde_json::{Value, json};

use super::auth::bearer;
use super::json::{ancestor, seconds, text};
use super::message::parse_hash;
use super::store::{alike, is_on};
use super::{Core, Id, Message};
use crate::http::{Request, Response};

/// A success, or a refusal that `?` passes up.
pub(super) type Outcome = Result<Response, Response>;

/// A request about one message that exists.
pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub caller: &'a str,
    pub id: Id,
}

/// An error in the host's own shape, also for use in a fault.
pub fn error(status: u16, text: &str) -> Response {
    Response::of_json(status, &json!({"error": text}))
}

pub(super) fn ok(body: Value) -> Outcome {
    Ok(Response::of_json(200, &body))
}

pub(super) fn require(condition: bool, status: u16, text: &str) -> Result<(), Response> {
    if condition { Ok(()) } else { Err(error(status, text)) }
}

impl Core {
    pub(super) fn route(&mut self, request: &Request) -> Outcome {
        let segments: Vec<&str> = request.path().split('/').skip(1).collect();
        let new = self.is_new();
        let caller = bearer(request).and_then(|token| self.caller(token));
        let (id, rest) = match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["healthz"]) if new => return ok(json!({"status": "ok"})),
            ("GET", ["fmsg", ""]) => return Ok(Response::empty(301).with_header("Location", "/fmsg")),
            ("POST", ["fmsg", "token"]) => return self.exchange(request),
            ("GET", ["fmsg", "ws"]) => return self.upgrade(request),
            ("GET", ["fmsg"]) => return self.list_inbox(request, &caller?),
            ("GET", ["fmsg", "sent"]) => return self.list_sent(request, &caller?),
            ("POST", ["fmsg"]) => return self.create_draft(request, &caller?),
            (_, ["fmsg", id, rest @ ..]) => (id, rest),
            _ => return Err(no_route()),
        };
        let handler: fn(&mut Self, &Call) -> Outcome = match (request.method.as_str(), rest) {
            ("GET", []) => Self::get,
            ("PUT", []) => Self::replace_draft,
            ("DELETE", []) => Self::delete,
            ("GET", ["data"]) => Self::download_body,
            ("POST", ["attach"]) => Self::upload,
            ("GET", ["attach", _]) => Self::download_attachment,
            ("DELETE", ["attach", _]) => Self::delete_attachment,
            ("POST", ["send"]) => Self::send,
            ("POST", ["read"]) => Self::read,
            ("POST", ["add-to"]) => Self::add_recipients,
            ("POST", ["restore"]) if new => Self::restore,
            ("POST", ["react"]) if new => Self::set_reaction,
            ("POST", ["indicate"]) if new => Self::indicate,
            ("GET", ["thread", "messages"]) if new => Self::thread,
            _ => return Err(no_route()),
        };
        let caller = &caller?;
        let number = id.parse::<i64>().ok().filter(|&number| number > 0).map(|number| number as Id);
        require(number.is_some() || self.takes_as_hash(id), 400, "invalid message id")?;
        let id = number.or_else(|| Some(parse_hash(id)?.0)).filter(|&id| self.exists_for(id, caller));
        handler(self, &Call { request, caller, id: id.ok_or_else(|| error(404, "message not found"))? })
    }

    pub(super) fn takes_as_hash(&self, text: &str) -> bool {
        self.is_new() && text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    pub(super) fn exists_for(&self, id: Id, caller: &str) -> bool {
        self.messages.contains_key(&id) && !self.mailbox(caller).purged.contains(&id)
    }

    /// The message, if the caller may read it.
    pub(super) fn readable(&self, call: &Call) -> Result<&Message, Response> {
        let message = self.stored(call.id);
        let hidden = self.is_new() && message.time.is_none() && !self.same(&message.from, call.caller);
        require(!hidden && self.among(call.caller, message.participants()), 403, "access denied")?;
        Ok(message)
    }

    /// The message and its ancestors, nearest first.
    pub(super) fn lineage(&self, id: Id) -> impl Iterator<Item = &Message> {
        std::iter::successors(self.messages.get(&id), |message| self.messages.get(&message.pid?))
    }

    fn upgrade(&mut self, request: &Request) -> Outcome {
        let token = request.bearer().map(String::from).or_else(|| request.query("access_token"));
        let address = self.caller(&token.ok_or_else(|| error(401, "missing access token"))?)?;
        if !request.is_upgrade() {
            return Err(Response::plain(400, "Bad Request"));
        }
        Ok(Response::upgrade(self.open_socket(address)))
    }

    fn list_inbox(&self, request: &Request, caller: &str) -> Outcome {
        self.page(request, caller, &self.mailbox(caller).inbox, |entry| entry.1)
    }

    fn list_sent(&self, request: &Request, caller: &str) -> Outcome {
        self.page(request, caller, &self.mailbox(caller).authored, |&id| id)
    }

    fn page<T>(&self, request: &Request, caller: &str, list: &[T], id: impl Fn(&T) -> Id) -> Outcome {
        let number = |name: &str, default: usize, least: usize| {
            let given = request.query(name).map_or(Some(default), |text| text.parse().ok());
            given.filter(|&number| number >= least).ok_or_else(|| error(400, &format!("invalid {name}")))
        };
        let (limit, offset) =
            (number("limit", 20, 1)?.min(self.config.longest_page), number("offset", 0, 0)?);
        let trashed = &self.mailbox(caller).trashed;
        let ids: Vec<Id> = if trashed.is_empty() || request.query("trash").as_deref() == Some("include") {
            list[..list.len().saturating_sub(offset)].iter().rev().take(limit).map(id).collect()
        } else {
            list.iter().rev().map(id).filter(|id| !trashed.contains(id)).skip(offset).take(limit).collect()
        };
        ok(ids.into_iter().map(|id| self.item(id, caller)).collect())
    }

    fn get(&mut self, call: &Call) -> Outcome {
        let message = self.stored(call.id);
        // Of the old generation's routes, only this one lets a differently cased recipient in.
        if self.is_new() || !is_on(message, call.caller) {
            self.readable(call)?;
        }
        let mut object = self.object(call.id, call.caller);
        if alike(&message.from, call.caller) {
            (object["read"], object["time_read"]) = (false.into(), Value::Null);
        }
        ok(object)
    }

    fn read(&mut self, call: &Call) -> Outcome {
        let copy = self.stored(call.id).recipients().find(|copy| self.same(&copy.address, call.caller));
        let copy =
            copy.filter(|_| self.readable(call).is_ok()).ok_or_else(|| error(404, "message not found"))?;
        let time = copy.read.unwrap_or(self.now);
        if self.stored(call.id).time.is_none() {
            self.violations.push(format!("{} marked draft {} read", call.caller, call.id));
        }
        self.mark_read(call.id, call.caller);
        ok(json!({"id": call.id, "time_read": seconds(time)}))
    }

    fn delete(&mut self, call: &Call) -> Outcome {
        if !self.is_new() || self.stored(call.id).time.is_none() {
            self.own_draft(call, 403, "sent messages cannot be deleted")?;
            self.remove_draft(call.id);
            return Ok(Response::empty(204));
        }
        self.readable(call)?;
        self.violations.push(format!("{} deleted sent message {}", call.caller, call.id));
        if call.request.query("permanent").as_deref() == Some("true") {
            self.purge(call.id, call.caller);
            return ok(json!({"id": call.id, "trash": "purged"}));
        }
        self.trash(call.id, call.caller);
        ok(json!({"id": call.id, "trash": "message"}))
    }

    fn restore(&mut self, call: &Call) -> Outcome {
        self.readable(call)?;
        self.mailbox_mut(call.caller).trashed.remove(&call.id);
        self.push_message("trash", call.id, |_, listener| alike(listener, call.caller));
        ok(json!({"id": call.id, "trash": null}))
    }

    fn thread(&mut self, call: &Call) -> Outcome {
        self.readable(call)?;
        let coded = |status, text, code| Response::of_json(status, &json!({"error": text, "code": code}));
        let line: Vec<&Message> = self.lineage(call.id).take(101).collect();
        if line.len() > 100 {
            return Err(coded(422, "thread is too deep", "thread_too_deep"));
        }
        let visible =
            |message: &Message| is_on(message, call.caller) && self.exists_for(message.id, call.caller);
        if line.iter().filter(|m| visible(m)).filter_map(|m| text(m)).map(str::len).sum::<usize>() > 32 << 20
        {
            return Err(coded(413, "thread is too large", "thread_too_large"));
        }
        let messages = line.iter().rev().map(|&message| match visible(message) {
            true => ancestor(message),
            false => json!({"id": message.id, "visible": false}),
        });
        ok(json!({
            "root_id": line.last().map(|root| root.id), "trigger_id": call.id,
            "complete": line.iter().all(|message| visible(message)), "messages": messages.collect::<Value>(),
        }))
    }
}

fn no_route() -> Response {
    Response::plain(404, "404 page not found")
}
