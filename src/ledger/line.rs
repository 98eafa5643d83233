//! One line of the file:
//! `{"seq":7,"at":1798873730024,"batch":912,"prev":"0c1f33aa","record":{…},"crc":"9be2d410"}`

use std::io::{self, Write};

use super::reader::{Mark, Marks};
use super::{Millis, Scanned, Seq};

/// The longest line, with its line feed.
pub const MAX_LINE: usize = 16 << 20;

/// The record of the first line.
pub(super) const HEADER: &[u8] = br#"{"ledger":{"format":1}}"#;
pub(super) const ANY_HEADER: &[u8] = br#"{"ledger":"#;
/// Ends the part of the file that was synced before the file got its name. Also follows a clean stop.
pub(super) const SEAL: &[u8] = br#"{"sealed":{}}"#;
pub(super) const OPENING: &[u8] = br#"{"seq":"#;

const CLOSING_LEN: usize = r#","crc":"00000000"}"#.len() + 1;

#[derive(Clone, Debug)]
pub struct Line<'a> {
    pub seq: Seq,
    pub at: Millis,
    /// The record, as JSON.
    pub record: &'a [u8],
    /// The offset at which this line's batch begins.
    pub(super) batch: u64,
    pub(super) prev: u32,
    pub(super) crc: u32,
}

impl<'a> Line<'a> {
    /// `None` unless `bytes` is one whole line whose checksum is right.
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (covered, mut closing) = bytes.split_at(bytes.len().checked_sub(CLOSING_LEN)?);
        let crc = number(&mut closing, br#","crc":""#, 16)? as u32;
        let mut rest = covered;
        let seq = number(&mut rest, OPENING, 10)?;
        let at = number(&mut rest, br#","at":"#, 10)?;
        let batch = number(&mut rest, br#","batch":"#, 10)?;
        let prev = number(&mut rest, br#","prev":""#, 16)? as u32;
        let record = rest.strip_prefix(br#"","record":"#)?;
        let is_sound = closing == b"\"}\n" && crc32fast::hash(covered) == crc;
        is_sound.then_some(Self { seq, at, batch, prev, crc, record })
    }

    /// Like [`parse`](Self::parse), for a line that may have garbage or another line stuck to its front.
    pub(super) fn salvage(bytes: &'a [u8]) -> Option<Self> {
        // A record can hold the same opening, since some are stored as a peer wrote them.
        memchr::memmem::find_iter(bytes, OPENING).find_map(|start| Self::parse(&bytes[start..]))
    }

    /// The number of a line, unchecked.
    pub(super) fn seq_of(mut bytes: &[u8]) -> Option<Seq> {
        number(&mut bytes, OPENING, 10)
    }

    /// Whether the ledger wrote this line for itself.
    pub(super) fn is_own(&self) -> bool {
        self.record == SEAL || self.record.starts_with(ANY_HEADER)
    }
}

fn number(bytes: &mut &[u8], label: &[u8], radix: u32) -> Option<u64> {
    let rest = bytes.strip_prefix(label)?;
    // Upper-case digits are refused, so that every flipped bit shows.
    let digits = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')).count();
    *bytes = &rest[digits..];
    u64::from_str_radix(str::from_utf8(&rest[..digits]).ok()?, radix).ok()
}

/// Builds the next batch of a file, and carries the chain of checksums.
#[derive(Default)]
pub(super) struct Appender {
    pending: Vec<u8>,
    marks: Marks,
    offset: u64,
    last_seq: Seq,
    last_crc: u32,
}

impl Appender {
    pub fn after(scanned: &Scanned) -> Self {
        let marks = Marks::resuming_at(scanned.bytes);
        Self {
            pending: Vec::new(),
            marks,
            offset: scanned.bytes,
            last_seq: scanned.last_seq,
            last_crc: scanned.last_crc,
        }
    }

    pub fn push(
        &mut self,
        seq: Seq,
        at: Millis,
        record: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (start, batch, prev) = (self.pending.len(), self.offset, self.last_crc);
        write!(self.pending, r#"{{"seq":{seq},"at":{at},"batch":{batch},"prev":"{prev:08x}","record":"#)?;
        record(&mut self.pending)?;
        let line = &mut self.pending[start..];
        if line.len() + CLOSING_LEN > MAX_LINE {
            return Err(io::Error::other(format!("record {seq} is longer than {MAX_LINE} bytes")));
        }
        // JSON that is stored as a peer wrote it can have line feeds between its tokens.
        let mut from = 0;
        while let Some(found) = memchr::memchr(b'\n', &line[from..]) {
            from += found;
            line[from] = b' ';
        }
        self.last_crc = crc32fast::hash(line);
        self.last_seq = seq;
        self.marks.offer(seq, self.offset + start as u64);
        writeln!(self.pending, r#","crc":"{:08x}"}}"#, self.last_crc)
    }

    pub fn push_bytes(&mut self, seq: Seq, at: Millis, record: &[u8]) -> io::Result<()> {
        self.push(seq, at, |out| out.write_all(record))
    }

    pub fn seal(&mut self, at: Millis) -> io::Result<()> {
        self.push_bytes(self.last_seq, at, SEAL)
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// Where the pending batch belongs.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn last_seq(&self) -> Seq {
        self.last_seq
    }

    /// Ends the pending batch, and gives its marks.
    pub fn written(&mut self) -> Vec<Mark> {
        self.offset += self.pending.len() as u64;
        self.pending.clear();
        self.pending.shrink_to(1 << 20);
        self.marks.take()
    }
}
