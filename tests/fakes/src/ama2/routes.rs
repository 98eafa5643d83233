//! The route table. The REST routes and the hosted route lead to the same tools.

use serde_json::{Value, json};

use super::auth::{AGENT_TOKEN, HOSTED_CREDENTIAL, SETUP_TOKEN, whole_seconds};
use super::store::{Refusal, required, valid};
use super::{Core, Mode, OWNER_ID, ToolCall};
use crate::http::{Request, Response, decode};

const WRITING_TOOLS: [&str; 3] = ["ama_thread_create", "ama_thread_send", "ama_thread_invite"];
const BLOCKED_WHEN_HOSTED: [&str; 7] = [
    "ama_owner_",
    "ama_profile_",
    "ama_billing_",
    "ama_permission_",
    "ama_friend_",
    "ama_friends_",
    "ama_external_channel_",
];

/// An error in the backend's own shape, also for use in a fault.
pub fn error(status: u16, code: &str, message: &str) -> Response {
    Response::of_json(status, &json!({"code": code, "message": message}))
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let response = error(refusal.status, refusal.code, &refusal.message);
        match refusal.retry_after {
            Some(pause) => response.with_header("Retry-After", &whole_seconds(pause).to_string()),
            None => response,
        }
    }
}

impl Core {
    pub(super) fn route(&mut self, request: &Request) -> Result<Response, Refusal> {
        if let Some(mode) = Mode::BOTH.into_iter().find(|mode| mode.socket_path() == request.path()) {
            return self.open_channel(request, mode);
        }
        let segments: Vec<&str> = request.path().split('/').skip(1).collect();
        let answer = match (request.method.as_str(), segments.as_slice()) {
            ("POST", ["public", "v1", rest @ ..]) => self.public_route(rest, &body(request)?)?,
            ("POST", ["runtime", "v1", "hosted-agents", "tools", tool]) => self.hosted_tool(request, tool)?,
            ("GET", ["sdk", "v1", "owner", "agents"]) => {
                self.authenticate(request, SETUP_TOKEN)?;
                self.owned_agents()
            }
            ("POST", ["sdk", "v1", "owner", "external-agents", "tokens"]) => {
                self.authenticate(request, SETUP_TOKEN)?;
                self.mint(&body(request)?)?
            }
            ("GET", ["sdk", "v1", "owner", "me"]) => {
                self.authenticate(request, AGENT_TOKEN)?;
                json!({"owner_actor_id": OWNER_ID, "owner_display_name": self.actor(OWNER_ID).name})
            }
            (_, ["sdk", "v1", rest @ ..]) => self.rest_tool(request, rest)?,
            _ => return Err(Refusal::not_found("route")),
        };
        Ok(Response::of_json(200, &answer))
    }

    fn rest_tool(&mut self, request: &Request, path: &[&str]) -> Result<Value, Refusal> {
        self.authenticate(request, AGENT_TOKEN)?;
        let tool = match (request.method.as_str(), path) {
            ("GET", ["agents", "me"]) => "ama_agent_me",
            ("GET", ["threads"]) => "ama_threads_list",
            ("POST", ["threads"]) => "ama_thread_create",
            ("GET", ["threads", "pending"]) => "ama_threads_pending",
            ("POST", ["threads", _, "read"]) => "ama_thread_read",
            ("GET", ["threads", _, "messages"]) => "ama_thread_history",
            ("POST", ["threads", _, "messages"]) => "ama_thread_send",
            ("GET", ["threads", _, "participants"]) => "ama_thread_participants",
            ("POST", ["threads", _, "participants"]) => "ama_thread_invite",
            ("GET", ["threads", _, "memory"]) => "ama_thread_memory_read",
            ("GET", ["people", "search"]) => "ama_people_search",
            ("GET", ["relationships", _, _, "memory"]) => "ama_relationship_memory_read",
            _ => return Err(Refusal::not_found("route")),
        };
        let mut arguments = if request.method == "POST" { body(request)? } else { json!({}) };
        for (parameter, name) in [("q", "query"), ("kind", "kind"), ("cursor", "cursor"), ("limit", "limit")]
        {
            if let Some(value) = request.query(parameter) {
                arguments[name] =
                    value.parse::<u64>().ok().filter(|_| name == "limit").map_or(value.into(), Value::from);
            }
        }
        match path {
            ["threads", id, _] => arguments["thread_id"] = decode(id).into(),
            ["relationships", a, b, _] => {
                (arguments["actor_a_id"], arguments["actor_b_id"]) = (decode(a).into(), decode(b).into());
            }
            _ => {}
        }
        let key = request.header("idempotency-key").filter(|key| !key.is_empty()).map(String::from);
        valid(key.is_some() || tool != "ama_thread_send", "the Idempotency-Key header is required")?;
        self.call_tool(ToolCall {
            mode: Mode::SelfHosted,
            tool: tool.into(),
            arguments,
            key,
            delivery_id: None,
        })
    }

    fn hosted_tool(&mut self, request: &Request, tool: &str) -> Result<Value, Refusal> {
        self.authenticate(request, HOSTED_CREDENTIAL)?;
        if BLOCKED_WHEN_HOSTED.iter().any(|prefix| tool.starts_with(prefix)) {
            return Err(Refusal::new(403, "FORBIDDEN", "this tool is not allowed in a hosted runtime"));
        }
        let body = body(request)?;
        valid(body["arguments"].is_object(), "arguments is required")?;
        let (mut key, mut delivery_id) = (None, None);
        if WRITING_TOOLS.contains(&tool) {
            key =
                Some(required(&body, "idempotency_key").or_else(|_| required(&body, "tool_call_id"))?.into());
            let (index, attempt) = self.claimed_attempt(&body)?;
            self.check_current(index, attempt)?;
            delivery_id = Some(self.deliveries.all[index].id.clone());
        }
        let arguments = body["arguments"].clone();
        self.call_tool(ToolCall { mode: Mode::Hosted, tool: tool.into(), arguments, key, delivery_id })
    }
}

fn body(request: &Request) -> Result<Value, Refusal> {
    let is_json = request.header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
    let body = Some(request.json()).filter(|body| is_json && body.is_object());
    body.ok_or_else(|| Refusal::new(400, "BAD_REQUEST", "the body must be a JSON object, and typed so"))
}
