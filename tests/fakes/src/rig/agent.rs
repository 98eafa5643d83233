//! An agent that a test plays by hand, after `docs/link.md`.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::wait::{LIMIT, until};

/// Dropping it closes the link.
pub struct Agent {
    input: BufReader<UnixStream>,
    unread: VecDeque<Value>,
    requests: u64,
}

impl Agent {
    /// Waits until the daemon takes it and is `ready`. Each agent has a new `boot` unless `hello` gives one.
    #[track_caller]
    pub fn link(socket: &Path, hello: Value) -> Self {
        let greeting =
            with(json!({"type": "hello", "link": 1, "boot": format!("{:x}", fastrand::u64(..))}), hello);
        until("the daemon to take the agent", || {
            let mut agent = Self::dial(socket)?;
            agent.write(format!("{greeting}\n").as_bytes());
            agent.find(|frame| frame["type"] == "ready").map(|_| agent)
        })
    }

    /// Connects, and says nothing.
    pub fn dial(socket: &Path) -> Option<Self> {
        let stream = UnixStream::connect(socket).ok()?;
        stream.set_read_timeout(Some(LIMIT)).unwrap();
        Some(Self { input: BufReader::new(stream), unread: VecDeque::new(), requests: 0 })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.input.get_mut().write_all(bytes);
    }

    /// The first unread frame that `wanted` picks. `None` if the link closes first.
    pub fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        if let Some(place) = self.unread.iter().position(&wanted) {
            return self.unread.remove(place);
        }
        loop {
            let mut line = String::new();
            self.input.read_line(&mut line).ok().filter(|_| line.ends_with('\n'))?;
            let frame = serde_json::from_str(&line).unwrap();
            if wanted(&frame) {
                return Some(frame);
            }
            self.unread.push_back(frame);
        }
    }

    /// The next frame of this type.
    #[track_caller]
    pub fn next(&mut self, kind: &str) -> Value {
        let frame = self.find(|frame| frame["type"] == kind);
        frame.unwrap_or_else(|| panic!("no {kind} frame came; unread: {:#?}", self.unread))
    }

    #[track_caller]
    pub fn turn(&mut self) -> Value {
        self.next("turn")
    }

    /// The unread frames of this type, among all that the daemon had decided to send before now.
    #[track_caller]
    pub fn pending(&mut self, kind: &str) -> Vec<Value> {
        // Two rounds, since a commit's answers come ahead of its turns.
        for _ in 0..2 {
            self.request(json!({"type": "end", "turn": "none", "outcome": "done"})).unwrap();
        }
        let (found, rest) = self.unread.drain(..).partition::<Vec<_>, _>(|frame| frame["type"] == kind);
        self.unread = rest.into();
        found
    }

    /// Gives the result, or the error's message.
    #[track_caller]
    pub fn request(&mut self, request: Value) -> Result<Value, String> {
        self.requests += 1;
        let id = self.requests;
        self.write(format!("{}\n", with(request, json!({"id": id}))).as_bytes());
        let mut answer = self.find(|frame| frame["id"] == id).expect("the link closed");
        match answer["message"].as_str() {
            Some(message) => Err(message.to_owned()),
            None => Ok(answer["result"].take()),
        }
    }

    /// A request that names `turn`, with the further `members`.
    #[track_caller]
    pub fn ask(&mut self, turn: &Value, kind: &str, members: Value) -> Result<Value, String> {
        self.request(with(json!({"type": kind, "turn": turn["turn"]}), members))
    }

    #[track_caller]
    pub fn reply(&mut self, turn: &Value, index: u32, text: &str) {
        self.ask(turn, "reply", json!({"index": index, "text": text})).unwrap();
    }

    #[track_caller]
    pub fn end(&mut self, turn: &Value, outcome: &str) {
        self.ask(turn, "end", json!({"outcome": outcome, "error": "the model failed"})).unwrap();
    }

    /// Replies once, and ends the turn.
    #[track_caller]
    pub fn answer(&mut self, turn: &Value, text: &str) {
        self.reply(turn, 0, text);
        self.end(turn, "done");
    }

    /// Calls a tool of the turn's channel, under a new key.
    #[track_caller]
    pub fn call(&mut self, turn: &Value, tool: &str, args: Value) -> Result<Value, String> {
        let key = format!("{:x}", fastrand::u64(..));
        self.ask(turn, "call", json!({"key": key, "channel": turn["channel"], "tool": tool, "args": args}))
    }

    /// Gives an item for `files`.
    #[track_caller]
    pub fn upload(&mut self, name: &str, bytes: &[u8]) -> Result<Value, String> {
        let mut upload = Value::Null;
        for chunk in bytes.chunks(192 << 10) {
            upload = self.request(json!({"type": "write", "data": STANDARD.encode(chunk), "upload": upload}))?["upload"].take();
        }
        Ok(json!({"upload": upload, "name": name}))
    }

    /// Reads one of a turn's `files`.
    #[track_caller]
    pub fn download(&mut self, file: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            let chunk =
                self.request(json!({"type": "read", "file": file["file"], "offset": bytes.len()})).unwrap();
            match STANDARD.decode(chunk["data"].as_str().unwrap()).unwrap() {
                chunk if chunk.is_empty() => return bytes,
                chunk => bytes.extend(chunk),
            }
        }
    }
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    object
}
