//! One request and its response, within limits of size and time. Each connection carries one.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, AsHeaderName, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, StatusCode};
use percent_encoding::percent_decode;
use serde_json::{Value, json};
use ureq_proto::server::{RecvRequestResult, Reply};

use crate::failure::{Class, Failure};
use crate::office::{Allowance, Permit};
use crate::redact::redact;
use crate::text::count_values;

const MAX_HEAD: usize = 16 << 10;
/// A form is never larger, so only a client with a token can hold a place for a large body.
pub const SMALL_BODY: usize = 32 << 10;
static LARGE_BODIES: LazyLock<Allowance> = LazyLock::new(|| Allowance::new(2));
const TIME_FOR_HEAD: Duration = Duration::from_secs(10);
const TIME_FOR_BODY: Duration = Duration::from_secs(30);
const TIME_TO_LINGER: Duration = Duration::from_secs(2);

/// A request whose body is read only on demand, so that a stranger's is never held.
pub struct Exchange<'a> {
    pub head: Request<()>,
    pub stream: &'a TcpStream,
    unread: Vec<u8>,
    rest: Option<RecvRequestResult>,
    place: Option<Permit>,
}

pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

/// The fields of a query or a form.
pub struct Fields(Vec<(String, String)>);

pub fn converse(stream: &TcpStream, respond: impl FnOnce(&mut Exchange) -> Result<Response, Response>) {
    let mut head_only = false;
    let response = Exchange::begin(stream).and_then(|mut exchange| {
        head_only = exchange.head.method() == Method::HEAD;
        respond(&mut exchange)
    });
    let _ = response.unwrap_or_else(|refusal| refusal).write(stream, head_only);
    // Closing on unread bytes would reset the connection, and the client would lose the response.
    let _ = stream.shutdown(Shutdown::Write);
    let (deadline, mut unread) = (Instant::now() + TIME_TO_LINGER, Vec::new());
    while read_more(stream, &mut unread, deadline).is_ok() {
        unread.clear();
    }
}

impl<'a> Exchange<'a> {
    fn begin(stream: &'a TcpStream) -> Result<Self, Response> {
        let (mut reply, mut unread) = (Reply::new().map_err(malformed)?, Vec::new());
        let deadline = Instant::now() + TIME_FOR_HEAD;
        loop {
            read_more(stream, &mut unread, deadline)?;
            match reply.try_request(&unread[..unread.len().min(MAX_HEAD)]).map_err(malformed)? {
                (used, Some(head)) => {
                    unread.drain(..used);
                    return Ok(Self { head, stream, unread, rest: reply.proceed(), place: None });
                }
                _ if unread.len() >= MAX_HEAD => {
                    return Err(Response::error(
                        431,
                        format!("the head is past the limit of {MAX_HEAD} bytes"),
                    ));
                }
                _ => {}
            }
        }
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.head.headers().get(name)?.to_str().ok().map(str::trim)
    }

    /// Read as Latin-1, as the gateway reads it.
    pub fn token(&self) -> Option<String> {
        let value =
            |name| Some(self.head.headers().get(name)?.as_bytes().iter().copied().map(char::from).collect());
        let bearer = value(AUTHORIZATION.as_str()).and_then(|value: String| {
            let (_, token) =
                value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
            Some(token.trim().to_owned())
        });
        bearer.or_else(|| value("x-openclaw-token"))
    }

    pub fn query(&self) -> Fields {
        Fields::parse(self.head.uri().query().unwrap_or_default().as_bytes())
    }

    pub fn allow(&self, methods: &[&str]) -> Result<(), Response> {
        match methods.contains(&self.head.method().as_str()) {
            true => Ok(()),
            false => {
                Err(Response::error(405, "that method is not allowed here").with("allow", methods.join(", ")))
            }
        }
    }

    pub fn body(&mut self, limit: usize) -> Result<Vec<u8>, Response> {
        let too_large = || Response::error(413, format!("the body is past the limit of {limit} bytes"));
        let length: Option<u64> = self.header(CONTENT_LENGTH).and_then(|length| length.parse().ok());
        if length > Some(limit as u64) {
            return Err(too_large());
        }
        let has_body =
            matches!(self.rest, Some(RecvRequestResult::RecvBody(_) | RecvRequestResult::Send100(_)));
        if has_body && length.unwrap_or(limit as u64) > SMALL_BODY as u64 {
            self.place = Some(LARGE_BODIES.take(1));
        }
        let (mut body, mut buffer) = (Vec::with_capacity(length.unwrap_or(0) as usize), [0; 8 << 10]);
        let mut reply = match self.rest.take() {
            Some(RecvRequestResult::RecvBody(reply)) => reply,
            Some(RecvRequestResult::Send100(reply)) => {
                let (length, reply) = reply.accept(&mut buffer).map_err(malformed)?;
                self.stream.write_all(&buffer[..length]).map_err(malformed)?;
                reply
            }
            _ => return Ok(body),
        };
        let deadline = Instant::now() + TIME_FOR_BODY;
        while !reply.is_ended() {
            let (used, made) = reply.read(&self.unread, &mut buffer).map_err(malformed)?;
            self.unread.drain(..used);
            body.extend(&buffer[..made]);
            if body.len() > limit || (used == 0 && self.unread.len() > MAX_HEAD) {
                return Err(too_large());
            }
            if used == 0 && !reply.is_ended() {
                read_more(self.stream, &mut self.unread, deadline)?;
            }
        }
        Ok(body)
    }

    pub fn json_object(&mut self, limit: usize) -> Result<Value, Response> {
        let body = self.body(limit)?;
        count_values(&body).map_err(|why| Response::error(400, format!("the body {why}")))?;
        match serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)) {
            Ok(object @ Value::Object(_)) => Ok(object),
            Ok(_) => Err(Response::error(400, "the body must be a JSON object")),
            Err(error) => Err(Response::error(400, format!("the body is not JSON: {error}"))),
        }
    }

    /// Whether the client has stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        !matches!(rustix::net::recv(self.stream, &mut [0], flags), Ok((1, _)) | Err(rustix::io::Errno::AGAIN))
    }
}

impl Response {
    pub fn new(status: u16, media_type: &str, body: String) -> Self {
        Self { status, headers: vec![(CONTENT_TYPE.as_str(), media_type.to_owned())], body }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", format!("{body}\n"))
    }

    /// In the shape of the gateway's own errors.
    pub fn error(status: u16, why: impl AsRef<str>) -> Self {
        Self::json(status, &json!({"ok": false, "error": redact(why.as_ref())}))
    }

    /// The value must be ours, or percent-encoded.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// Adds `Retry-After` if the failure has one.
    pub fn after(self, failure: &Failure) -> Self {
        match failure.retry_after {
            Some(wait) => self.with(RETRY_AFTER.as_str(), wait.as_secs()),
            None => self,
        }
    }

    fn write(self, mut stream: &TcpStream, head_only: bool) -> io::Result<()> {
        let status = StatusCode::from_u16(self.status).map_err(io::Error::other)?;
        let mut text = format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncache-control: no-store\r\n\
             x-content-type-options: nosniff\r\ncontent-length: {}\r\n",
            self.body.len()
        );
        text.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text.extend(["\r\n", if head_only { "" } else { &self.body }]);
        let (deadline, mut unsent) = (Instant::now() + TIME_FOR_BODY, text.as_bytes());
        while !unsent.is_empty() {
            stream.set_write_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            unsent = &unsent[stream.write(unsent)?..];
        }
        Ok(())
    }
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        Self::error(status_of(&failure), &failure.message).after(&failure)
    }
}

pub fn status_of(failure: &Failure) -> u16 {
    match failure.class {
        Class::Validation => 400,
        Class::TerminalAuth => 403,
        Class::TerminalUser | Class::IdempotentReplay => 409,
        Class::RetryRate => 429,
        Class::RetryTransient => 503,
    }
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        let decode =
            |text: &str| percent_decode(text.replace('+', " ").as_bytes()).decode_utf8_lossy().into_owned();
        let text = String::from_utf8_lossy(encoded);
        let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
        Self(pairs.map(|(name, value)| (decode(name), decode(value))).collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(of, _)| of == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(of, _)| of == name).map_or("", |(_, value)| value)
    }
}

fn read_more(mut stream: &TcpStream, unread: &mut Vec<u8>, deadline: Instant) -> Result<(), Response> {
    let mut buffer = [0; 8 << 10];
    loop {
        // No time left is an error here, not an endless wait.
        let timed = stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())));
        return match timed.and_then(|()| stream.read(&mut buffer)) {
            Ok(0) => Err(Response::error(400, "the request was cut short")),
            Ok(count) => {
                unread.extend(&buffer[..count]);
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => Err(Response::error(408, "the request took too long to arrive")),
        };
    }
}

fn malformed(error: impl std::fmt::Display) -> Response {
    Response::error(400, format!("the request is malformed: {error}"))
}
