//! What the agent may ask for, and what a guest's turn may not.

use std::io;
use std::sync::Arc;

use crossbeam_channel::Sender;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::outgoing::Outgoing;
use super::uploads::{self, Claim, Uploads};
use super::{Shared, connection};
use crate::agent::wire::{CHUNK, Content, EndOutcome, Request};
use crate::engine::{Accepted, Engine, Letter, TurnEnd};
use crate::failure::Failure;
use crate::office::{Address, Allowance, Channel, Message, Permit, ToolCall, Turn, lock, send_key};
use crate::redact::redact;

/// How much may wait to be written before the agent's next request has to.
const UNWRITTEN_BYTES: usize = 2 << 20;
const BYTES_PER_ANSWER: usize = 1 << 10;
/// A request with a longer id gets no answer.
const LONGEST_ID: usize = 256;
const MOST_CALLS: usize = 64;

pub struct Requests {
    shared: Arc<Shared>,
    link: u64,
    uploads: Uploads,
    unwritten: Allowance,
    calls: Allowance,
}

/// The way back to the agent, for one request.
struct Answer {
    outgoing: Sender<Outgoing>,
    link: u64,
    id: Value,
    room: Permit,
}

/// What a request comes to.
enum Action {
    Answer(Value),
    /// Answered after the commit. The number is about how much it writes.
    Record(usize, Decision),
    Call(Arc<dyn Channel>, ToolCall, Permit),
}

type Decision = Box<dyn FnOnce(&mut Engine) -> Result<Value, Failure> + Send>;

impl Requests {
    pub fn new(shared: Arc<Shared>, link: u64) -> Self {
        let (unwritten, calls) = (Allowance::new(UNWRITTEN_BYTES), Allowance::new(MOST_CALLS));
        Self { shared, link, uploads: Uploads::default(), unwritten, calls }
    }

    /// An error closes the link: a line that is not even a JSON object has no id to answer to.
    pub fn handle(&mut self, line: &[u8]) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Numbered<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
        }
        let not_json = |error: serde_json::Error| {
            io::Error::other(format!("a line is not a JSON object, at column {}", error.column()))
        };
        let Numbered { id } = serde_json::from_slice(line).map_err(not_json)?;
        let id = id.filter(|id| id.get().len() <= LONGEST_ID).and_then(|id| id.get().parse().ok());
        let request = Request::parse(line);
        let size = if matches!(request, Ok(Request::Read { .. })) { CHUNK } else { BYTES_PER_ANSWER };
        let room = self.unwritten.take(size);
        let answer =
            id.map(|id| Answer { outgoing: self.shared.outgoing.clone(), link: self.link, id, room });
        let give = move |result| answer.into_iter().for_each(|answer| answer.give(&result));
        match request.and_then(|request| self.judge(request)) {
            Err(failure) => give(Err(failure)),
            Ok(Action::Answer(result)) => give(Ok(result)),
            Ok(Action::Record(bytes, decide)) => {
                self.shared.office.post_then(self.shared.office.reserve(bytes), decide, give)
            }
            Ok(Action::Call(channel, call, permit)) => self.shared.callers.run(move || {
                give(channel.call(&call));
                drop(permit);
            }),
        }
        Ok(())
    }

    fn judge(&mut self, request: Request) -> Result<Action, Failure> {
        match request {
            Request::Hello(hello) => {
                connection::heed(&self.shared, hello);
                Ok(record(|_| Ok(json!({}))))
            }
            Request::Reply { turn, index, last, content } => self.reply(turn, index, last, content),
            Request::Tool { turn } => Ok(record(move |engine| engine.tool_ran(&turn).map(|()| json!({})))),
            Request::End { turn, outcome, error, tool_ran } => Ok(record(move |engine| {
                if tool_ran {
                    let _ = engine.tool_ran(&turn);
                }
                engine.end_turn(
                    &turn,
                    match outcome {
                        EndOutcome::Done => TurnEnd::Done,
                        EndOutcome::Silent => TurnEnd::Silent,
                        EndOutcome::Error => {
                            TurnEnd::Error(error.unwrap_or_else(|| "the agent gave no reason".into()))
                        }
                        EndOutcome::Lost => TurnEnd::Lost,
                    },
                );
                Ok(json!({}))
            })),
            Request::Send { key, channel, turn, address, content } => {
                self.send(&key, &channel, turn, &address, content)
            }
            Request::Call { key, channel, tool, args, turn, owner } => {
                let turn = turn.map(|turn| self.acting_turn(&turn)).transpose()?;
                let stays_home = |turn: &Arc<Turn>| turn.order.owner || turn.mail.channel == channel;
                if !turn.as_ref().map_or(owner, stays_home) {
                    return Err(not_for_guests());
                }
                let busy =
                    || Failure::transient(format!("queue_overflow: {MOST_CALLS} tool calls are under way"));
                let permit = self.calls.try_take(1).ok_or_else(busy)?;
                let args = if args.is_null() { json!({}) } else { args };
                Ok(Action::Call(
                    self.shared.switchboard.named(&channel)?,
                    ToolCall { tool, args, key, turn },
                    permit,
                ))
            }
            Request::Read { file, offset } => uploads::read(&self.shared, &file, offset).map(Action::Answer),
            Request::Write { data, upload } => {
                self.uploads.write(&self.shared, upload.as_ref(), &data).map(Action::Answer)
            }
            Request::Unknown => Err(Failure::invalid("there is no request of that type")),
        }
    }

    fn reply(&mut self, name: String, index: u32, last: bool, content: Content) -> Result<Action, Failure> {
        let turn = self.turn(&name)?;
        let channel = self.shared.switchboard.channel(&turn.mail.channel)?;
        // A reply can attach any file on the agent's host, unless the gateway confines it to the workspace.
        let trusted =
            turn.order.owner || (lock(&self.shared.guests).files && lock(&self.shared.status).workspace_only);
        let limit =
            if trusted { Ok(channel.profile().max_file) } else { Err("files are withheld from guests") };
        let (message, files) = self.uploads.message(content, limit)?;
        if message.is_blank() {
            return Ok(Action::Answer(json!({})));
        }
        Self::enqueue(
            message,
            files,
            |message| channel.reply(&turn, message),
            move |engine, letter| {
                let accepted = engine.reply(&name, index, letter)?;
                if last {
                    engine.end_turn(&name, TurnEnd::Done);
                }
                Ok(accepted)
            },
        )
    }

    fn send(
        &mut self,
        key: &str,
        channel: &str,
        turn: Option<String>,
        address: &Address,
        content: Content,
    ) -> Result<Action, Failure> {
        if turn.map(|turn| self.acting_turn(&turn)).transpose()?.is_some_and(|turn| !turn.order.owner) {
            return Err(not_for_guests());
        }
        let channel = self.shared.switchboard.named(channel)?;
        let (message, files) = self.uploads.message(content, Ok(channel.profile().max_file))?;
        if message.is_blank() {
            return Err(Failure::invalid("the message is empty"));
        }
        let key = Some(send_key("link", key, &[]));
        Self::enqueue(
            message,
            files,
            |message| channel.compose(address, message),
            move |engine, letter| engine.post(Letter { key, ..letter }),
        )
    }

    fn enqueue(
        message: Message,
        files: Claim,
        compose: impl FnOnce(Message) -> Result<Letter, Failure>,
        post: impl FnOnce(&mut Engine, Letter) -> Result<Accepted, Failure> + Send + 'static,
    ) -> Result<Action, Failure> {
        let bytes = message.text().len();
        let letter = compose(message);
        Ok(Action::Record(
            bytes,
            Box::new(move |engine| {
                let accepted = letter.and_then(|letter| post(engine, letter));
                files.settle(accepted.as_ref().copied());
                Ok(json!({"messageId": accepted?.entry().map_or("stored".into(), |entry| entry.to_string())}))
            }),
        ))
    }

    fn turn(&self, name: &str) -> Result<Arc<Turn>, Failure> {
        lock(&self.shared.turns).get(name).cloned().ok_or_else(|| Failure::refused("that turn is over"))
    }

    /// A turn that acts on the world has run a tool, whether or not its agent said so.
    fn acting_turn(&self, name: &str) -> Result<Arc<Turn>, Failure> {
        let (turn, name) = (self.turn(name)?, name.to_owned());
        self.shared.office.call(move |engine| engine.tool_ran(&name))??;
        Ok(turn)
    }
}

impl Answer {
    fn give(self, result: &Result<Value, Failure>) {
        let frame = match result {
            Ok(result) => json!({"type": "ok", "id": self.id, "result": result}),
            Err(failure) => {
                json!({"type": "error", "id": self.id, "message": redact(&failure.message), "retry": !failure.is_final()})
            }
        };
        let _ = self.outgoing.send(Outgoing::Answer { link: self.link, frame, _room: self.room });
    }
}

fn record(decide: impl FnOnce(&mut Engine) -> Result<Value, Failure> + Send + 'static) -> Action {
    Action::Record(0, Box::new(decide))
}

fn not_for_guests() -> Failure {
    Failure::refused("a guest's turn can only answer in its own conversation")
}
