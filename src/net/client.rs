//! The real HTTP client: ureq's protocol and pool, on connections from our dialler.

use std::io::{self, Read};
use std::time::Instant;

use http::Uri;
use http::header::CONTENT_LENGTH;
use rustix::event::PollFlags;
use ureq::config::Config;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};
use ureq::{Agent, Error, SendBody};

use super::dialler::Place;
use super::handshake::MAX_HEAD;
use super::http::head;
use super::stream::{Stream, hung_up, would_block};
use super::{Body, Dialler, Http, Request, Response};
use crate::failure::Failure;

/// Keeps connections alive between requests. Clones share them.
#[derive(Clone)]
pub struct HttpClient(Agent);

impl HttpClient {
    pub fn new(dialler: &Dialler) -> Self {
        let config = Config::builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .max_redirects_will_error(false)
            .max_response_header_size(MAX_HEAD)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS);
        Self(Agent::with_parts(config.build(), Dial(dialler.clone()), NoLookup))
    }
}

impl Http for HttpClient {
    fn send(&self, request: Request) -> Result<Response, Failure> {
        let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let (place, mut head) = head(request.method, &request.url, headers)?;
        let sized = |len: u64, reader: Box<dyn Read + Send>| {
            (Some(len), SendBody::from_owned_reader(reader.take(len)))
        };
        let (len, body) = match request.body {
            Body::Empty if !matches!(head.method().as_str(), "POST" | "PUT" | "PATCH") => {
                (None, SendBody::none())
            }
            Body::Empty => sized(0, Box::new(io::empty())),
            Body::Bytes(bytes) => sized(bytes.len() as u64, Box::new(io::Cursor::new(bytes))),
            Body::Stream { len, reader } => sized(len, reader),
        };
        head.headers_mut().extend(len.map(|len| (CONTENT_LENGTH, len.into())));
        let timed = self.0.configure_request(head.map(|()| body)).timeout_global(Some(request.timeout));
        let (parts, body) = self.0.run(timed.build()).map_err(|error| failure(&place, error))?.into_parts();
        Ok(Response {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: Box::new(body.into_reader()),
        })
    }
}

const IDLE_CONNECTIONS: usize = 16;

/// Dialling and sending make their own failures, which ureq hands back as `Other`.
fn failure(place: &Place, error: Error) -> Failure {
    let phase = "waiting for the response";
    match error {
        Error::Other(inner) => inner.downcast().map_or_else(|other| place.failed(phase, other), |ours| *ours),
        Error::Timeout(_) => place.failed(phase, "timed out"),
        Error::Io(error) => place.failed(phase, error),
        other => place.failed(phase, other),
    }
}

/// ureq would look the name up for every request. The dialler does it only for a new connection.
#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct Dial(Dialler);

impl Connector for Dial {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, Error> {
        let place = Place::of(details.uri).ok_or(Error::HostNotFound)?;
        let stream =
            self.0.dial(&place, *details.timeout.after).map_err(|failure| Error::Other(failure.into()))?;
        Ok(Some(Connection { place, stream, buffers: LazyBuffers::new(32 << 10, 16 << 10), refused: false }))
    }
}

#[derive(Debug)]
struct Connection {
    place: Place,
    stream: Stream,
    buffers: LazyBuffers,
    /// The server refused the request before it had all of it, as with a 413. The rest is not sent.
    refused: bool,
}

impl Connection {
    /// Sends, and whenever that stalls or fails looks for an early answer, which would say why.
    fn transmit(&mut self, amount: usize, deadline: Instant) -> io::Result<()> {
        let Self { stream, buffers, refused, .. } = self;
        let mut sent = 0;
        let mut step = |stream: &mut Stream, listen: bool| {
            let mut unsent = &buffers.output()[sent..amount];
            let outcome = stream.send(&mut unsent);
            sent = amount - unsent.len();
            if outcome.is_ok() || !listen {
                return outcome.map(|()| true);
            }
            match stream.read(buffers.input_append_buf()) {
                Ok(0) => return Err(hung_up()),
                Ok(count) => buffers.input_appended(count),
                Err(_) => {}
            }
            // The first digit of the status in `HTTP/1.1 413`.
            match buffers.input().get(9) {
                Some(digit) => *refused = *digit >= b'3',
                None => return outcome.map(|()| true),
            }
            Ok(*refused)
        };
        if !stream.by(deadline, PollFlags::OUT | PollFlags::IN, |stream| step(stream, true))? {
            stream.by(deadline, PollFlags::OUT, |stream| step(stream, false))?;
        }
        Ok(())
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.refused {
            return Ok(());
        }
        self.transmit(amount, Instant::now() + *timeout.after)
            .map_err(|error| Error::Other(self.place.failed("sending the request", error).into()))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let count = self.stream.read_by(self.buffers.input_append_buf(), Instant::now() + *timeout.after);
        // ureq takes a reset for the end of a body that has no length, which would pass a cut file as whole.
        let count = count.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionReset => io::Error::other(error),
            _ => error,
        })?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    /// An idle connection has nothing to read, not even its end.
    fn is_open(&mut self) -> bool {
        !self.refused && self.stream.read(&mut [0]).is_err_and(|error| would_block(&error))
    }

    fn is_tls(&self) -> bool {
        self.stream.is_tls()
    }
}
