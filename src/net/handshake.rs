//! The HTTP exchange that turns a connection into something else: a tunnel or a WebSocket.

use std::io;
use std::time::Instant;

use rustix::event::PollFlags;
use ureq_proto::client::state::RecvResponse;
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};

use super::stream::{Stream, hung_up};

/// The most that a request's or a response's status line and headers may take.
pub(super) const MAX_HEAD: usize = 24 << 10;

pub(super) struct Answer {
    pub head: http::Response<()>,
    /// What arrived after the head.
    pub rest: Vec<u8>,
    call: Call<RecvResponse>,
}

impl Answer {
    /// Sends a request that has no body, and reads the head of its response.
    pub fn to(request: http::Request<()>, stream: &mut Stream, deadline: Instant) -> io::Result<Self> {
        let mut call = Call::new(request).map_err(io::Error::other)?.proceed();
        let mut buffer = vec![0; MAX_HEAD];
        while !call.can_proceed() {
            let count = call.write(&mut buffer).map_err(io::Error::other)?;
            let mut unsent = &buffer[..count];
            stream.by(deadline, PollFlags::OUT, |stream| stream.send(&mut unsent))?;
        }
        let Ok(Some(SendRequestResult::RecvResponse(mut call))) = call.proceed() else {
            return Err(io::Error::other("the request must have no body"));
        };
        let mut rest = Vec::new();
        loop {
            let (used, head) = call.try_response(&rest, false).map_err(io::Error::other)?;
            rest.drain(..used);
            match head {
                Some(head) => return Ok(Self { head, rest, call }),
                None if used > 0 => {}
                None if rest.len() > MAX_HEAD => {
                    return Err(io::Error::other(format!("its headers pass the limit of {MAX_HEAD} bytes")));
                }
                None => read_more(stream, &mut rest, deadline)?,
            }
        }
    }

    /// As much of the body as arrives in time, up to `limit` bytes.
    pub fn body(mut self, stream: &mut Stream, limit: usize, deadline: Instant) -> Vec<u8> {
        let Some(RecvResponseResult::RecvBody(mut call)) = self.call.proceed() else { return Vec::new() };
        let (mut body, mut filled) = (vec![0; limit], 0);
        while let Ok((used, count)) = call.read(&self.rest, &mut body[filled..]) {
            self.rest.drain(..used);
            filled += count;
            let whole = call.can_proceed() && call.body_mode() != ureq_proto::BodyMode::CloseDelimited;
            let full = filled == limit || self.rest.len() > MAX_HEAD;
            if whole || full || (used == 0 && read_more(stream, &mut self.rest, deadline).is_err()) {
                break;
            }
        }
        body.truncate(filled);
        body
    }
}

fn read_more(stream: &mut Stream, into: &mut Vec<u8>, deadline: Instant) -> io::Result<()> {
    let mut block = [0; 4096];
    let count = stream.read_by(&mut block, deadline)?;
    into.extend(&block[..count]);
    if count == 0 { Err(hung_up()) } else { Ok(()) }
}
