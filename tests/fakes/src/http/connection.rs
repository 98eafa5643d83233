//! HTTP/1.1 on one connection, with the faults applied.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tungstenite::handshake::derive_accept_key;
use tungstenite::http::StatusCode;

use super::server::Shared;
use super::socket::Socket;
use super::tls::Stream;
use super::{Fault, Peer, Request, Response, Rule};
use crate::listener::reset_on_close;

/// Longer bodies are chunked unless the peer states a length, so that clients meet both framings.
const CHUNKED_FROM: usize = 2048;

pub(super) fn serve<P: Peer>(shared: &Shared<P>, tcp: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(Stream::new(tcp, shared.ca.as_ref())?);
    loop {
        let request = read_request(&mut reader)?;
        let stream = reader.get_mut();
        let handle = || Socket::respond(shared, &request);
        let socket = match shared.change(|state| state.admit(&request)) {
            None => {
                let (response, socket) = handle();
                send(stream, &encode(&request, &response).0)?;
                socket
            }
            Some((fault, rule)) => misbehave(stream, &request, fault, &rule, handle)?,
        };
        if let Some(socket) = socket {
            let unread = reader.buffer().to_vec();
            return socket.run(reader.into_inner(), unread);
        }
        if request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")) {
            return Ok(());
        }
    }
}

/// An error ends the connection.
fn misbehave<S>(
    stream: &mut Stream,
    request: &Request,
    fault: Fault,
    rule: &Rule,
    handle: impl FnOnce() -> (Response, Option<S>),
) -> io::Result<Option<S>> {
    if let Fault::Stall = fault {
        rule.hit();
        rule.hold(Duration::MAX);
    }
    let (response, socket) = match &fault {
        Fault::Answer(response) => (response.clone(), None),
        Fault::Reset | Fault::Flood { .. } => (Response::default(), None),
        Fault::HandleThenAnswer(response) => {
            handle();
            (response.clone(), None)
        }
        _ => handle(),
    };
    if !matches!(fault, Fault::Stall) {
        rule.hit();
    }
    let (bytes, head) = encode(request, &response);
    let hang_up = Err(ErrorKind::ConnectionAborted.into());
    match fault {
        Fault::Answer(_) | Fault::HandleThenAnswer(_) | Fault::Stall => send(stream, &bytes),
        Fault::HandleThenStall => {
            rule.hold(Duration::MAX);
            send(stream, &bytes)
        }
        Fault::Reset | Fault::HandleThenReset => {
            reset_on_close(stream.tcp());
            hang_up
        }
        Fault::HandleThenDrop => hang_up,
        Fault::CutBody => send(stream, &bytes[..head.midpoint(bytes.len())]).and(hang_up),
        Fault::TrickleHead(gap) => trickle(stream, &bytes, 0, gap, rule),
        Fault::TrickleBody(gap) => trickle(stream, &bytes, head, gap, rule),
        Fault::Flood { status, bytes } => flood(stream, status, bytes),
    }?;
    Ok(socket)
}

fn trickle(stream: &mut Stream, bytes: &[u8], at_once: usize, gap: Duration, rule: &Rule) -> io::Result<()> {
    send(stream, &bytes[..at_once])?;
    bytes[at_once..].chunks(1).try_for_each(|byte| {
        rule.hold(gap);
        send(stream, byte)
    })
}

fn flood(stream: &mut Stream, status: u16, mut left: u64) -> io::Result<()> {
    send(stream, format!("{}Transfer-Encoding: chunked\r\n\r\n", status_line(status)).as_bytes())?;
    let filler = [b'x'; 1 << 16];
    while left > 0 {
        let size = left.min(filler.len() as u64);
        send(stream, &chunk(&filler[..size as usize]))?;
        left -= size;
    }
    send(stream, &chunk(&[]))
}

fn send(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)?;
    stream.flush()
}

/// The response's bytes, and the length of its head.
fn encode(request: &Request, response: &Response) -> (Vec<u8>, usize) {
    let mut head = status_line(response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\r\n");
    }
    let framed = response.status == 204 || response.header("content-length").is_some();
    let chunked = !framed && response.body.len() > CHUNKED_FROM;
    if response.status == 101 {
        let accept = derive_accept_key(request.header("sec-websocket-key").unwrap_or_default().as_bytes());
        head += &format!("Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n");
    } else if chunked {
        head += "Transfer-Encoding: chunked\r\n";
    } else if !framed {
        head += &format!("Content-Length: {}\r\n", response.body.len());
    }
    head += "\r\n";
    let bytes = match chunked {
        true => [head.as_bytes(), &chunk(&response.body), &chunk(&[])].concat(),
        false => [head.as_bytes(), &response.body].concat(),
    };
    (bytes, head.len())
}

fn status_line(status: u16) -> String {
    let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    format!("HTTP/1.1 {status} {}\r\n", reason.unwrap_or_default())
}

fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn read_request(reader: &mut BufReader<Stream>) -> io::Result<Request> {
    let mut request = read_head(reader)?;
    if request.header("expect").is_some() {
        send(reader.get_mut(), b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    if request.header("transfer-encoding").is_some() {
        loop {
            let size = usize::from_str_radix(read_line(reader)?.trim(), 16).map_err(io::Error::other)?;
            read_onto(reader, size, &mut request.body)?;
            read_line(reader)?;
            if size == 0 {
                break;
            }
        }
    } else if let Some(length) = request.header("content-length") {
        read_onto(reader, length.parse().map_err(io::Error::other)?, &mut request.body)?;
    }
    Ok(request)
}

/// Reads a request up to its body.
pub(crate) fn read_head(reader: &mut impl BufRead) -> io::Result<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head += &read_line(reader)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head.as_bytes()).map_err(io::Error::other)?;
    let request = Request::new(parsed.method.unwrap_or_default(), parsed.path.unwrap_or_default());
    Ok(parsed.headers.iter().fold(request, |r, h| r.with_header(h.name, &String::from_utf8_lossy(h.value))))
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    match reader.read_until(b'\n', &mut line)? {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(String::from_utf8_lossy(&line).into_owned()),
    }
}

fn read_onto(reader: &mut impl Read, size: usize, body: &mut Vec<u8>) -> io::Result<()> {
    let read = reader.take(size as u64).read_to_end(body)?;
    if read == size { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
