//! The ledger alone, on the disk that misbehaves.

use std::sync::Arc;

use clawpost::ledger::{Error, FILE, Keep, Ledger, Rewrite, Seq, repair};
use fastrand::Rng;
use serde_json::json;

use crate::disk::{Drive, Fault};

const FAULTS: [Fault; 3] = [Fault::Error, Fault::Full(1), Fault::Kill];
/// How a ledger's records can fall into batches.
const SHAPES: [&[u64]; 2] = [&[2, 1, 3], &[2, 1, 1]];

#[test]
fn the_last_batch_cut_at_every_byte_is_mended_and_takes_more() {
    let Sample { bytes, last_batch, .. } = Sample::of(SHAPES[0]);
    assert!((last_batch..bytes.len()).any(|end| str::from_utf8(&bytes[..end]).is_err()));
    for end in last_batch..=bytes.len() {
        let drive = Drive::holding(end as u64, FILE, &bytes[..end]);
        let records = open(&drive).unwrap().1;
        let whole = 3 + bytes[last_batch..end].iter().filter(|byte| **byte == b'\n').count() as Seq;
        assert_eq!(records, numbers(whole), "cut at {end}");
        drive.cut_power();
        assert_eq!(with_what_was_cut(&drive), &bytes[..end]);

        add(&mut open(&drive).unwrap().0, 1).unwrap();
        drive.cut_power();
        assert_eq!(open(&drive).unwrap().1, numbers(whole + 1), "cut at {end}");
    }
}

#[test]
fn every_flipped_bit_is_refused_or_costs_only_the_last_batch() {
    for sample in SHAPES.map(Sample::of) {
        for bit in 0..sample.bytes.len() * 8 {
            let mut bytes = sample.bytes.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let kept = sample.open_damaged(&bytes);
            assert_eq!(kept.is_some(), bit / 8 >= sample.last_batch, "bit {bit}");
            assert!(kept < Some(sample.records), "bit {bit} went unnoticed");
        }
    }
}

#[test]
fn after_a_clean_stop_no_damage_to_a_record_passes_for_a_torn_tail() {
    let sample = Sample::of(SHAPES[0]);
    let drive = Drive::holding(0, FILE, &sample.bytes);
    open(&drive).unwrap().0.close(0).unwrap();
    for place in 0..sample.bytes.len() {
        let mut bytes = drive.files()[FILE].clone();
        bytes[place] ^= 1;
        assert_eq!(sample.open_damaged(&bytes), None, "byte {place}");
    }
}

#[test]
fn garbage_lines_are_never_passed_over_and_repair_keeps_every_record() {
    let sample = Sample::of(SHAPES[0]);
    let lines: Vec<_> = sample.bytes.split_inclusive(|byte| *byte == b'\n').collect();
    for seed in 0..1000 {
        let (mut dice, mut jumble) =
            (Rng::with_seed(seed), Vec::from_iter(lines.iter().map(|it| it.to_vec())));
        for _ in 0..dice.usize(1..4) {
            let line = lines[dice.usize(..lines.len())];
            let garbage = match dice.u8(..6) {
                0 => (0..dice.usize(1..300)).map(|_| dice.u8(..)).collect(),
                1 => vec![0; dice.usize(1..5000)],
                2 => line[..dice.usize(1..line.len() - 1)].into(),
                3 => line[dice.usize(1..line.len())..].into(),
                4 => b"{\"seq\":99999999999999999999999,\"crc\":\"00000000\"}\n".into(),
                _ => b"\r\n".into(),
            };
            jumble.insert(dice.usize(..=jumble.len()), garbage);
        }
        let bytes = jumble.concat();
        sample.open_damaged(&bytes);
        let drive = Drive::holding(seed, FILE, &bytes);
        let repaired = mend(&drive).unwrap();
        assert_eq!(open(&drive).unwrap().1, numbers(sample.records + 1), "seed {seed}");
        assert_eq!(drive.files()[&repaired], bytes, "seed {seed}");
    }
}

#[test]
fn no_failed_call_in_opening_committing_or_compacting_loses_what_was_acknowledged() {
    let sample = Sample::of(SHAPES[0]);
    let torn = &sample.bytes[..sample.bytes.len() - 20];
    for (start, stored) in [(None, 0), (Some(torn), sample.records - 1)] {
        let drive = |seed| start.map_or(Drive::new(seed), |bytes| Drive::holding(seed, FILE, bytes));
        fail_each_call(drive, |drive, seed| {
            let mut acknowledged = stored;
            let _ = live(drive, &mut acknowledged);
            let had_fault = !drive.heal();
            // The next run may find the cache as this one left it, and build on that.
            if seed % 2 == 0 {
                drive.cut_power()
            } else {
                drive.kill()
            }
            let (mut ledger, records) = open(drive).unwrap();
            assert!(ledger.last_seq() >= acknowledged && records == numbers(ledger.last_seq()));
            let last = add(&mut ledger, 1).unwrap();
            drive.cut_power();
            assert_eq!(open(drive).unwrap().1, numbers(last));
            assert!(!drive.files().keys().any(|name| name.ends_with(".new")));
            had_fault
        });
    }
}

#[test]
fn no_failed_call_in_a_repair_loses_the_original() {
    let mut damaged = Sample::of(SHAPES[0]).bytes;
    damaged[0] ^= 1;
    fail_each_call(
        |seed| Drive::holding(seed, FILE, &damaged),
        |drive, _| {
            let (reported, had_fault) = (mend(drive).is_ok(), !drive.heal());
            drive.cut_power();
            assert!(drive.files().values().any(|file| *file == damaged));
            if drive.files()[FILE] == damaged {
                assert!(!reported);
                mend(drive).unwrap();
            }
            assert_eq!(open(drive).unwrap().1, numbers(7));
            had_fault
        },
    );
}

#[test]
fn a_failed_fsync_is_final() {
    let drive = Drive::new(0);
    let mut ledger = open(&drive).unwrap().0;
    drive.plan(1, Fault::Error);
    assert!(matches!(add(&mut ledger, 1), Err(Error::Disk { action: "sync", .. })));
    assert!(matches!(ledger.commit(), Err(Error::Disk { .. })));
    assert!(matches!(ledger.close(0), Err(Error::Disk { .. })));
}

#[test]
fn a_tail_that_is_cut_at_the_same_time_of_day_keeps_the_earlier_one() {
    let drive = Drive::holding(0, FILE, &[&Sample::of(SHAPES[0]).bytes[..], b"first"].concat());
    open(&drive).unwrap();
    let file = clawpost::ledger::Disk::open(&drive.mount(), FILE).unwrap();
    file.write_at(b"second", file.size().unwrap()).unwrap();
    open(&drive).unwrap();
    assert!(with_what_was_cut(&drive).ends_with(b"firstsecond"));
}

struct Sample {
    bytes: Vec<u8>,
    records: Seq,
    /// Where the last batch begins, and how many records come before it.
    last_batch: usize,
    settled: Seq,
}

impl Sample {
    fn of(batches: &[u64]) -> Self {
        let drive = Drive::new(0);
        let (mut ledger, mut before) = (open(&drive).unwrap().0, (0, 0));
        for count in batches {
            before = (drive.files()[FILE].len(), ledger.last_seq());
            add(&mut ledger, *count).unwrap();
        }
        let bytes = drive.files()[FILE].clone();
        Self { bytes, records: ledger.last_seq(), last_batch: before.0, settled: before.1 }
    }

    /// How many records are kept, or `None` if the file is refused. Either way no byte may be lost.
    fn open_damaged(&self, bytes: &[u8]) -> Option<Seq> {
        let drive = Drive::holding(0, FILE, bytes);
        let kept = match open(&drive) {
            Ok((ledger, records)) => {
                assert!(ledger.last_seq() >= self.settled && records == numbers(ledger.last_seq()));
                Some(ledger.last_seq())
            }
            Err(Error::Damaged { .. }) => None,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(drive.files().len(), 1 + usize::from(kept.is_some()));
        assert_eq!(with_what_was_cut(&drive), bytes);
        kept
    }
}

/// `scenario` says whether it met the fault. The last time round it does not, and runs to its end.
fn fail_each_call(new_drive: impl Fn(u64) -> Drive, scenario: impl Fn(&Drive, u64) -> bool) {
    for (fault, seed) in FAULTS.into_iter().flat_map(|fault| (0..8).map(move |seed| (fault, seed))) {
        let meets_fault = |calls: &u64| {
            println!("{fault:?} after {calls} calls, with seed {seed}");
            let drive = new_drive(seed << 16 | calls);
            drive.plan(*calls, fault);
            scenario(&drive, seed)
        };
        assert!((0..).take_while(meets_fault).count() > 8);
    }
}

/// Opens, commits, compacts while committing, commits and closes, as far as the errors allow.
fn live(drive: &Drive, acknowledged: &mut Seq) -> Result<(), Error> {
    let mut ledger = open(drive)?.0;
    *acknowledged = add(&mut ledger, 2)?;
    let copy = Rewrite::begin(ledger.disk(), 0).and_then(|mut rewrite| {
        rewrite.copy_through(&ledger.reader(), *acknowledged, |_| Ok(Keep::Whole))?;
        rewrite.catch_up(&ledger.reader()).map(|()| rewrite)
    });
    *acknowledged = add(&mut ledger, 1)?;
    if let Ok(rewrite) = copy {
        let _ = ledger.adopt(rewrite, 0)?;
    }
    *acknowledged = add(&mut ledger, 2)?;
    ledger.close(0)
}

/// It has characters of every length, and holds what looks like the start of a line.
fn record(seq: Seq) -> serde_json::Value {
    json!({"seq": seq, "text": "é€𝄞"})
}

fn numbers(last: Seq) -> Vec<Seq> {
    (1..=last).collect()
}

fn open(drive: &Drive) -> Result<(Ledger, Vec<Seq>), Error> {
    let mut records = Vec::new();
    let ledger = Ledger::open(Arc::new(drive.mount()), 0, |line| {
        assert_eq!(line.record, record(line.seq).to_string().as_bytes());
        records.push(line.seq);
        Ok(())
    })?;
    Ok((ledger, records))
}

/// Commits one batch, trying again on a full disk. Gives its last number.
fn add(ledger: &mut Ledger, count: u64) -> Result<Seq, Error> {
    for seq in (ledger.last_seq() + 1..).take(count as usize) {
        ledger.append(seq, 0, &record(seq))?;
    }
    match ledger.commit() {
        Err(Error::Full(_)) => ledger.commit(),
        result => result,
    }
    .map(|()| ledger.last_seq())
}

/// Gives the name under which the original is kept.
fn mend(drive: &Drive) -> Result<String, Error> {
    repair(Arc::new(drive.mount()), 0, |_| record(7), drop).map(|repaired| repaired.original)
}

fn with_what_was_cut(drive: &Drive) -> Vec<u8> {
    drive.files().into_values().flatten().collect()
}
