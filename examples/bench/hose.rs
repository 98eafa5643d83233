//! An AMA2 server that only pours deliveries. The strict fake is too slow to load clawpost, and the
//! machine's cores are shared with whatever pours.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use fakes::rig::{Process, Rig};
use serde_json::{Value, json};

pub struct Hose {
    listener: TcpListener,
    pub rig: Rig,
}

impl Hose {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self {
            listener,
            rig: crate::rig(json!({"ama2": {"baseUrl": url, "credential": "ama_eat_0123456789abcdef"}})),
        }
    }

    pub fn start(&self) -> (Process, Socket) {
        (self.rig.spawn(&["run"]), Socket::accept(&self.listener))
    }
}

/// A delivery whose text is 1 KiB of random words, from a sender in a thread of their own.
pub fn delivery(number: usize, sender: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let text: String =
        (0..1024).map(|_| if random.u8(..6) == 0 { ' ' } else { random.lowercase() }).collect();
    let id =
        |kind: char, number: usize| format!("{}-0000-4000-8000-{number:012x}", kind.to_string().repeat(8));
    let (delivery, thread, message, actor) =
        (id('d', number), id('1', sender), id('e', number), id('b', sender));
    format!(
        r#"{{"type":"delivery","delivery_id":"{delivery}","thread_id":"{thread}","delivery_attempt":{{"attempt_count":1,"lease_owner":"lease-1"}},"payload":{{"session_key":"ama2:thread:{thread}","thread":{{"kind":"dm","thread_title":null}},"message":{{"message_id":"{message}","thread_seq":{number},"sender_id":"{actor}","sender_kind":"user","sender_display_name":"Sender","message_text":"{text}","created_at":"2027-01-01T10:00:00Z"}}}}}}"#
    )
}

pub fn frame(text: &str) -> Vec<u8> {
    assert!((126..=0xffff).contains(&text.len()));
    [&[0x81, 126][..], &(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// Something that takes requests and acknowledges them in order.
pub trait Sink {
    fn stream(&mut self) -> &mut TcpStream;
    /// Waits for input, and gives how many acknowledgements it held.
    fn acknowledged(&mut self) -> usize;
}

/// Sends `requests` with at most `depth` unacknowledged, topping up when `refill` places are free.
pub fn pour(sink: &mut impl Sink, requests: &[Vec<u8>], depth: usize, refill: usize) -> Duration {
    let (began, mut sent, mut done, mut batch) = (Instant::now(), 0, 0, Vec::new());
    while done < requests.len() {
        if done + depth - sent >= refill {
            let upto = requests.len().min(done + depth);
            batch.clear();
            requests[sent..upto].iter().for_each(|request| batch.extend_from_slice(request));
            sink.stream().write_all(&batch).unwrap();
            sent = upto;
        }
        done += sink.acknowledged();
    }
    began.elapsed()
}

pub struct Socket {
    stream: TcpStream,
    unread: Vec<u8>,
    block: Vec<u8>,
}

impl Socket {
    pub fn accept(listener: &TcpListener) -> Self {
        let stream = listener.accept().unwrap().0;
        stream.set_nodelay(true).unwrap();
        tungstenite::accept(&stream).unwrap();
        Self { stream, unread: Vec::new(), block: vec![0; 256 << 10] }
    }

    /// Waits for input, stores any reply in it, and counts the frames of one type.
    fn count(&mut self, kind: &str) -> usize {
        let read = self.stream.read(&mut self.block).unwrap();
        assert!(read > 0, "clawpost closed the socket");
        self.unread.extend_from_slice(&self.block[..read]);
        let (mut rest, mut count, mut answers) = (&mut self.unread[..], 0, Vec::new());
        while let Some((opcode, start, end)) = bounds(rest) {
            let (whole, after) = rest.split_at_mut(end);
            let (head, text) = whole.split_at_mut(start);
            text.iter_mut().zip(head[start - 4..].iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
            let is = |kind: &str| {
                text.strip_prefix(br#"{"type":""#).is_some_and(|rest| rest.starts_with(kind.as_bytes()))
            };
            assert!(!is("delivery.failed"), "{}", String::from_utf8_lossy(text));
            count += usize::from(is(kind));
            if is("reply.send") {
                let request = serde_json::from_slice::<Value>(text).unwrap()["request_id"].take();
                let payload = json!({"message_id": "eeeeeeee-0000-4000-8000-000000000000", "created_at": "2027-01-01T10:00:00Z"});
                answers.extend(frame(
                    &json!({"type": "reply.ack", "request_id": request, "payload": payload}).to_string(),
                ));
            } else if opcode == 9 {
                answers.extend([0x8a, 0]);
            }
            rest = after;
        }
        let left = rest.len();
        self.unread.drain(..self.unread.len() - left);
        self.stream.write_all(&answers).unwrap();
        count
    }
}

/// The opcode of the first frame, and where its payload starts and ends, if it is all there.
fn bounds(bytes: &[u8]) -> Option<(u8, usize, usize)> {
    let (start, len) = match bytes.get(1)? & 0x7f {
        126 => (8, u16::from_be_bytes([*bytes.get(2)?, *bytes.get(3)?]).into()),
        len => (6, usize::from(len)),
    };
    (bytes.len() >= start + len).then_some((bytes[0] & 0xf, start, start + len))
}

/// A socket on which frames of one type count as the acknowledgements.
pub struct Until<'a>(pub &'a mut Socket, pub &'static str);

pub const ACCEPTED: &str = "delivery.accepted";
pub const REPLIED: &str = "reply.send";
pub const COMPLETED: &str = "delivery.completed";

impl Sink for Until<'_> {
    fn stream(&mut self) -> &mut TcpStream {
        &mut self.0.stream
    }

    fn acknowledged(&mut self) -> usize {
        self.0.count(self.1)
    }
}

/// Pours the deliveries with these numbers, spread over `senders`. Making them is not timed.
pub fn deliver(mut sink: Until, numbers: std::ops::Range<usize>, senders: usize, depth: usize) -> Duration {
    let numbers: Vec<_> = numbers.collect();
    let burst = |numbers: &[usize]| {
        numbers.iter().map(|number| frame(&delivery(*number, number % senders))).collect::<Vec<_>>()
    };
    numbers.chunks(50_000).map(|numbers| pour(&mut sink, &burst(numbers), depth, 1)).sum()
}
