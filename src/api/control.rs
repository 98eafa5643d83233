//! The control socket, both ends: one request and one answer for each connection, as lines of JSON.
//! It is private to the user and to this version; programs use the CLI.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use crossbeam_channel::bounded;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Command, NewNotice, Progress, Services, SignedAnswer, Status, Terms};
use crate::config::Home;
use crate::engine::{Accepted, EntryId, Letter, MOST_PENDING, StoredFile};
use crate::failure::Failure;
use crate::net::local::{read_line, write_line};
use crate::office::{Address, MAX_FILES, Message, media_type_of, send_key, serve, spawn};
use crate::redact::redact;

/// Waiting `ask`s, one for each pending request, must leave room for the command that answers them.
const MOST_CONNECTIONS: usize = MOST_PENDING + 256;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
const TIME_TO_WATCH: Duration = Duration::from_secs(120);
const TIME_TO_COMPACT: Duration = Duration::from_secs(3600);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Status,
    /// The connection stays open until the process has gone.
    Stop,
    Reload,
    Compact,
    /// The bytes of the files follow the line.
    Send(Outgoing),
    Retry(EntryId),
    Drop(EntryId),
    Notify(NewNotice),
    Ask(NewNotice, Terms),
    /// Answered when the request has moved on from this, or after a while.
    Watch(String, Progress),
    Collect {
        id: String,
        ticket: String,
    },
    Show(String),
    Answer(SignedAnswer),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub channel: String,
    pub address: Address,
    pub key: Option<String>,
    pub text: String,
    /// Names and sizes.
    pub files: Vec<(String, u64)>,
}

/// The answer to a request that queues something.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub entry: Option<EntryId>,
    pub repeat: bool,
}

impl From<Accepted> for Receipt {
    fn from(accepted: Accepted) -> Self {
        Self { entry: accepted.entry(), repeat: matches!(accepted, Accepted::Repeat(_)) }
    }
}

/// The CLI's end.
pub struct Client(BufReader<UnixStream>);

impl Client {
    /// `None` if no daemon is running.
    pub fn connect(home: &Home) -> Result<Option<Self>, Failure> {
        match UnixStream::connect(home.control_socket()) {
            Ok(stream) => Ok(Some(Self(BufReader::new(stream)))),
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => {
                Err(Failure::transient(format!("cannot reach {}: {error}", home.control_socket().display())))
            }
        }
    }

    /// For commands that can do nothing without the daemon.
    pub fn require(home: &Home) -> Result<Self, Failure> {
        Self::connect(home)?.ok_or_else(|| {
            Failure::transient("clawpost is not running, so nothing was done; start `clawpost run`")
        })
    }

    /// A daemon that is wedged must not hang whoever asks after its health.
    pub fn status(mut self, patience: Duration) -> Result<Status, Failure> {
        let _ = self.0.get_ref().set_read_timeout(Some(patience));
        self.ask(&Request::Status)
    }

    /// The inner result has the new config's warnings, or why the old one stays.
    pub fn reload(mut self) -> Result<Result<Vec<String>, String>, Failure> {
        self.ask(&Request::Reload)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Failure> {
        self.ask_with(request, io::empty())
    }

    pub fn ask_with<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        mut payload: impl Read,
    ) -> Result<T, Failure> {
        let stream = self.0.get_mut();
        // The daemon may refuse before it has read everything, and its reason is the better error.
        let _ = write_line(stream, request).and_then(|()| io::copy(&mut payload, stream));
        // If a file ended early, the daemon must not wait for the rest.
        let _ = stream.shutdown(Shutdown::Write);
        let mut line = Vec::new();
        if !read_line(&mut self.0, &mut line).unwrap_or(false) {
            return Err(Failure::transient("clawpost did not answer, and may or may not have done it"));
        }
        let other_version =
            |_| Failure::transient("the running clawpost is another version; run `clawpost stop`");
        serde_json::from_slice::<Result<T, Failure>>(&line).map_err(other_version)?
    }

    pub fn wait_for_close(mut self) {
        let _ = io::copy(&mut self.0, &mut io::sink());
    }
}

pub fn start(listener: UnixListener, services: Services) {
    spawn("control", move || {
        serve(listener.incoming(), "control", MOST_CONNECTIONS, move |stream| _ = answer(&services, &stream));
    });
}

fn answer(services: &Services, mut stream: &UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(TIME_TO_ASK))?;
    stream.set_write_timeout(Some(TIME_TO_ASK))?;
    let (mut input, mut line) = (BufReader::new(stream), Vec::new());
    if !read_line(&mut input, &mut line)? {
        return Ok(());
    }
    let request = serde_json::from_slice(&line).map_err(|_| {
        Failure::transient(
            "the running clawpost does not know this request; run `clawpost stop` to upgrade it",
        )
    });
    if matches!(request, Ok(Request::Stop)) {
        // Never closed, so that the caller sees the process end.
        std::mem::forget(stream.try_clone()?);
    }
    let result = request.and_then(|request| handle(services, request, &mut input));
    write_line(
        &mut stream,
        &result.map_err(|failure| Failure { message: redact(&failure.message).into_owned(), ..failure }),
    )
}

fn handle(services: &Services, request: Request, input: &mut impl Read) -> Result<Value, Failure> {
    let office = &services.office;
    Ok(match request {
        Request::Status => json!(services.status()?),
        Request::Stop => json!(services.daemon.send(Command::Stop).is_ok()),
        Request::Reload => {
            let (done, reloaded) = bounded(1);
            let _ = services.daemon.send(Command::Reload(done));
            json!(reloaded.recv().map_err(|_| Failure::transient("clawpost is stopping"))?)
        }
        Request::Compact => json!(office.compact(TIME_TO_COMPACT)?),
        Request::Send(outgoing) => json!(Receipt::from(send(services, outgoing, input)?)),
        Request::Notify(notice) => json!(Receipt::from(services.notify(notice)?)),
        Request::Ask(notice, terms) => json!(services.ask("command line", notice, terms)?),
        Request::Watch(id, known) => json!(services.watch(&id, known, TIME_TO_WATCH)?),
        Request::Collect { id, ticket } => json!(services.collect(&id, &ticket)?),
        Request::Show(id) => json!(services.show(&id)?),
        Request::Answer(answer) => json!(services.answer_signed(answer)?),
        Request::Retry(entry) => json!(office.retry(entry)?),
        Request::Drop(entry) => json!(office.call(move |engine| engine.discard(entry))??),
    })
}

fn send(services: &Services, outgoing: Outgoing, input: &mut impl Read) -> Result<Accepted, Failure> {
    let Outgoing { channel: name, address, key, text, files } = outgoing;
    let (office, channel) = (&services.office, services.switchboard.named(&name)?);
    let (mut message, limit) = (Message::new(&text)?, channel.profile().max_file);
    if files.len() > MAX_FILES {
        return Err(Message::too_many_files());
    }
    if let Some((file, _)) = files.iter().find(|(_, size)| *size > limit || limit == 0) {
        return Err(Failure::invalid(format!("{file} cannot be sent: {}", Message::too_large(limit))));
    }
    let cannot_store = |error: io::Error| Failure::transient(format!("a file could not be stored: {error}"));
    let mut staged = Vec::new();
    for (_, size) in &files {
        let mut file = office.files().stage().map_err(cannot_store)?;
        if io::copy(&mut input.take(*size), &mut file).map_err(cannot_store)? < *size {
            return Err(cannot_store(io::Error::other("it ended before the size that it had given")));
        }
        staged.push(file);
    }
    let listing = json!(files).to_string();
    for ((name, size), file) in files.into_iter().zip(staged) {
        let media_type = media_type_of(&name).to_owned();
        message.attach(StoredFile { file: file.keep().map_err(cannot_store)?, name, media_type, size });
    }
    if message.is_blank() {
        return Err(Failure::invalid("the message is empty"));
    }
    let stored = message.unclaimed_files(office.files());
    let letter = channel.compose(&address, message)?;
    let key = key.map(|key| send_key("send", &key, &[&letter.channel, &letter.to, &text, &listing]));
    office.call(move |engine| Ok(stored.claim_if_new(engine.post(Letter { key, ..letter })?)))?
}
