//! The smallest agent: it answers each message with its own text and files. Like the plugin, it holds
//! its turns while clawpost is away.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use serde_json::{Value, json};

use super::wire::VERSION;
use crate::net::local::{read_line, write_line};
use crate::office::{Pool, lock, wall_time};

const REDIAL_AFTER: Duration = Duration::from_millis(100);

pub struct Echo {
    pub delay: Duration,
    pub owners: Vec<String>,
}

impl Echo {
    /// Prints each turn to `out`. It returns only if clawpost turns it away for good, or `out` fails.
    pub fn run(&self, socket: &Path, out: &mut impl Write) -> io::Result<()> {
        let boot = format!("{}-{}", std::process::id(), wall_time());
        let hello = json!({"type": "hello", "link": VERSION, "boot": boot, "name": "clawpost echo", "owners": self.owners, "workspaceOnly": true});
        let (mut turns, workers, mut announced) = (HashMap::new(), Pool::new("turn"), false);
        loop {
            if let Ok(stream) = UnixStream::connect(socket) {
                let link = Arc::new(Connection { stream, state: Mutex::default() });
                let result = self.converse(&link, &hello, &mut turns, &workers, out);
                *lock(&link.state) = State { closed: true, ..State::default() };
                result?;
            } else if !std::mem::replace(&mut announced, true) {
                log::info!("waiting for clawpost at {}", socket.display());
            }
            std::thread::sleep(REDIAL_AFTER);
        }
    }

    /// A turn is given each connection that names it, and is cancelled by dropping its sender.
    fn converse(
        &self,
        link: &Arc<Connection>,
        hello: &Value,
        turns: &mut HashMap<String, Sender<Arc<Connection>>>,
        workers: &Pool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let _ = write_line(&mut &link.stream, hello);
        let (mut input, mut line, mut named) =
            (BufReader::new(&link.stream), Vec::new(), Some(HashSet::new()));
        while read_line(&mut input, &mut line).unwrap_or(false) {
            let frame: Value = serde_json::from_slice(&line)?;
            let turn = frame["turn"].as_str().unwrap_or_default().to_owned();
            match frame["type"].as_str().unwrap_or_default() {
                "refused" if frame["code"] == "busy" => log::debug!("another agent is linked"),
                "refused" => return Err(io::Error::other(frame["message"].as_str().unwrap_or_default())),
                "turn" => {
                    if let Some(named) = &mut named {
                        named.insert(turn.clone());
                    }
                    if !turns.contains_key(&turn) {
                        write_line(out, &frame)?;
                        let ((links, given), due) = (unbounded(), Instant::now() + self.delay);
                        turns.insert(turn.clone(), links);
                        workers.run(move || _ = work(&frame, &given, due));
                    }
                    let _ = turns[&turn].send(link.clone());
                }
                "ready" => {
                    if let Some(named) = named.take() {
                        turns.retain(|turn, _| named.contains(turn));
                    }
                }
                "cancel" => _ = turns.remove(&turn),
                "event" => write_line(out, &frame)?,
                "ok" | "error" => {
                    let waiting = frame["id"].as_u64().and_then(|id| lock(&link.state).waiting.remove(&id));
                    if let Some((ends, answer)) = waiting {
                        turns.remove(&ends);
                        let _ = answer.send(frame);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

struct Connection {
    stream: UnixStream,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    closed: bool,
    requests: u64,
    /// By request id: the turn that the request ends, if any, and who waits for the answer.
    waiting: HashMap<u64, (String, Sender<Value>)>,
}

impl Connection {
    /// The answer never comes if the link drops.
    fn ask(&self, mut request: Value) -> Receiver<Value> {
        static WRITING: Mutex<()> = Mutex::new(());
        let (answer, answered) = bounded(1);
        let mut state = lock(&self.state);
        if !state.closed {
            state.requests += 1;
            let (id, ends) = (state.requests, request["turn"].as_str().filter(|_| request["type"] == "end"));
            state.waiting.insert(id, (ends.unwrap_or_default().to_owned(), answer));
            drop(state);
            request["id"] = json!(id);
            let _whole_line = lock(&WRITING);
            let _ = write_line(&mut &self.stream, &request);
        }
        answered
    }
}

fn work(turn: &Value, links: &Receiver<Arc<Connection>>, due: Instant) -> Option<()> {
    let mut link = links.recv().ok()?;
    loop {
        match links.recv_deadline(due) {
            Ok(newer) => link = newer,
            Err(RecvTimeoutError::Timeout) => break,
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
    while answer(&link, turn).is_none() {
        link = links.recv().ok()?;
    }
    Some(())
}

fn answer(link: &Connection, turn: &Value) -> Option<()> {
    let files: Vec<_> =
        turn["files"].as_array()?.iter().map(|file| send_back(link, file)).collect::<Option<_>>()?;
    let text = format!("echo: {}", turn["text"].as_str()?);
    link.ask(json!({"type": "reply", "turn": turn["turn"], "index": 0, "text": text, "files": files}));
    link.ask(json!({"type": "end", "turn": turn["turn"], "outcome": "done"})).recv().ok().map(drop)
}

fn send_back(link: &Connection, file: &Value) -> Option<Value> {
    let (mut upload, mut offset) = (Value::Null, 0);
    loop {
        let read = link.ask(json!({"type": "read", "file": file["file"], "offset": offset})).recv().ok()?;
        let written = match read["result"]["data"].as_str() {
            Some(data) => link.ask(json!({"type": "write", "data": data, "upload": upload})).recv().ok()?,
            None => read,
        };
        if written["type"] == "error" {
            return Some(json!({"name": file["name"], "error": written["message"]}));
        }
        (upload, offset) = (written["result"]["upload"].clone(), offset + super::wire::CHUNK as u64);
        if Some(offset) >= file["size"].as_u64() {
            return Some(json!({"upload": upload, "name": file["name"], "type": file["type"]}));
        }
    }
}
