//! Writing for people and for programs. A closed pipe is not an error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::api::control::Receipt;

pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// For what is not the command's result.
pub fn remark(line: impl Display) {
    // One write, so that a log shared with other processes gets the line whole.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn say_json(value: &impl Serialize) {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let _ =
        serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from).and_then(|()| writeln!(out));
}

pub fn say_receipt(receipt: &Receipt) {
    let entry = receipt.entry.map(|entry| format!(" as entry {entry}")).unwrap_or_default();
    say(format_args!("{}{entry}", if receipt.repeat { "already queued" } else { "queued" }));
}

/// Rows in aligned columns.
pub fn say_table<const N: usize>(rows: &[[String; N]]) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        let _ = writeln!(out, "{}", line.trim_end());
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        ..10_000 => format!("{count} bytes"),
        10_000..0x10_0000 => format!("{} KiB", count >> 10),
        _ => format!("{:.1} MiB", count as f64 / f64::from(1 << 20)),
    }
}

/// Shows how far a long job has got. A quick one shows nothing.
pub struct Progress {
    job: &'static str,
    next: Instant,
}

impl Progress {
    pub fn new(job: &'static str) -> Self {
        Self { job, next: Instant::now() + Duration::from_millis(500) }
    }

    pub fn show(&mut self, share: f64) {
        if Instant::now() >= self.next {
            let (end, every) = if io::stderr().is_terminal() { ('\r', 200) } else { ('\n', 5000) };
            let _ = write!(io::stderr(), "{}: {:3.0}%{end}", self.job, share * 100.0);
            self.next = Instant::now() + Duration::from_millis(every);
        }
    }
}
