//! Running an `ama_*` tool for the agent: its checks, a guest's limits, and the route that it takes.

use serde_json::{Map, Value, json};

use super::api::{Api, Scope};
use super::deliveries::stored;
use super::wire::frames::Refusal;
use super::wire::tools::{self, ONE_PARTICIPANT, PARTICIPANTS, Parameter, Shape, THREAD_ID, Tool};
use super::wire::{MAX_MESSAGE, bare_actor, routes};
use super::{Ama2, NAME, policy};
use crate::engine::tag;
use crate::failure::Failure;
use crate::office::{ToolCall, Turn, lock};
use crate::redact::redact;
use crate::text::{Unit, one_line};

impl Ama2 {
    pub(super) fn run_tool(&self, call: &ToolCall) -> Result<Value, Failure> {
        let tool = tools::ALL.iter().find(|tool| tool.name == call.tool).ok_or_else(|| call.unknown())?;
        let arguments =
            checked(tool, &call.args).map_err(|why| Failure::invalid(format!("{}: {why}", tool.name)))?;
        call.guest_turn().map(|turn| confine(tool, &arguments, turn)).transpose()?;
        if tool.writes && self.office.peek(|engine| engine.is_cooling_down(NAME))? {
            return Err(Failure::transient("circuit_open: sends to AMA2 keep failing"));
        }
        let (admitted, in_flight) = lock(&self.calls).clone();
        let overflow = || Failure::transient("queue_overflow: too many calls to AMA2 are waiting (inFlight)");
        let _room = (admitted.try_take(1).ok_or_else(overflow)?, in_flight.take(1));
        let mut answer = self.route(tool, &arguments, call)?;
        if call.guest_turn().is_some() {
            routes::drop_relationships(&mut answer);
        }
        Ok(answer)
    }

    fn route(&self, tool: &Tool, arguments: &Value, call: &ToolCall) -> Result<Value, Refusal> {
        // Models number their calls afresh, so the key also names the turn's message.
        let message = call.turn.as_ref().map(|turn| format!("{} {}", turn.order.entry, turn.mail.reference));
        let key = format!("clawpost-{:016x}", tag(&[&message.unwrap_or_default(), tool.name, &call.key]));
        let run = |api: &Api, delivery: Option<&_>| {
            let scope = Scope { key: &key, delivery };
            match tool.name == tools::SEND.name && arguments.get(tools::READ_TOKEN).is_none() {
                true => api.read_then_send(arguments.clone(), scope),
                false => api.call(tool, arguments, scope),
            }
        };
        if !(tool.writes && self.config().is_hosted()) {
            return run(&self.api()?, None);
        }
        match call.turn.as_ref().filter(|turn| turn.mail.channel == NAME && turn.mail.key.is_some()) {
            Some(turn) => {
                let first = stored(&turn.mail)?.routing;
                self.under_lease(turn.order.entry, &first, |routing| run(&self.api()?, Some(routing)))
            }
            None => run(&self.rest(&format!("{} outside a delivery", tool.name))?, None),
        }
    }
}

/// What the plugin registers.
pub fn descriptions() -> Value {
    let describe = |tool: &&Tool| json!({"name": tool.name, "label": tool.label, "description": tool.description, "parameters": tool.schema()});
    tools::ALL.iter().map(describe).collect()
}

fn confine(tool: &Tool, arguments: &Value, turn: &Turn) -> Result<(), Failure> {
    let own_thread = arguments[THREAD_ID] == stored(&turn.mail)?.routing.thread_id.as_str();
    match policy::THREAD_TOOLS.iter().any(|allowed| allowed.name == tool.name) {
        true if own_thread => Ok(()),
        _ if tool.name == tools::ME.name => Ok(()),
        _ => Err(Failure::refused(format!("{}: a guest's turn reaches only its own thread", tool.name))),
    }
}

/// The arguments as the server should get them. What only it can judge, such as whether an actor exists, is left to it.
fn checked(tool: &Tool, given: &Value) -> Result<Value, String> {
    let given = given.as_object().ok_or("the arguments must be an object")?;
    if let Some(name) = given.keys().find(|name| tool.parameters.iter().all(|known| known.name != *name)) {
        return Err(format!("there is no argument {}", one_line(name, 60)));
    }
    let mut arguments = Map::new();
    for parameter in tool.parameters {
        let name = parameter.name;
        // Models fill in what they mean to leave out.
        let is_given = |value: &&Value| {
            !value.is_null() && (parameter.required || parameter.shape == Shape::Actor || **value != "")
        };
        match given.get(name).filter(is_given) {
            Some(value) => {
                _ = arguments
                    .insert(name.into(), shaped(parameter, value).map_err(|why| format!("{name} {why}"))?)
            }
            None if parameter.required => return Err(format!("{name} is required")),
            None => {}
        }
    }
    if tool.name == tools::CREATE.name
        && arguments.contains_key(ONE_PARTICIPANT) == arguments.contains_key(PARTICIPANTS)
    {
        return Err(format!("give either {PARTICIPANTS} or {ONE_PARTICIPANT}"));
    }
    let text = arguments.get(tools::MESSAGE_TEXT).and_then(Value::as_str).unwrap_or_default();
    if Unit::Utf16.count(text) > MAX_MESSAGE {
        return Err(format!(
            "{} is longer than {MAX_MESSAGE} characters; send it in parts",
            tools::MESSAGE_TEXT
        ));
    }
    Ok(arguments.into())
}

fn shaped(parameter: &Parameter, value: &Value) -> Result<Value, String> {
    let text = |value: &Value| match value.as_str() {
        Some(text) if text.trim().is_empty() => Err("must not be blank".to_owned()),
        // A read token is the server's own, and may well look like a credential.
        Some(text) if parameter.name == tools::READ_TOKEN || parameter.name == tools::CURSOR => {
            Ok(text.to_owned())
        }
        Some(text) => Ok(redact(text).into_owned()),
        None => Err("must be text".into()),
    };
    let actor = |value: &Value| text(&json!(value.as_str().map(|id| bare_actor(id.trim()))));
    Ok(match parameter.shape {
        Shape::Text => text(value)?.into(),
        Shape::Actor => actor(value)?.into(),
        Shape::Count => {
            value.as_u64().filter(|count| *count > 0).ok_or("must be a whole number from 1")?.into()
        }
        Shape::OneOf(choices) if choices.iter().any(|choice| value == choice) => value.clone(),
        Shape::OneOf(choices) => return Err(format!("must be one of: {}", choices.join(", "))),
        Shape::Actors => {
            let ids =
                value.as_array().ok_or("must be a list")?.iter().map(actor).collect::<Result<Vec<_>, _>>()?;
            let distinct: std::collections::HashSet<_> = ids.iter().map(|id| id.to_lowercase()).collect();
            match ids.len() {
                0 if parameter.name == PARTICIPANTS => return Err("must not be empty".into()),
                count if count > distinct.len() => return Err("must not repeat an id".into()),
                _ => ids.into(),
            }
        }
    })
}
