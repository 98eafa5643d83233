//! Finds a committed record by its number, from any thread, so that bodies can stay on disk.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::disk::{DiskFile, Span};
use super::{Line, Seq};

/// How far apart the marks are, and so about how much one look-up reads.
const SPACING: u64 = 8 << 10;

#[derive(Clone)]
pub struct Reader(Arc<RwLock<View>>);

struct View {
    file: Arc<dyn DiskFile>,
    marks: Vec<Mark>,
    committed: u64,
}

impl Reader {
    /// Gives the record numbered `seq` to `decode`. `NotFound` if compaction has dropped it.
    pub fn read<T>(&self, seq: Seq, decode: impl FnOnce(&Line) -> io::Result<T>) -> io::Result<T> {
        let (file, range) = self.block_of(seq);
        let mut block = vec![0; (range.end - range.start) as usize];
        Span { file: &*file, range }.read_exact(&mut block)?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &block) {
            let bytes = &block[start..=end];
            start = end + 1;
            if Line::seq_of(bytes) == Some(seq) {
                let damaged = || io::Error::other(format!("ledger record {seq} is damaged"));
                return decode(&Line::parse(bytes).ok_or_else(damaged)?);
            }
        }
        Err(io::Error::new(io::ErrorKind::NotFound, format!("the ledger has no record {seq}")))
    }

    /// How many bytes it takes to [`read`](Self::read) that record.
    pub fn cost(&self, seq: Seq) -> u64 {
        let (_, range) = self.block_of(seq);
        range.end - range.start
    }

    /// The size of the file, as far as it is synced.
    pub fn size(&self) -> u64 {
        self.view().committed
    }

    pub(super) fn new(file: Arc<dyn DiskFile>, marks: Vec<Mark>, committed: u64) -> Self {
        Self(Arc::new(RwLock::new(View { file, marks, committed })))
    }

    pub(super) fn committed(&self) -> (Arc<dyn DiskFile>, u64) {
        let view = self.view();
        (view.file.clone(), view.committed)
    }

    pub(super) fn extend(&self, marks: Vec<Mark>, committed: u64) {
        let mut view = self.0.write().unwrap_or_else(PoisonError::into_inner);
        view.marks.extend(marks);
        view.committed = committed;
    }

    pub(super) fn replace(&self, file: Arc<dyn DiskFile>, marks: Vec<Mark>, committed: u64) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = View { file, marks, committed };
    }

    fn block_of(&self, seq: Seq) -> (Arc<dyn DiskFile>, Range<u64>) {
        let view = self.view();
        let next = view.marks.partition_point(|mark| mark.seq <= seq);
        let start = next.checked_sub(1).map_or(0, |mark| view.marks[mark].offset);
        (view.file.clone(), start..view.marks.get(next).map_or(view.committed, |mark| mark.offset))
    }

    fn view(&self) -> RwLockReadGuard<'_, View> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(super) struct Mark {
    seq: Seq,
    offset: u64,
}

/// Picks which lines get a mark.
#[derive(Default)]
pub(super) struct Marks {
    picked: Vec<Mark>,
    next_offset: u64,
    last_seq: Option<Seq>,
}

impl Marks {
    pub fn resuming_at(offset: u64) -> Self {
        Self { next_offset: offset + 1, ..Self::default() }
    }

    pub fn offer(&mut self, seq: Seq, offset: u64) {
        // A seal repeats the number of the record before it, and must not hide that record.
        if self.last_seq.replace(seq) != Some(seq) && offset >= self.next_offset {
            self.picked.push(Mark { seq, offset });
            self.next_offset = offset + SPACING;
        }
    }

    pub fn take(&mut self) -> Vec<Mark> {
        std::mem::take(&mut self.picked)
    }
}
