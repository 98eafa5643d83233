//! Durable accepts: from an AMA2 `delivery` to its `delivery.accepted`, with no agent linked.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use crate::hose::{ACCEPTED, Hose, Until, deliver, delivery, pour};
use crate::redis::Redis;
use crate::relay;
use crate::report::{self, Target, percentile, timed};

const BURST: usize = 50_000;
const SINGLES: usize = 5_000;
const SENDERS: usize = 500;
const ROUNDS: usize = 5;
/// Pipeline depths, each topped up at once or only when it has drained.
const PIPELINES: [(usize, usize); 5] = [(64, 64), (128, 1), (128, 128), (256, 1), (256, 256)];

pub fn against_redis() {
    let (piped, single) = ("Accepts, 256 in flight", "Accepts, one in flight");
    let texts: Vec<_> = (0..BURST).map(|number| delivery(number, number % SENDERS)).collect();
    let commands: Vec<_> = texts.iter().map(|text| Redis::xadd(text)).collect();
    let ours = |count, depth| {
        let hose = Hose::new();
        let (_daemon, mut socket) = hose.start();
        deliver(Until(&mut socket, ACCEPTED), 0..count, SENDERS, depth)
    };
    let redis = |count, (depth, refill)| pour(&mut Redis::start(), &commands[..count], depth, refill);
    // Interleaved, so that a change in the machine's mood falls on all alike.
    let round = |_| {
        let mut times = vec![
            ours(BURST, 256),
            ours(SINGLES, 1),
            bare_appends(&texts[..SINGLES]),
            deliver(Until(&mut relay::start(), ACCEPTED), 0..SINGLES, SENDERS, 1),
        ];
        if Redis::is_installed() {
            times.push(redis(SINGLES, (1, 1)));
            times.extend(PIPELINES.map(|pipeline| redis(BURST, pipeline)));
        }
        times
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let rate = |count: usize, column: usize| {
        count as f64
            / percentile(&rounds.iter().map(|times| times[column]).collect::<Vec<_>>(), 50).as_secs_f64()
    };
    if Redis::is_installed() {
        let best = (5..rounds[0].len()).map(|column| rate(BURST, column)).fold(0.0, f64::max);
        report::rates(piped, rate(BURST, 0), ("Redis at its best depth", best), Target::AtLeast(2.0));
        report::rates(single, rate(SINGLES, 1), ("Redis", rate(SINGLES, 4)), Target::AtLeast(1.0));
        let floor = "The floor of three threads, one in flight";
        report::rates(floor, rate(SINGLES, 3), ("Redis", rate(SINGLES, 4)), Target::None);
    } else {
        report::skipped("The comparison with Redis", "redis-server is not installed");
        report::figure(piped, rate(BURST, 0), "/s", Target::None);
    }
    report::rates(single, rate(SINGLES, 1), ("a bare append and fdatasync", rate(SINGLES, 2)), Target::None);
    report::rates(single, rate(SINGLES, 1), ("the floor of three threads", rate(SINGLES, 3)), Target::None);
}

pub fn during_compaction() {
    [BURST / 10, BURST].into_iter().for_each(compacting);
}

fn compacting(waiting: usize) {
    let hose = Hose::new();
    let (_daemon, mut socket) = hose.start();
    deliver(Until(&mut socket, ACCEPTED), 0..waiting, SENDERS, 256);
    let mut next = waiting;
    let mut one_by_one = |go_on: &mut dyn FnMut(usize) -> bool| {
        let mut waits = Vec::new();
        while go_on(waits.len()) {
            waits.push(deliver(Until(&mut socket, ACCEPTED), next..next + 1, SENDERS, 1));
            next += 1;
        }
        waits
    };
    let (mut compaction, size) =
        (hose.rig.spawn(&["ledger", "compact"]), hose.rig.ledger_path().metadata().unwrap().len() >> 20);
    let busy = one_by_one(&mut |_| compaction.exit_code().is_none());
    let calm = one_by_one(&mut |count| count < busy.len());
    for (name, percent) in [("median", 50), ("p99", 99), ("slowest", 100)] {
        let what = format!("An accept while {size} MiB are compacted, {name}");
        report::times(
            &what,
            percentile(&busy, percent),
            ("not compacting", percentile(&calm, percent)),
            Target::None,
        );
    }
}

fn bare_appends(texts: &[String]) -> Duration {
    let dir = tempfile::tempdir().unwrap();
    let mut file = File::create(dir.path().join("log")).unwrap();
    timed(|| {
        texts.iter().for_each(|text| file.write_all(text.as_bytes()).and_then(|()| file.sync_data()).unwrap())
    })
}
