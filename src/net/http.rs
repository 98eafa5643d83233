//! HTTP requests and responses, apart from whatever carries them.

use std::io::{self, Read, Write};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use http::{HeaderMap, Method};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dialler::Place;
use crate::failure::{Class, Failure};
use crate::redact::{Secret, redact};
use crate::text::one_line;

pub trait Http: Send + Sync {
    /// Sends the request once. Any status is `Ok`, and a redirect is not followed.
    fn send(&self, request: Request) -> Result<Response, Failure>;
}

pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    /// For the whole exchange, from name lookup to the last byte of the response.
    pub timeout: Duration,
}

pub enum Body {
    Empty,
    Bytes(Vec<u8>),
    Stream { len: u64, reader: Box<dyn Read + Send> },
}

impl Request {
    pub fn new(method: Method, url: String) -> Self {
        Self { method, url, headers: Vec::new(), body: Body::Empty, timeout: Duration::from_secs(30) }
    }

    pub fn bearer(self, token: &Secret) -> Self {
        self.header("authorization", format!("Bearer {}", token.expose()))
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.bytes("application/json", serde_json::to_vec(body).expect("our wire types have text keys"))
    }

    pub fn bytes(self, content_type: &str, bytes: Vec<u8>) -> Self {
        Self { body: Body::Bytes(bytes), ..self.header("content-type", content_type) }
    }

    pub fn stream(self, content_type: &str, len: u64, reader: Box<dyn Read + Send>) -> Self {
        Self { body: Body::Stream { len, reader }, ..self.header("content-type", content_type) }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

/// Its connection is used again only if the body is read to the end.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Box<dyn Read + Send>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    /// `Retry-After`, given as seconds or as a date. At most a day.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER)?;
        let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).or_else(|| {
            let at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            Some(at.duration_since(Timestamp::now()).as_secs_f64())
        })?;
        Some(Duration::from_secs_f64(seconds.clamp(0.0, 86_400.0)))
    }

    /// The failure that a status other than success stands for, quoting the start of the body.
    pub fn into_failure(self) -> Failure {
        let retry_after = self.retry_after();
        let mut body = Vec::new();
        // A body that breaks off still leaves the status to report.
        let _ = self.body.take(QUOTED_BYTES as u64).read_to_end(&mut body);
        let detail = one_line(&redact(String::from_utf8_lossy(&body).trim()), 300);
        let message = format!("HTTP {} {detail}", self.status);
        Failure { retry_after, ..Failure::new(Class::of_status(self.status), message.trim_end()) }
    }

    pub fn bytes(self, limit: u64) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes, limit).map(|_| bytes)
    }

    /// A body of the wrong shape is a transient failure: a portal or a broken proxy may have sent it.
    pub fn json<T: DeserializeOwned>(self, limit: u64) -> Result<T, Failure> {
        let bytes = self.bytes(limit)?;
        crate::text::count_values(&bytes).map_err(|why| Failure::invalid(format!("the response {why}")))?;
        serde_json::from_slice(&bytes).map_err(|error| {
            // serde quotes an offending value, which may be message text. A missing member is only named.
            let text = error.to_string();
            let at = || format!("at line {} column {}", error.line(), error.column());
            let why = if error.is_data() && !text.starts_with("missing field") { at() } else { text };
            Failure::transient(format!("the response is not the JSON expected ({why})"))
        })
    }

    /// Returns the length. A body past `limit` is a `Validation` failure, and one that breaks off is transient.
    pub fn copy_to(self, out: &mut impl Write, limit: u64) -> Result<u64, Failure> {
        let too_large =
            || Failure::invalid(format!("the response is larger than the limit of {limit} bytes"));
        if self.header(CONTENT_LENGTH).and_then(|text| text.parse::<u64>().ok()) > Some(limit) {
            return Err(too_large());
        }
        let mut body = self.body.take(limit);
        // Our own full disk is no fault of the peer's, and is waited out like an outage.
        let broken = |error: io::Error| Failure {
            unsent: matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded),
            ..Failure::transient(format!("copying the response body: {error}"))
        };
        let copied = io::copy(&mut body, out).map_err(broken)?;
        match body.into_inner().read(&mut [0]).map_err(broken)? {
            0 => Ok(copied),
            _ => Err(too_large()),
        }
    }
}

/// How much of an error's body is read. It is far more than is shown, so that redaction sees secrets whole.
pub(super) const QUOTED_BYTES: usize = 16 << 10;

pub(super) const USER_AGENT: &str = concat!("clawpost/", env!("CARGO_PKG_VERSION"));

/// Checks a request's URL and headers. An error names neither value, since both may hold a credential.
pub(super) fn head<'a>(
    method: Method,
    url: &str,
    headers: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<(Place, http::Request<()>), Failure> {
    let refuse =
        |what: String| Failure { unsent: true, ..Failure::invalid(format!("{what} cannot be sent")) };
    let mut request = http::Request::builder().method(method).uri(url);
    let place =
        request.uri_ref().and_then(Place::of).ok_or_else(|| refuse("the URL is malformed and".into()))?;
    for (name, value) in headers {
        // Servers read a header's bytes as Latin-1.
        let latin1 = value.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>().ok();
        request = request.header(name, latin1.as_deref().unwrap_or(value.as_bytes()));
        if request.headers_ref().is_none() {
            return Err(refuse(format!("the header {} has a character that", one_line(name, 60))));
        }
    }
    let mut request = request.body(()).map_err(|_| refuse("the request".into()))?;
    request.headers_mut().entry("user-agent").or_insert(http::HeaderValue::from_static(USER_AGENT));
    Ok((place, request))
}
