//! An input is a ledger: either its bytes, or one record a line, which then get valid checksums.
//! It opens or is refused untouched. What opens can be worked on, compacted and opened again, and
//! what is damaged can be repaired.

#![no_main]

use std::fs;
use std::sync::Arc;

use clawpost::engine::{ChannelLimits, DAY, Effect, Limits, Record};
use clawpost::ledger::{self, Disk, Error, Files, Millis, OsDisk};
use clawpost::office::{Committer, Decider, Job, Office, replay};

const NOW: Millis = 1_800_000_000_000;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let home = tempfile::tempdir().unwrap();
    let bytes = if input.starts_with(br#"{"seq""#) { input.to_vec() } else { with_checksums(input) };
    let (path, disk) = (home.path().join(ledger::FILE), Arc::new(OsDisk::new(home.path())));
    fs::write(&path, &bytes).unwrap();
    let mut opened = open(disk.clone());
    if let Err(refusal) = &opened {
        assert_eq!(fs::read(&path).unwrap(), bytes);
        assert!(matches!(refusal, Error::Damaged { .. } | Error::Unknown { .. }), "{refusal}");
    }
    if let Err(Error::Damaged { .. }) = opened {
        ledger::repair(disk.clone(), NOW, |before| Record::Repaired { before }, drop).unwrap();
        opened = open(disk.clone());
        assert!(matches!(opened, Ok(_) | Err(Error::Unknown { .. })));
    }
    if let Ok((decider, committer)) = opened {
        work(decider, committer, Files::new(home.path()));
        open(disk).unwrap();
    }
});

fn open(disk: Arc<dyn Disk>) -> Result<(Decider, Committer), Error> {
    let channels = ["fmsg", "ama2", "hooks"].map(|name| (name.to_owned(), ChannelLimits::default()));
    let limits = Limits { channels: channels.into(), history: 10, ..Limits::default() };
    replay(disk, limits, NOW).map(|(decider, committer, _)| (decider, committer))
}

/// Links an agent, compacts, and lets everything expire.
fn work(mut decider: Decider, mut committer: Committer, files: Files) {
    struct Nowhere;
    impl clawpost::office::Desk for Nowhere {
        fn submit(&self, _: Job) {}
    }
    let office = Office::new(Arc::new(Nowhere), committer.ledger().reader(), files);
    decider.engine.link(1, "boot");
    decider.engine.request_compaction();
    for now in [NOW, NOW + DAY, NOW + 30 * DAY] {
        decider.engine.report();
        let Some(batch) = decider.round(now, now, std::iter::empty()) else { continue };
        committer.stage(batch).unwrap();
        let mut effects = Vec::new();
        committer.commit().unwrap().release(|effect| effects.push(effect));
        for effect in effects {
            if let Effect::Compact(plan) = effect {
                let copied = office.copy_ledger(plan, committer.ledger().disk()).unwrap();
                committer.swap(copied, now).unwrap().unwrap();
            }
        }
    }
}

/// Each line is `SEQ RECORD`, or a record that takes the next number.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let own: [&[u8]; 2] = [br#"0 {"ledger":{"format":1}}"#, br#"0 {"sealed":{}}"#];
    let (mut ledger, mut seq, mut prev) = (Vec::new(), 0u64, 0);
    for line in own.into_iter().chain(input.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())) {
        let (number, record) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_digit()).count());
        seq = str::from_utf8(number).unwrap().parse().unwrap_or(seq.saturating_add(1));
        let head =
            format!(r#"{{"seq":{seq},"at":{NOW},"batch":{},"prev":"{prev:08x}","record":"#, ledger.len());
        let covered = [head.as_bytes(), record.trim_ascii()].concat();
        prev = crc32fast::hash(&covered);
        ledger.extend(covered.into_iter().chain(format!(",\"crc\":\"{prev:08x}\"}}\n").bytes()));
    }
    ledger
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    clawpost_fuzz::mutate_json_lines(data, size, most, seed)
});
