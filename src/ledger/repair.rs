//! The two mendings: cutting a torn tail at start, and the operator's repair. Both keep what they remove.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::disk::{Disk, DiskFile, Span};
use super::scan::Lines;
use super::{Error, FILE, Line, Millis, Rewrite, Scanned, Seq, failed};

#[derive(Debug, Default)]
pub struct Repaired {
    pub kept: u64,
    pub unreadable_lines: u64,
    /// Where the damaged file now is.
    pub original: String,
}

/// Rewrites the ledger from its sound lines. `notice` makes the record that ends it, from the number
/// below which records may be missing. `progress` gets the share that is done.
pub fn repair<R: Serialize>(
    disk: Arc<dyn Disk>,
    now: Millis,
    notice: impl FnOnce(Seq) -> R,
    mut progress: impl FnMut(f64),
) -> Result<Repaired, Error> {
    let file = disk.open(FILE).map_err(failed("open"))?;
    let size = file.size().map_err(failed("read"))?;
    let mut repaired =
        Repaired { original: save(&*disk, &*file, 0..size, "damaged", now)?, ..Repaired::default() };
    let mut rewrite = Rewrite::begin(disk, now)?;
    let mut lines = Lines::new(&*file, 0..size);
    let (mut last_seq, mut last_crc, mut gap_before, mut read) = (0, 0, 0, 0);
    // The end is missing if no seal was ever reached, or the last line is unreadable.
    let (mut sealed, mut ends_soundly) = (false, false);
    while let Some(bytes) = lines.next()? {
        read += bytes.len();
        progress(read as f64 / size as f64);
        // An editor may have changed the line ends.
        let bytes = [bytes.trim_ascii_end(), b"\n"].concat();
        let Some(line) = Line::salvage(&bytes).filter(|line| line.is_own() || line.seq > last_seq) else {
            repaired.unreadable_lines += 1;
            ends_soundly = false;
            continue;
        };
        if line.prev != last_crc {
            gap_before = line.seq + 1;
        }
        (last_crc, ends_soundly) = (line.crc, true);
        sealed |= line.record == super::line::SEAL;
        if !line.is_own() {
            rewrite.push(line.seq, line.at, line.record)?;
            last_seq = line.seq;
            repaired.kept += 1;
        }
    }
    if !(sealed && ends_soundly) {
        gap_before = last_seq + 1;
    }
    rewrite.append(last_seq + 1, now, &notice(gap_before))?;
    rewrite.install(now)?;
    Ok(repaired)
}

pub(super) fn cut_torn_tail(
    disk: &dyn Disk,
    file: &dyn DiskFile,
    sound: &Scanned,
    now: Millis,
) -> Result<(), Error> {
    let saved = save(disk, file, sound.bytes..sound.bytes + sound.torn_bytes, "torn", now)?;
    file.truncate(sound.bytes).and_then(|()| file.sync()).map_err(failed("truncate"))?;
    log::warn!(
        "cut {} bytes of an unfinished write from the ledger; they are saved in {saved}",
        sound.torn_bytes
    );
    Ok(())
}

fn save(
    disk: &dyn Disk,
    file: &dyn DiskFile,
    range: Range<u64>,
    kind: &str,
    now: Millis,
) -> Result<String, Error> {
    // A machine with no clock of its own starts at the same time of day again and again.
    let mut names = (now..).map(|time| format!("{FILE}.{kind}-{time}"));
    let name = names.find(|name| disk.open(name).is_err()).unwrap_or_default();
    let copy = || -> io::Result<()> {
        let saved = disk.create(&name)?;
        let (mut span, mut block, mut offset) = (Span { file, range }, vec![0; 64 << 10], 0);
        while let read @ 1.. = span.read(&mut block)? {
            saved.write_at(&block[..read], offset)?;
            offset += read as u64;
        }
        saved.sync()?;
        disk.sync_dir()
    };
    copy().map_err(|error| {
        let _ = disk.remove(&name);
        failed("save a copy of")(error)
    })?;
    Ok(disk.describe(&name))
}
