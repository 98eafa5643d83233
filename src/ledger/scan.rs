//! Reads the file from the start, and tells a torn tail from damage. It never writes.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use super::disk::{Disk, DiskFile, Span};
use super::line::{ANY_HEADER, HEADER, SEAL};
use super::reader::{Mark, Marks, Reader};
use super::{Error, FILE, Line, MAX_LINE, Seq, failed};

/// The sound part of a file.
#[derive(Debug, Default)]
pub struct Scanned {
    pub records: u64,
    pub bytes: u64,
    /// What follows the sound part: a batch that was being written, and never acknowledged.
    pub torn_bytes: u64,
    pub(super) last_seq: Seq,
    pub(super) last_crc: u32,
    pub(super) marks: Vec<Mark>,
}

/// Gives each record to `visit`, whose error means that it does not know the record.
/// Safe beside a running writer.
pub fn scan(disk: &dyn Disk, visit: impl FnMut(&Line) -> Result<(), String>) -> Result<Scanned, Error> {
    scan_file(disk, &*disk.open(FILE).map_err(failed("open"))?, visit)
}

/// As [`scan`], for a caller that will come back to some records. It keeps this file, even if compaction replaces it.
pub fn scan_to_read(
    disk: &dyn Disk,
    visit: impl FnMut(&Line) -> Result<(), String>,
) -> Result<Reader, Error> {
    let file = disk.open(FILE).map_err(failed("open"))?;
    let Scanned { marks, bytes, .. } = scan_file(disk, &*file, visit)?;
    Ok(Reader::new(file, marks, bytes))
}

pub(super) fn scan_file(
    disk: &dyn Disk,
    file: &dyn DiskFile,
    mut visit: impl FnMut(&Line) -> Result<(), String>,
) -> Result<Scanned, Error> {
    let size = file.size().map_err(failed("read"))?;
    let mut lines = Lines::new(file, 0..size);
    let (mut sound, mut marks) = (Scanned::default(), Marks::default());
    let (mut number, mut sealed) = (0, false);
    let unknown = |line, why| Error::Unknown { file: disk.describe(FILE), line, why };
    let (why, later_batch) = loop {
        number += 1;
        let Some(bytes) = lines.next()? else { break ("the file ends too early", false) };
        let Some(line) = Line::parse(bytes) else {
            break ("the checksum does not match", is_later(bytes, sound.bytes));
        };
        if line.prev != sound.last_crc || line.seq < sound.last_seq {
            break ("the line does not follow the one before it", is_later(bytes, sound.bytes));
        }
        match line.record {
            HEADER => {}
            other if other.starts_with(ANY_HEADER) => return Err(unknown(number, "a newer format".into())),
            SEAL => sealed = true,
            _ => {
                visit(&line).map_err(|why| unknown(number, why))?;
                sound.records += 1;
            }
        }
        marks.offer(line.seq, sound.bytes);
        (sound.last_seq, sound.last_crc) = (line.seq, line.crc);
        sound.bytes += bytes.len() as u64;
    };

    // Only the last batch can be torn: a batch is not begun until the one before it is synced.
    let mut damaged = later_batch || !sealed;
    while !damaged && let Some(bytes) = lines.next()? {
        damaged = is_later(bytes, sound.bytes);
    }
    if damaged {
        return Err(Error::Damaged { file: disk.describe(FILE), line: number, why: why.into() });
    }
    Ok(Scanned { torn_bytes: size - sound.bytes, marks: marks.take(), ..sound })
}

fn is_later(bytes: &[u8], offset: u64) -> bool {
    Line::salvage(bytes).is_some_and(|line| line.batch > offset)
}

/// The lines of a range, each with its line feed. An overlong one comes in pieces.
pub(super) struct Lines<'a> {
    input: BufReader<Span<'a>>,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(file: &'a dyn DiskFile, range: Range<u64>) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, Span { file, range }), line: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<&[u8]>, Error> {
        self.line.clear();
        (&mut self.input).take(MAX_LINE as u64).read_until(b'\n', &mut self.line).map_err(failed("read"))?;
        Ok((!self.line.is_empty()).then_some(&self.line))
    }
}
