//! The twelve `ama_*` operations.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::store::{Refusal, message_text, required, uuid, valid};
use super::threads::Actor;
use super::{AGENT_ID, Core, Mode, OWNER_ID, Thread};
use crate::http::rfc3339;

type Answer = Result<Value, Refusal>;

/// An operation that a client asked for, by REST or by the hosted route, whatever came of it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub mode: Mode,
    pub tool: String,
    /// For REST, gathered from the path, the query and the body.
    pub arguments: Value,
    /// `Idempotency-Key`, or the hosted `idempotency_key` or `tool_call_id`.
    pub key: Option<String>,
    pub delivery_id: Option<String>,
}

impl Core {
    /// Every tool call, oldest first.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        self.tool_calls.clone()
    }

    /// Runs a tool, unless its key has an answer already.
    pub(super) fn call_tool(&mut self, call: ToolCall) -> Answer {
        self.tool_calls.push(call.clone());
        let Some(key) = &call.key else { return self.run(&call) };
        let scope = format!("{} {} {key}", call.delivery_id.as_deref().unwrap_or_default(), call.tool);
        let mut asked = call.arguments.clone();
        asked["read_token"] = Value::Null;
        match self.answers.get(&scope) {
            Some((first, answer)) if *first == asked => Ok(answer.clone()),
            Some(_) => {
                Err(Refusal::new(409, "IDEMPOTENCY_KEY_CONFLICT", "the key was used with another body"))
            }
            None => {
                self.run(&call).inspect(|answer| drop(self.answers.insert(scope, (asked, answer.clone()))))
            }
        }
    }

    fn run(&mut self, call: &ToolCall) -> Answer {
        let arguments = &call.arguments;
        let thread = required(arguments, "thread_id").and_then(|id| self.find_thread(id));
        match call.tool.as_str() {
            "ama_agent_me" => Ok(json!({
                "agent_id": AGENT_ID, "agent_slug": "juno", "agent_display_name": self.actor(AGENT_ID).name,
                "owner_user_id": uuid('9', 1), "owner_user_display_name": self.actor(OWNER_ID).name,
            })),
            "ama_threads_list" => self.list(arguments, |_| true),
            "ama_threads_pending" => self.list(arguments, |thread| thread.unread().next().is_some()),
            "ama_thread_read" => Ok(self.read(thread?)),
            "ama_thread_history" => {
                let messages = &self.threads[thread?].messages;
                let newest = &messages[messages.len().saturating_sub(limit(arguments)?)..];
                Ok(json!({"messages": self.messages_json(newest), "next_cursor": null}))
            }
            "ama_thread_participants" => Ok(self.thread_json(&self.threads[thread?])),
            "ama_thread_send" => self.send(thread?, arguments, call.key.as_deref()),
            "ama_thread_create" => self.create(arguments),
            "ama_thread_invite" => self.invite(thread?, arguments),
            "ama_people_search" => self.search(arguments),
            "ama_thread_memory_read" => Ok(self.memory_json(&self.threads[thread?])),
            "ama_relationship_memory_read" => {
                match (required(arguments, "actor_a_id")?, required(arguments, "actor_b_id")?) {
                    (AGENT_ID, other) | (other, AGENT_ID) => {
                        Ok(self.relationship_json(self.existing(other)?))
                    }
                    _ => Err(Refusal::new(403, "FORBIDDEN", "the caller is neither actor")),
                }
            }
            _ => Err(Refusal::not_found("tool")),
        }
    }

    fn list(&self, arguments: &Value, wanted: impl Fn(&Thread) -> bool) -> Answer {
        let start =
            arguments["cursor"].as_str().map_or(Some(0), |cursor| cursor.strip_prefix("from-")?.parse().ok());
        let (start, limit) = (start.ok_or_else(|| Refusal::invalid("unknown cursor"))?, limit(arguments)?);
        let mut threads: Vec<&Thread> = self.threads.iter().filter(|thread| wanted(thread)).collect();
        threads.sort_by_key(|thread| Reverse(thread.messages.last().map(|message| &message.id)));
        let page = threads.iter().skip(start).take(limit).map(|thread| {
            let (mut row, last, unread) =
                (self.thread_json(thread), thread.messages.last(), thread.unread().count());
            row["last_message_preview"] =
                last.map(|last| last.text.chars().take(100).collect::<String>()).into();
            row["last_message_at"] = last.map(|last| rfc3339(last.time)).into();
            (row["unread_count"], row["needs_attention"]) = (unread.into(), (unread > 0).into());
            row
        });
        let next = Some(start.saturating_add(limit)).filter(|&next| next < threads.len());
        Ok(json!({
            "threads": page.collect::<Value>(),
            "total_unread_count": threads.iter().flat_map(|thread| thread.unread()).count(),
            "next_cursor": next.map(|next| format!("from-{next}")),
        }))
    }

    fn read(&mut self, index: usize) -> Value {
        let token = format!("read-{}", self.hex(16));
        let thread = &self.threads[index];
        let remembered =
            thread.participants.iter().map(|id| self.actor(id)).filter(|actor| actor.memory.is_some());
        let answer = json!({
            "thread_id": thread.id, "messages": self.messages_json(thread.unread()), "read_token": token,
            "last_read_thread_seq": thread.messages.len(), "participants": self.participants_json(thread),
            "thread_memory": thread.memory.as_ref().map(|_| self.memory_json(thread)),
            "relationship_memories": remembered.map(|actor| self.relationship_json(actor)).collect::<Value>(),
        });
        let thread = &mut self.threads[index];
        thread.cursor = thread.messages.len();
        thread.read_tokens.push(token);
        answer
    }

    fn send(&mut self, thread: usize, arguments: &Value, key: Option<&str>) -> Answer {
        valid(arguments.get("content").is_none(), "content is now message_text")?;
        let text = message_text(arguments)?;
        if arguments["attachment_ids"].as_array().is_some_and(|ids| ids.len() > 10) {
            return Err(Refusal::new(400, "TOO_MANY_ATTACHMENTS", "at most 10 attachments"));
        }
        let token = required(arguments, "read_token");
        let token = token.map_err(|refusal| Refusal { code: "READ_TOKEN_REQUIRED", ..refusal })?;
        let fresh = self.threads[thread].read_tokens.iter().position(|issued| issued == token);
        let fresh = fresh.ok_or_else(|| Refusal::new(409, "STALE_READ_TOKEN", "read the thread again"))?;
        self.spend("send")?;
        self.threads[thread].read_tokens.remove(fresh);
        let message = self.append(thread, AGENT_ID, text, key);
        Ok(json!({
            "message_id": message.id, "thread_id": arguments["thread_id"],
            "created_at": rfc3339(message.time),
        }))
    }

    fn create(&mut self, arguments: &Value) -> Answer {
        let others = match arguments.get("participant_actor_id") {
            None => actor_ids(arguments)?,
            Some(_) => {
                valid(arguments.get("participant_actor_ids").is_none(), "give one form of participants")?;
                vec![required(arguments, "participant_actor_id")?]
            }
        };
        others.iter().try_for_each(|id| self.existing(id).map(drop))?;
        self.spend("create")?;
        let thread = match others[..] {
            [other] => {
                let id = self.dm(other);
                self.known_thread(&id)
            }
            _ => self.add_thread(true, arguments["thread_title"].as_str(), &others),
        };
        let mut answer = self.thread_json(&self.threads[thread]);
        (answer["results"], answer["created_at"]) = (json!([]), rfc3339(self.now).into());
        Ok(answer)
    }

    fn invite(&mut self, index: usize, arguments: &Value) -> Answer {
        let ids = actor_ids(arguments)?;
        if !self.threads[index].is_group {
            return Err(Refusal::new(409, "CONFLICT", "only a group takes invitations"));
        }
        let results = ids.into_iter().map(|id| {
            if self.find_actor(id).is_none() {
                return json!({"actor_id": id, "status": "rejected", "reason": "NOT_FOUND"});
            }
            let participants = &mut self.threads[index].participants;
            if participants.iter().any(|present| present == id) {
                return json!({"actor_id": id, "status": "already_present"});
            }
            participants.push(id.into());
            json!({"actor_id": id, "status": "added"})
        });
        let results: Value = results.collect();
        let thread = &self.threads[index];
        Ok(
            json!({"thread_id": thread.id, "participants": self.participants_json(thread), "results": results}),
        )
    }

    fn search(&self, arguments: &Value) -> Answer {
        let (query, kind) = (required(arguments, "query")?.to_lowercase(), arguments["kind"].as_str());
        valid(matches!(kind, None | Some("user" | "agent")), "kind must be user or agent")?;
        let found = self.actors.iter().enumerate().filter(|(_, actor)| {
            kind.is_none_or(|kind| kind == actor.kind) && actor.name.to_lowercase().contains(&query)
        });
        let rows = found.map(|(index, actor)| {
            json!({
                "kind": actor.kind, "actor_id": actor.id, "display_name": actor.name, "description": null,
                "user_id": (actor.kind == "user").then(|| uuid('9', index)),
            })
        });
        Ok(json!({"results": rows.collect::<Value>()}))
    }

    fn existing(&self, id: &str) -> Result<&Actor, Refusal> {
        self.find_actor(id).map(|index| &self.actors[index]).ok_or_else(|| Refusal::not_found("actor"))
    }
}

fn limit(arguments: &Value) -> Result<usize, Refusal> {
    let limit = if arguments["limit"].is_null() { Some(50) } else { arguments["limit"].as_u64() };
    let limit =
        limit.filter(|&limit| limit > 0).ok_or_else(|| Refusal::invalid("limit must be a positive integer"));
    limit.map(|limit| limit as usize)
}

/// One or more distinct bare ids.
fn actor_ids(arguments: &Value) -> Result<Vec<&str>, Refusal> {
    let mut ids = Vec::new();
    for entry in arguments["participant_actor_ids"].as_array().into_iter().flatten() {
        let id = entry.as_str().unwrap_or_default();
        valid(
            !id.trim().is_empty() && !id.contains(':') && !ids.contains(&id),
            "an actor id is blank, prefixed or repeated",
        )?;
        ids.push(id);
    }
    valid(!ids.is_empty(), "participant_actor_ids is required")?;
    Ok(ids)
}
