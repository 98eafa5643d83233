//! The host's routes, behind a token that renews itself.

use std::io::{BufReader, Cursor, Read};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::Method;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::settings::Connection;
use super::wire::{self, Claims, Created, Draft, Id, Message};
use crate::failure::{Class, Failure};
use crate::net::{Http, Request, Response, encode};
use crate::office::lock;
use crate::redact::Secret;

pub const PAGE: usize = 100;
const MAX_JSON: u64 = 1 << 20;
/// Of an entry that is larger than that, only the id is read.
const MAX_SKIPPED: u64 = 256 << 20;
const RENEW_EARLY: Duration = Duration::from_secs(300);
/// A transfer gets a second more for each of these.
const SLOWEST_BYTES_A_SECOND: u64 = 32 << 10;

pub struct Api {
    pub connection: Connection,
    http: Arc<dyn Http>,
    key: Mutex<Option<Secret>>,
    token: Mutex<Option<Token>>,
    /// Below [`PAGE`] after large entries, so that the host does not keep making pages that we refuse.
    page_size: AtomicUsize,
    /// The host has a limit of its own, and does not say what it is.
    longest_page: AtomicUsize,
}

#[derive(Clone)]
pub struct Token {
    pub value: Secret,
    /// Our own address, spelt as the server must see it.
    pub address: String,
    renew_at: Instant,
}

/// It has fewer entries than were asked for if it is the last, if they are very large, or if the host lists fewer.
pub struct Page {
    pub messages: Vec<Message>,
    pub is_last: bool,
}

/// A failure, with the status where the host itself refused.
#[derive(Debug)]
pub struct Refusal {
    pub status: Option<u16>,
    /// The host has no such route, as an older one has none for reactions.
    pub no_route: bool,
    pub failure: Failure,
}

impl Refusal {
    /// Whether a smaller message might be sent now. The day's quota on size is a 429 like any other, but for its code.
    pub fn is_for_size(&self) -> bool {
        match self.status {
            Some(429) => self.failure.message.contains("send_size_per_1d_limit"),
            status => matches!(status, Some(413 | 422)),
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { status: None, no_route: false, failure }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

type Answer<T> = Result<T, Refusal>;

impl Api {
    pub fn new(connection: Connection, http: Arc<dyn Http>) -> Self {
        Self {
            key: Mutex::new(connection.key.value.clone()),
            connection,
            http,
            token: Mutex::default(),
            page_size: PAGE.into(),
            longest_page: AtomicUsize::default(),
        }
    }

    /// Takes the key behind a `store` reference. True if it is a new one.
    pub fn set_key(&self, key: Secret) -> bool {
        self.connection.key.value.is_none() && lock(&self.key).replace(key.clone()) != Some(key)
    }

    pub fn token(&self) -> Result<Token, Failure> {
        let mut token = lock(&self.token);
        match &*token {
            Some(token) if Instant::now() < token.renew_at => Ok(token.clone()),
            _ => Ok(token.insert(self.exchange()?).clone()),
        }
    }

    /// Makes the next request exchange the key again, unless another thread already has.
    pub fn discard(&self, refused: &Token) {
        lock(&self.token).take_if(|token| token.value == refused.value);
    }

    /// Trashed mail is included, so that the inbox only ever shrinks by a purge.
    pub fn inbox(&self, offset: u64, limit: usize) -> Answer<Page> {
        let (most, query) =
            (self.page_size.load(Relaxed), |limit| format!("?limit={limit}&offset={offset}&trash=include"));
        let page = self.list(limit.min(most), query)?;
        let fitted = if page.is_last || page.messages.len() == limit { most } else { page.messages.len() };
        self.page_size.store((fitted + fitted.div_ceil(4)).min(PAGE), Relaxed);
        let longest = self.longest_page.fetch_max(page.messages.len(), Relaxed);
        Ok(Page { is_last: page.is_last && page.messages.len() < longest.max(1), ..page })
    }

    /// Our newest messages and drafts.
    pub fn sent(&self, limit: usize) -> Answer<Vec<Message>> {
        Ok(self.list(limit, |limit| format!("/sent?limit={limit}&trash=include"))?.messages)
    }

    pub fn message(&self, id: Id) -> Answer<Message> {
        let message: Message = self.ask(Method::GET, &format!("/{id}"), Ok)?.json(MAX_JSON)?;
        if message.from.is_empty() {
            return Err(Failure::transient("the response is not a message").into());
        }
        Ok(Message { id, ..message })
    }

    /// The body, or the named attachment.
    pub fn download(&self, id: Id, attachment: Option<&str>, size: u64) -> Answer<Response> {
        let path = attachment.map_or(format!("/{id}/data"), |name| format!("/{id}/attach/{}", encode(name)));
        self.ask(Method::GET, &path, |request| Ok(self.for_transfer(request, size)))
    }

    pub fn create(&self, draft: &Draft) -> Answer<Id> {
        Ok(self.ask(Method::POST, "", |request| Ok(request.json(draft)))?.json::<Created>(MAX_JSON)?.id)
    }

    pub fn rewrite(&self, id: Id, draft: &Draft) -> Answer<()> {
        self.tell(Method::PUT, &format!("/{id}"), |request| Ok(request.json(draft)))
    }

    /// `name` must be a legal filename, which needs no quoting. `boundary` must not occur in the file.
    pub fn attach(
        &self,
        id: Id,
        (name, size, boundary): (&str, u64, &str),
        open: impl Fn() -> Result<std::fs::File, Failure>,
    ) -> Answer<()> {
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n"
        );
        let tail = format!("\r\n--{boundary}--\r\n");
        self.tell(Method::POST, &format!("/{id}/attach"), |request| {
            let body = Cursor::new(head.clone()).chain(open()?.take(size)).chain(Cursor::new(tail.clone()));
            let (kind, len) = (
                format!("multipart/form-data; boundary={boundary}"),
                (head.len() + tail.len()) as u64 + size,
            );
            Ok(self.for_transfer(request, size).stream(&kind, len, Box::new(body)))
        })
    }

    pub fn detach(&self, id: Id, name: &str) -> Answer<()> {
        self.tell(Method::DELETE, &format!("/{id}/attach/{}", encode(name)), Ok)
    }

    /// The answer is read, so that a portal's 200 cannot pass for the host's.
    pub fn send(&self, id: Id) -> Answer<()> {
        self.ask(Method::POST, &format!("/{id}/send"), Ok)?.json::<Created>(MAX_JSON)?;
        Ok(())
    }

    pub fn mark_read(&self, id: Id) -> Answer<()> {
        self.tell(Method::POST, &format!("/{id}/read"), Ok)
    }

    pub fn add_to(&self, id: Id, addresses: &[String]) -> Answer<()> {
        self.post(&format!("/{id}/add-to"), &json!({"add_to": addresses}))
    }

    /// An empty emoji clears our reaction.
    pub fn react(&self, id: Id, emoji: &str) -> Answer<()> {
        self.post(&format!("/{id}/react"), &json!({"emoji": emoji}))
    }

    /// An empty emoji clears the sign.
    pub fn indicate(&self, id: Id, emoji: &str, ttl: Duration) -> Answer<()> {
        self.post(&format!("/{id}/indicate"), &json!({"emoji": emoji, "ttl": ttl.as_secs()}))
    }

    /// Any sender can make an entry large, and that must not keep the rest from being read.
    fn list(&self, limit: usize, query: impl Fn(usize) -> String) -> Answer<Page> {
        let get = || self.ask(Method::GET, &query(limit), Ok);
        let messages: Option<Vec<_>> = match get()?.json::<Vec<Box<RawValue>>>(MAX_JSON) {
            Ok(entries) => entries.iter().map(|entry| Message::listed(entry)).collect(),
            Err(failure) if failure.class != Class::Validation => return Err(failure.into()),
            Err(_) if limit > 1 => return self.list(limit.div_ceil(5), query),
            Err(too_large) => {
                let only = serde_json::from_reader(BufReader::new(get()?.body.take(MAX_SKIPPED))).ok();
                only.map(|[Created { id }]: [_; 1]| vec![Message::unreadable(id, &too_large.message)])
            }
        };
        let messages =
            messages.ok_or_else(|| Failure::transient("the server listed an entry that has no id"))?;
        Ok(Page { is_last: messages.len() < limit, messages })
    }

    fn post(&self, path: &str, body: &Value) -> Answer<()> {
        self.tell(Method::POST, path, |request| Ok(request.json(body)))
    }

    fn tell(
        &self,
        method: Method,
        path: &str,
        finish: impl Fn(Request) -> Result<Request, Failure>,
    ) -> Answer<()> {
        // Reading to the end frees the connection for the next request.
        let _ = self.ask(method, path, finish)?.bytes(MAX_JSON);
        Ok(())
    }

    fn ask(
        &self,
        method: Method,
        path: &str,
        finish: impl Fn(Request) -> Result<Request, Failure>,
    ) -> Answer<Response> {
        let attempt =
            |token: &Token| self.http.send(finish(self.request(method.clone(), path, &token.value))?);
        let token = self.token()?;
        let mut response = attempt(&token)?;
        // The host checks the token before it does anything, so a repeat is safe.
        if response.status == 401 {
            self.discard(&token);
            response = attempt(&self.token()?)?;
        }
        if response.is_success() {
            return Ok(response);
        }
        // These can be about the account rather than the message, and then the exchange fails too.
        if matches!(response.status, 400 | 403) {
            *lock(&self.token) = Some(self.exchange()?);
        }
        Err(refusal(response))
    }

    fn request(&self, method: Method, path: &str, credential: &Secret) -> Request {
        let url = self.connection.url.join(&format!("/fmsg{path}"));
        Request::new(method, url).bearer(credential).timeout(self.connection.request_timeout)
    }

    fn for_transfer(&self, request: Request, size: u64) -> Request {
        request.timeout(self.connection.request_timeout + Duration::from_secs(size / SLOWEST_BYTES_A_SECOND))
    }

    /// No failure here is final: mail waits until the key or the address is put right.
    fn exchange(&self) -> Result<Token, Failure> {
        let waiting = || {
            Failure::transient(
                "the key is in OpenClaw's secret store, and the gateway has yet to hand it over",
            )
        };
        let key = lock(&self.key).clone().ok_or_else(waiting)?;
        let unsent = |failure| Failure { unsent: true, ..failure };
        let not_final = |failure: Failure| match failure.is_final() {
            true => unsent(Failure { class: Class::RetryTransient, ..failure }),
            false => unsent(failure),
        };
        let response = self.http.send(self.request(Method::POST, "/token", &key)).map_err(not_final)?;
        if !response.is_success() {
            let refused = matches!(response.status, 400 | 401 | 403);
            let mut failure = not_final(response.into_failure());
            failure.message = format!("exchanging the API key: {}", failure.message);
            return Err(if refused { Failure { class: Class::TerminalAuth, ..failure } } else { failure });
        }
        let wire::Token { access_token, expires_in } = response.json(MAX_JSON).map_err(not_final)?;
        let claims = access_token
            .split('.')
            .nth(1)
            .and_then(|claims| URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok());
        let claims = claims.and_then(|claims| serde_json::from_slice::<Claims>(&claims).ok());
        let address = claims.map(|claims| claims.sub).filter(|address| super::address::is_valid(address));
        let address =
            address.ok_or_else(|| unsent(Failure::transient("the server's token names no address")))?;
        let life = Duration::from_secs(expires_in.unwrap_or(3600).min(30 * 86_400));
        Ok(Token {
            value: Secret::new(access_token),
            address,
            renew_at: Instant::now() + life - RENEW_EARLY.min(life / 2),
        })
    }
}

/// The host's own errors are JSON. A redirect, or a 404 that is not, comes from a missing route or from
/// something in front of the host, and says nothing about the message.
fn refusal(response: Response) -> Refusal {
    let (status, is_json) =
        (response.status, response.header("content-type").is_some_and(|kind| kind.contains("json")));
    let (no_route, failure) = (status == 404 && !is_json, response.into_failure());
    match no_route || (300..400).contains(&status) {
        true => {
            Refusal { status: None, no_route, failure: Failure { class: Class::RetryTransient, ..failure } }
        }
        false => Refusal { status: Some(status), no_route, failure },
    }
}
