//! fmsg in bulk: a slow disk, large inboxes, deep threads and long texts.

use std::time::Duration;

use fakes::fmsg::{Generation, Host, Id, Mail};
use fakes::rig::{Process, Rig};
use serde_json::{Value, json};

use crate::report::{self, Target, median_of, timed};

pub const US: &str = "@agent@example.com";
pub const PEER: &str = "@peer@example.com";

pub fn settings(host: &Host) -> Value {
    host.stop_logging();
    json!({"fmsg": {
        "apiUrl": host.url(),
        "apiKey": host.account(US),
        "allowAllUsers": true,
        "homeChannel": PEER,
        "maxAgentTurnsPerThread": 0,
        "maxAgentTurnsPerRoot": 0,
        "maxAgentTurnsPerSender": 0,
    }})
}

/// Starts the daemon, and waits until it has caught up.
pub fn start(rig: &Rig) -> Process {
    let daemon = rig.start();
    rig.until_status("catch-up", |status| status["channels"]["fmsg"]["details"]["catchUp"] == "complete");
    daemon
}

pub fn on_a_slow_disk() {
    const FSYNC: Duration = Duration::from_millis(10);
    let host = Host::start(Generation::New);
    // A static binary takes no preloaded library. With this disk, the unoptimised one is hardly slower.
    let rig = crate::rig_of(&fakes::rig::debug_binary(), settings(&host));
    fakes::shim::preload(&rig, &[("SHIM_SYNC_MICROS", &FSYNC.as_micros().to_string())]);
    let _running = (start(&rig), rig.echo(&[]));
    let time = timed(|| {
        let lines: Vec<_> =
            (0..50).map(|sender| thread(&host, &format!("@peer{sender}@example.com"), 20)).collect();
        lines.concat().iter().for_each(|id| host.wait_for_read(*id, US));
    });
    // Only the records that any design would sync: the mail, the reply, its draft, its sending, the end.
    let records =
        ["received", "queued", "progressed", "sent", "finished"].map(|kind| rig.records(kind).len() as u32);
    let one_each = (
        "one fsync for each of five records a message",
        1000.0 / (FSYNC * records.iter().sum()).as_secs_f64(),
    );
    let what = "1,000 fmsg messages in 50 conversations, answered, with 10 ms fsyncs";
    report::rates(what, 1000.0 / time.as_secs_f64(), one_each, Target::AtLeast(5.0));
}

pub fn large_inboxes_and_deep_threads() {
    let [small, large] = [10_000, 100_000].map(|size| {
        let host = Host::start(Generation::Old);
        let rig = crate::rig(settings(&host));
        let shared = host.with(|core| {
            let mut shared = 0;
            for number in 0..size {
                let id = core.post(Mail::new(PEER, US, "old"));
                core.mark_read(id, US);
                shared = if number == size / 2 {
                    core.post(Mail::new(PEER, "@other@example.com", "hi"))
                } else {
                    shared
                };
            }
            shared
        });
        let mut times = vec![timed(|| drop(start(&rig))), median_of(5, || timed(|| drop(start(&rig))))];
        host.add_to(shared, PEER, &[US]);
        times.push(timed(|| drop(start(&rig))));
        assert_eq!(rig.records("received").len(), 1);
        times
    });
    let cases =
        ["The first run", "Start and catch up, with nothing new,", "Start and find an add-to half-way down"];
    for (case, (large, small)) in cases.iter().zip(large.into_iter().zip(small)) {
        report::times(&format!("{case} on an inbox of 100,000"), large, ("10,000", small), Target::None);
    }

    let [shallow, deep] = [100, 1000].map(|depth| {
        let host = Host::start(Generation::New);
        let (rig, line) = (crate::rig(settings(&host)), thread(&host, PEER, depth));
        line.iter().for_each(|id| host.mark_read(*id, US));
        let _running = (start(&rig), rig.echo(&[]));
        let mut tip = line[depth - 1];
        let mut answer =
            || timed(|| tip = host.wait_for_reply(host.post(Mail::new(PEER, US, "and?").pid(tip))).id);
        [answer(), median_of(101, answer)]
    });
    report::times(
        "The first answer in an unknown thread 1,000 deep",
        deep[0],
        ("100 deep", shallow[0]),
        Target::None,
    );
    report::times("Each later answer in it", deep[1], ("100 deep", shallow[1]), Target::None);

    let host = Host::start(Generation::New);
    let rig = crate::rig(settings(&host));
    let _daemon = start(&rig);
    let [short, long] = [100 << 10, 1 << 20].map(|size| {
        let word =
            |_| format!("{}{}", fastrand::u32(..), [" ", " ", ". ", "\n", " eyJ"][fastrand::usize(..5)]);
        let text = (0..size / 8).map(word).collect::<String>()[..size].to_owned();
        median_of(9, || {
            let time = timed(|| {
                drop(rig.run_with_input(&["send", "--channel", "fmsg", "-"], text.as_bytes()).exits(0))
            });
            rig.until_status("it to leave", |status| status["ledger"]["open"] == 0);
            time
        })
    });
    report::times(
        "`send` of 1 MiB of text: redacted, split and stored",
        long,
        ("100 KiB", short),
        Target::None,
    );
}

/// Posts a line of messages, each replying to the one before.
fn thread(host: &Host, from: &str, length: usize) -> Vec<Id> {
    let reply = |parent: &Id| Some(host.post(Mail::new(from, US, "and another thing").pid(*parent)));
    let mut line = vec![host.post(Mail::new(from, US, "hello"))];
    while line.len() < length {
        line.extend(line.last().and_then(reply));
    }
    line
}
