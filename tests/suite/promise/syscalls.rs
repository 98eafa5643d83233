//! The order of the daemon's system calls, as strace sees it: each acknowledgement follows its fdatasync.

use std::collections::HashMap;
use std::process::Command;

use fakes::shim;

use super::*;

/// A name, what the acknowledgement holds, and what its record holds.
const KINDS: [(&str, &str, &str); 6] = [
    ("delivery.accepted", r#""delivery.accepted""#, "a delivery"),
    ("fmsg /send", "/send HTTP/1.1", r#""draft":"#),
    ("fmsg read mark", "/read HTTP/1.1", r#""outcome":"answered""#),
    ("link ok", r#""result":{"messageId""#, "a reply"),
    ("HTTP 200", "HTTP/1.1 200", "a notice by HTTP"),
    ("CLI answer", r#"{"Ok":{"entry""#, "a notice by command"),
];

#[test]
#[ignore = "needs strace"]
fn each_acknowledgement_follows_the_fdatasync_of_its_record() {
    assert_eq!(too_early(&trace(0)), [""; 0]);
}

#[test]
#[ignore = "needs strace"]
fn the_trace_shows_each_one_that_does_not() {
    assert_eq!(too_early(&trace(-1)), KINDS.map(|(name, ..)| name));
}

/// Causes each kind once. `sync` is the shim's switch. A slow sync gives a hasty acknowledgement time to overtake it.
fn trace(sync: i64) -> String {
    let world = world();
    shim::preload_switches(&world.rig);
    world.rig.set_variable("SHIM_SYNC_MICROS", "30000");
    shim::switch(&world.rig, "sync", sync);
    let (file, run) = (world.rig.scratch("trace"), world.rig.command(&["run"]));
    let mut strace = Command::new("strace");
    // With -D the daemon is our child, and strace ends with it.
    strace.args(["-D", "-f", "-y", "-xx", "-s", "1000000", "-o"]).arg(&file);
    strace
        .args(["-e", "trace=pwrite64,fdatasync,write,writev,sendto,sendmsg"])
        .arg(run.get_program())
        .arg("run");
    strace.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let daemon = Process::start(strace.stderr(fs::File::create(world.rig.scratch("log")).unwrap()));
    until("the daemon to listen", || world.rig.log().contains("is running in"));
    world.wait_until_connected();

    let (mut agent, id) = (world.agent(), world.mail("mail"));
    let turn = agent.turn();
    agent.answer(&turn, "a reply");
    world.host.wait_for_read(id, US);
    world.deliver("a delivery");
    world.backend.wait_for_frames("delivery.accepted", 1);
    drop(agent);
    world.post("/api/notices", &json!({"body": "a notice by HTTP"}));
    world.rig.run(&["notify", "a notice by command"]).exits(0);
    let pid = daemon.id().to_string();
    assert_eq!(daemon.terminate(), 0);
    let is_last = |line: &str| line.split_whitespace().take(3).eq([&pid, "+++", "exited"]);
    until("the trace to end", || fs::read_to_string(&file).ok().filter(|trace| trace.lines().any(is_last)))
}

/// The kinds that were begun before an fdatasync had returned that began after their record was written.
fn too_early(trace: &str) -> Vec<&'static str> {
    let (mut written, mut durable, mut syncing) = (String::new(), 0, HashMap::new());
    let mut in_time = HashMap::new();
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let call = call.trim_start();
        let file = unescape(call.split(['<', '>']).nth(1).unwrap_or_default());
        let data: Vec<u8> = call.split('"').skip(1).step_by(2).flat_map(unescape).collect();
        let on_ledger = String::from_utf8_lossy(&file).contains("ledger.jsonl");
        if on_ledger && call.starts_with("pwrite64(") {
            written += &String::from_utf8_lossy(&data);
        } else if on_ledger && call.starts_with("fdatasync(") {
            syncing.insert(thread, written.len());
        } else if file.starts_with(b"socket:") {
            let text = String::from_utf8_lossy(&unmasked(data)).into_owned();
            for (name, _, record) in
                KINDS.iter().filter(|(_, acknowledgement, _)| text.contains(acknowledgement))
            {
                *in_time.entry(name).or_insert(true) &= written[..durable].contains(record);
            }
        }
        if call.contains("fdatasync") && call.ends_with("= 0") {
            durable = syncing.remove(thread).unwrap_or(durable);
        }
    }
    assert!(KINDS.iter().all(|(_, _, record)| written.contains(record)));
    let is_late = |name: &&str| !in_time.get(name).unwrap_or_else(|| panic!("no {name} is in the trace"));
    KINDS.map(|(name, ..)| name).into_iter().filter(is_late).collect()
}

fn unescape(text: &str) -> Vec<u8> {
    text.split("\\x").filter_map(|byte| u8::from_str_radix(byte, 16).ok()).collect()
}

/// The payloads, if these are a WebSocket client's text frames.
fn unmasked(data: Vec<u8>) -> Vec<u8> {
    let (mut rest, mut text) = (&data[..], Vec::new());
    while let [0x81, length, after @ ..] = rest {
        let (length, after) = match length & 0x7f {
            126 => (u16::from_be_bytes([after[0], after[1]]).into(), &after[2..]),
            short => (usize::from(short), after),
        };
        text.extend(
            after[4..][..length].iter().zip(after[..4].iter().cycle()).map(|(byte, mask)| byte ^ mask),
        );
        rest = &after[4 + length..];
    }
    if text.is_empty() { data } else { text }
}
