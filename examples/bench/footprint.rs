//! Memory, wake-ups, and what a long life leaves behind.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fakes::ama2::{self, Backend, Mode};
use fakes::fmsg::{Generation, Host, Mail};
use fakes::rig::Process;
use serde_json::json;

use crate::fmsg::{PEER, US, settings, start};
use crate::hose::{ACCEPTED, COMPLETED, Hose, Until, deliver};
use crate::report::{self, Target, median_of, timed};

const IDLE: Duration = Duration::from_secs(60);
/// Idle workers leave after 20 s.
const UNTIL_IDLE: Duration = Duration::from_secs(25);

pub fn memory_and_wake_ups() {
    let (host, backend) = (Host::start(Generation::New), Backend::start(ama2::Config::default()));
    let mut channels = settings(&host);
    channels["ama2"] = json!({"baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted)});
    let rig = crate::rig(channels);
    let (daemon, _agent) = (start(&rig), rig.echo(&["--owner", &format!("fmsg:{PEER}")]));
    rig.until_status("health", |status| status["healthy"] == true);
    sleep(UNTIL_IDLE);
    let before = switches(&daemon);
    sleep(IDLE);
    let wake_ups = switches(&daemon)
        .into_iter()
        .map(|(thread, now)| now - before.get(&thread).unwrap_or(&0))
        .sum::<u64>();
    report::figure(
        "Resident memory, idle, both networks connected",
        mebibytes(&daemon, "VmRSS"),
        " MiB",
        Target::AtMost(8.0),
    );
    report::figure(
        "Wake-ups, idle, all threads",
        wake_ups as f64 / IDLE.as_secs_f64(),
        "/s",
        Target::AtMost(1.0),
    );

    let ids: Vec<_> =
        (0..16).map(|_| host.post(Mail::new(PEER, US, "file").attach("a.bin", vec![7; 10 << 20]))).collect();
    ids.iter().for_each(|id| assert_eq!(host.wait_for_reply(*id).attachments[0].bytes.len(), 10 << 20));
    report::figure(
        "Peak memory, 16 files of 10 MiB in and out at once",
        mebibytes(&daemon, "VmHWM"),
        " MiB",
        Target::AtMost(32.0),
    );

    for (senders, who) in [(500, "500 senders"), (usize::MAX, "as many senders")] {
        let [usual, full] = [10_000, 100_000].map(|count| fill_the_queue(count, senders));
        let what = format!("100,000 waiting from {who}, and a compaction");
        report::figure(&format!("Peak memory, {what}"), full.1, " MiB", Target::AtMost(32.0));
        report::times(&format!("{what}: time"), full.0, ("10,000", usual.0), Target::None);
        report::sizes(&format!("{what}: memory gained"), full.2, ("10,000", usual.2));
    }
}

/// Gives the time that it takes, the peak, and how far that is above the start.
fn fill_the_queue(count: usize, senders: usize) -> (Duration, f64, f64) {
    let hose = Hose::new();
    // Guests may fill nine tenths of the queue.
    hose.rig.configure(|config| config["maxQueue"] = json!(111_112));
    let (daemon, mut socket) = hose.start();
    let start = mebibytes(&daemon, "VmRSS");
    let time = deliver(Until(&mut socket, ACCEPTED), 0..count, senders, 256)
        + timed(|| _ = hose.rig.run(&["ledger", "compact"]).exits(0));
    let peak = mebibytes(&daemon, "VmHWM");
    (time, peak, peak - start)
}

/// Every message gets its turn and its reply.
pub fn after_a_million() {
    let (hose, mut handled) = (Hose::new(), 0);
    let mut command = hose.rig.command(&["echo"]);
    let _agent =
        Process::start(command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()));
    let [early, late] = [100_000, 1_000_000].map(|upto| {
        let (daemon, mut socket) = hose.start();
        let time = deliver(Until(&mut socket, COMPLETED), handled..upto, 500, 256);
        let rate = (upto - std::mem::replace(&mut handled, upto)) as f64 / time.as_secs_f64();
        hose.rig.run(&["ledger", "compact"]).exits(0);
        let peak = mebibytes(&daemon, "VmHWM");
        sleep(UNTIL_IDLE);
        let resident = daemon.figure("VmRSS") << 10;
        let handles = [
            daemon.figure("Threads"),
            fs::read_dir(format!("/proc/{}/fd", daemon.id())).unwrap().count() as u64,
        ];
        daemon.kill();
        let start = median_of(5, || {
            let began = Instant::now();
            let _running = hose.start();
            began.elapsed()
        });
        (rate, peak, handles, start, [resident, hose.rig.ledger_path().metadata().unwrap().len()])
    });
    report::rates(
        "AMA2 messages answered, up to the millionth",
        late.0,
        ("the first 100,000", early.0),
        Target::None,
    );
    report::times(
        "Start to connected, after 1,000,000",
        late.3,
        ("after 100,000", early.3),
        Target::AtMost(2.0),
    );
    report::figure("Peak memory over the million", late.1, " MiB", Target::None);
    for (index, what) in ["Memory", "Ledger"].iter().enumerate() {
        let growth = (late.4[index] as f64 - early.4[index] as f64) / 900_000.0;
        report::figure(
            &format!("{what} for each message past 100,000"),
            growth,
            " bytes",
            Target::AtMost(16.0),
        );
    }
    for (index, what) in ["Threads", "Descriptors"].iter().enumerate() {
        let growth = late.2[index] as f64 - early.2[index] as f64;
        report::figure(
            &format!("{what} gained between 100,000 and 1,000,000"),
            growth,
            "",
            Target::AtMost(0.0),
        );
    }
}

fn mebibytes(process: &Process, figure: &str) -> f64 {
    process.figure(figure) as f64 / 1024.0
}

/// How often each thread has gone to sleep.
fn switches(process: &Process) -> std::collections::HashMap<std::ffi::OsString, u64> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let thread = thread.ok()?;
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?;
        Some((thread.file_name(), count.trim().parse().ok()?))
    };
    fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().filter_map(of_thread).collect()
}
