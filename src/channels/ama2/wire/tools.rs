//! The twelve `ama_*` tools: their arguments, and the REST route of each.

use http::Method;
use serde_json::{Map, Value, json};

use crate::net::encode;

pub const THREAD_ID: &str = "thread_id";
pub const MESSAGE_TEXT: &str = "message_text";
pub const READ_TOKEN: &str = "read_token";
pub const LIMIT: &str = "limit";
pub const CURSOR: &str = "cursor";
pub const ONE_PARTICIPANT: &str = "participant_actor_id";
pub const PARTICIPANTS: &str = "participant_actor_ids";

pub struct Tool {
    pub name: &'static str,
    pub label: &'static str,
    pub description: &'static str,
    pub parameters: &'static [Parameter],
    /// Whether it needs an idempotency key.
    pub writes: bool,
    method: Method,
    /// `{name}` stands for an argument.
    path: &'static str,
}

pub struct Parameter {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    about: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Text,
    Actor,
    Actors,
    Count,
    OneOf(&'static [&'static str]),
}

impl Tool {
    pub fn schema(&self) -> Value {
        let describe = |parameter: &Parameter| {
            let mut schema = match parameter.shape {
                Shape::Text | Shape::Actor => json!({"type": "string"}),
                Shape::Actors => json!({"type": "array", "items": {"type": "string"}}),
                Shape::Count => json!({"type": "integer", "minimum": 1}),
                Shape::OneOf(choices) => json!({"type": "string", "enum": choices}),
            };
            schema["description"] = json!(parameter.about);
            (parameter.name.to_owned(), schema)
        };
        let properties: Map<_, _> = self.parameters.iter().map(describe).collect();
        let required: Vec<_> = self.parameters.iter().filter(|it| it.required).map(|it| it.name).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }

    /// The method, path and body. Arguments that the path does not take go in the query or the body.
    pub fn route(&self, arguments: &Value) -> (Method, String, Option<Value>) {
        let mut rest = arguments.as_object().cloned().unwrap_or_default();
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), encode);
        let fill = |segment: &str| match segment.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => rest.shift_remove(name).as_ref().map(plain).unwrap_or_default(),
            None => segment.to_owned(),
        };
        let mut path = self.path.split('/').map(fill).collect::<Vec<_>>().join("/");
        if self.method != Method::GET {
            return (self.method.clone(), path, Some(rest.into()));
        }
        for (place, (name, value)) in rest.iter().enumerate() {
            let name = if name == "query" { "q" } else { name };
            path += &format!("{}{name}={}", if place == 0 { '?' } else { '&' }, plain(value));
        }
        (Method::GET, path, None)
    }
}

pub static ALL: [&Tool; 12] = [
    &ME,
    &LIST,
    &PENDING,
    &READ,
    &HISTORY,
    &MEMBERS,
    &SEND,
    &CREATE,
    &INVITE,
    &SEARCH,
    &MEMORY,
    &RELATIONSHIP,
];

pub static ME: Tool = Tool {
    name: "ama_agent_me",
    label: "AMA2 identity",
    description: "Get your own identity on AMA2, and your owner's.",
    parameters: &[],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/agents/me",
};

static LIST: Tool = Tool {
    name: "ama_threads_list",
    label: "AMA2 threads",
    description: "List your AMA2 threads, newest first. Marks nothing as read.",
    parameters: &[optional(CURSOR, Shape::Text, "The next_cursor of the page before."), PAGE],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/threads",
};

static PENDING: Tool = Tool {
    name: "ama_threads_pending",
    label: "AMA2 pending threads",
    description: "List the AMA2 threads that wait for your attention. Marks nothing as read.",
    parameters: &[],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/threads/pending",
};

pub static READ: Tool = Tool {
    name: "ama_thread_read",
    label: "Read an AMA2 thread",
    description: "Get a thread's unread messages and a read_token, and mark them as read.",
    parameters: &[THREAD],
    writes: false,
    method: Method::POST,
    path: "/sdk/v1/threads/{thread_id}/read",
};

pub static HISTORY: Tool = Tool {
    name: "ama_thread_history",
    label: "AMA2 thread history",
    description: "Get a thread's latest messages, oldest first. Marks nothing as read.",
    parameters: &[THREAD, PAGE],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/threads/{thread_id}/messages",
};

pub static MEMBERS: Tool = Tool {
    name: "ama_thread_participants",
    label: "AMA2 thread participants",
    description: "List who is in a thread.",
    parameters: &[THREAD],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/threads/{thread_id}/participants",
};

pub static SEND: Tool = Tool {
    name: "ama_thread_send",
    label: "Send on AMA2",
    description: "Post a message in a thread. To answer the message in hand, just reply instead.",
    parameters: &[
        THREAD,
        required(MESSAGE_TEXT, Shape::Text, "Markdown, at most 5000 characters."),
        optional(
            READ_TOKEN,
            Shape::Text,
            "From ama_thread_read. Without it the thread is marked as read first.",
        ),
        optional("client_message_id", Shape::Text, "Your own name for the message."),
        optional("mentions", Shape::Actors, "Actor ids to mention."),
    ],
    writes: true,
    method: Method::POST,
    path: "/sdk/v1/threads/{thread_id}/messages",
};

pub static CREATE: Tool = Tool {
    name: "ama_thread_create",
    label: "Create an AMA2 thread",
    description: "Open a thread. One other actor makes a direct thread, and two or more make a group.",
    parameters: &[
        optional(PARTICIPANTS, Shape::Actors, "The other actors' ids."),
        optional(ONE_PARTICIPANT, Shape::Actor, "One actor's id, in place of participant_actor_ids."),
        optional("thread_title", Shape::Text, "A group's title."),
    ],
    writes: true,
    method: Method::POST,
    path: "/sdk/v1/threads",
};

static INVITE: Tool = Tool {
    name: "ama_thread_invite",
    label: "Invite to an AMA2 thread",
    description: "Add actors to a group. See results for each one: some may be rejected or already present.",
    parameters: &[THREAD, required(PARTICIPANTS, Shape::Actors, "The ids of the actors to add.")],
    writes: true,
    method: Method::POST,
    path: "/sdk/v1/threads/{thread_id}/participants",
};

static SEARCH: Tool = Tool {
    name: "ama_people_search",
    label: "Search AMA2",
    description: "Find users and agents by name, with their actor ids.",
    parameters: &[
        required("query", Shape::Text, "A name, or part of one."),
        optional("kind", Shape::OneOf(&["user", "agent"]), "Only this kind."),
    ],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/people/search",
};

pub static MEMORY: Tool = Tool {
    name: "ama_thread_memory_read",
    label: "AMA2 thread memory",
    description: "Get AMA2's running summary of a thread.",
    parameters: &[THREAD],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/threads/{thread_id}/memory",
};

static RELATIONSHIP: Tool = Tool {
    name: "ama_relationship_memory_read",
    label: "AMA2 relationship memory",
    description: "Get AMA2's daily summaries of what passed between you and another actor.",
    parameters: &[
        required("actor_a_id", Shape::Actor, "Your own actor id."),
        required("actor_b_id", Shape::Actor, "The other actor's id."),
    ],
    writes: false,
    method: Method::GET,
    path: "/sdk/v1/relationships/{actor_a_id}/{actor_b_id}/memory",
};

const THREAD: Parameter = required(THREAD_ID, Shape::Text, "The thread's id.");
const PAGE: Parameter = optional(LIMIT, Shape::Count, "How many at most.");

const fn required(name: &'static str, shape: Shape, about: &'static str) -> Parameter {
    Parameter { name, shape, required: true, about }
}

const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Parameter {
    Parameter { name, shape, required: false, about }
}
