//! Each limit, and many items at their limit at once, within the memory budget.

use fakes::ama2::{OWNER_ID, Post, Stage};
use fakes::http::{Fault, On, Response, SocketAction};
use fakes::rig::Agent;
use fakes::world::{REQUESTER, exchange};

use super::*;

pub(super) const MIB: usize = 1 << 20;
/// Leaves room for the rest of a frame.
const NEARLY_MIB: usize = MIB - 4000;

/// No earlier messages, which would take a frame past its limit.
pub(super) fn roomy() -> World {
    let world = world();
    world.backend.with(|core| core.config.context_messages = 0);
    world.stop_logging();
    world
}

#[track_caller]
pub(super) fn assert_within_budget(daemon: &Process) {
    // A debug build's code is larger than the whole release binary, which is at most 8 MB.
    let extra_code = daemon.figure("RssFile").saturating_sub(8_000_000 >> 10);
    let peak = daemon.figure("VmHWM") - extra_code;
    println!("peak: {peak} KiB, and {extra_code} KiB of debug code");
    assert!(peak <= 32 << 10, "the peak was {peak} KiB");
}

/// The JSON that takes the most memory for its length.
fn dense(bytes: usize) -> String {
    format!("[{}0]", "0,".repeat(bytes / 2))
}

#[test]
fn just_past_each_limit_the_refusal_names_it() {
    let world = roomy().with("maxQueue", 10);
    let (daemon, mut agent) = (world.start(), world.agent());
    let send = ["send", "--channel", "fmsg"];
    let run = |more: &[&str]| world.rig.run(&[&send, more].concat());

    world
        .rig
        .run_with_input(&[&send[..], &["-"]].concat(), &vec![b'x'; MIB + 1])
        .exits(64)
        .says("1048576 bytes");
    let big = world.rig.scratch("big");
    fs::File::create(&big).unwrap().set_len(10 * MIB as u64 + 1).unwrap();
    run(&["--attach", big.to_str().unwrap(), "text"]).exits(64).says("10485760 bytes (mediaMaxBytes)");
    run(&[&["--attach", "Cargo.toml"].repeat(33)[..], &["text"]].concat()).exits(64).says("at most 32 files");
    let nested = (0..128).fold(json!(0), |inner, _| json!([inner]));
    let refusal = agent.request(json!({"type": "call", "args": nested})).unwrap_err();
    assert!(refusal.contains("recursion limit"), "{refusal}");

    let refusal = world.backend.fault(On::upgrade(), Fault::Stall);
    world.backend.on_sockets(SocketAction::Huge(MIB as u64 + 1));
    world.rig.until_status("the frame", |status| {
        status["problems"].to_string().contains("limit of 1048576 bytes")
    });
    refusal.lift();
    let header = Response::empty(200).with_header("x", &"x".repeat(64 << 10));
    world.gateway.fault(On::any(), Fault::Answer(header));
    (0..10).for_each(|_| _ = world.rig.run(&["notify", "waits"]).exits(0));
    world.rig.run(&["notify", "one more"]).exits(75).says("maxQueue");
    until("the header", || world.rig.run(&["queue"]).out.contains("header is too big"));

    let link = world.rig.home().join("link.sock");
    let idle: Vec<_> = (0..7).map(|_| Agent::dial(&link)).collect();
    assert_eq!(Agent::dial(&link).unwrap().find(|_| true), None, "the ninth is closed");
    drop(idle);
    assert_within_budget(&daemon);
}

/// In one daemon, since what the allocator keeps of one extreme adds to the next.
#[test]
fn one_extreme_after_another_stays_within_the_budget() {
    let world = roomy();
    let daemon = world.start();
    for extreme in [
        json_with_too_many_values_is_refused_unbuilt,
        a_burst_of_full_frames_becomes_sixteen_full_turns,
        text_that_is_six_times_as_long_in_json_counts_as_such,
        full_replies_to_a_slow_network_wait_on_the_disk,
        a_full_body_on_every_http_connection_is_taken,
    ] {
        extreme(&world);
        assert_within_budget(&daemon);
    }
}

fn json_with_too_many_values_is_refused_unbuilt(world: &World) {
    let (mut agent, limit) = (world.agent(), "more than 20000 values");
    agent.write(
        format!("{{\"type\":\"call\",\"id\":\"dense\",\"args\":{}}}\n", dense(8 * MIB - 100)).as_bytes(),
    );
    assert!(agent.next("error")["message"].as_str().unwrap().contains(limit));

    world
        .backend
        .on_sockets(SocketAction::Text(format!("{{\"type\":\"ping\",\"x\":{}}}", dense(NEARLY_MIB))));
    world.rig.until_status("the frame", |status| status.to_string().contains(limit));
    let answer = Response::bytes(200, "application/json", format!("{{\"x\":{}}}", dense(4 * MIB - 100)));
    world.backend.fault(On::any().once(), Fault::Answer(answer));
    let call = json!({"type": "call", "key": "k", "channel": "ama2", "tool": "ama_agent_me", "owner": true});
    assert!(agent.request(call).unwrap_err().contains(limit));
    assert!(world.post("/api/notices", &json!({"body": vec![0; 20_000]})).contains(limit));

    // Context is only a help, so the message goes on without it.
    world
        .backend
        .post(Post::new(OWNER_ID, "hello").with("/payload/context", json!({"messages": vec![0; 400_000]})));
    let turn = agent.turn();
    assert!(turn["text"] == "hello" && turn["prompt"].as_str().unwrap().len() < 1000);
    agent.end(&turn, "silent");
}

fn a_burst_of_full_frames_becomes_sixteen_full_turns(world: &World) {
    let (mut agent, text) = (world.agent(), "x".repeat(NEARLY_MIB));
    for number in 0..20 {
        world.backend.post(Post::new(&world.backend.user(&format!("P{number}")), &text));
    }
    let turns: Vec<_> = (0..16).map(|_| agent.turn()).collect();
    assert!(turns.iter().all(|turn| turn["text"] == text));
    world.backend.until("each to be accepted", |core| core.count(Stage::Accepted) == 20);
    turns.iter().for_each(|turn| agent.end(turn, "silent"));
    for _ in 16..20 {
        let turn = agent.turn();
        agent.end(&turn, "silent");
    }
}

fn full_replies_to_a_slow_network_wait_on_the_disk(world: &World) {
    let (mut agent, text) = (world.agent(), "x".repeat(MIB));
    let stall = world.host.fault(On::post("/fmsg"), Fault::Stall);
    (0..16).for_each(|_| _ = world.mail("hello"));
    for _ in 0..16 {
        let turn = agent.turn();
        agent.answer(&turn, &text);
    }
    stall.wait_for_hits(16);
}

fn text_that_is_six_times_as_long_in_json_counts_as_such(world: &World) {
    let mut agent = world.agent();
    let text = json!("\u{1}".repeat(MIB)).to_string();
    for key in 0..3 {
        let send = format!(r#"{{"type":"send","id":0,"channel":"fmsg","key":"{key}","text":{text}}}"#);
        agent.write((send + "\n").as_bytes());
    }
    (0..3).for_each(|_| assert_eq!(agent.next("error")["retry"], false));
    // From a peer, such a text reaches the agent as a file.
    (0..16).for_each(|_| _ = world.mail(&"\u{1}".repeat(MIB / 2)));
    for turn in (0..16).map(|_| agent.turn()).collect::<Vec<_>>() {
        assert_eq!(turn["files"][0]["size"], MIB / 2);
        agent.end(&turn, "silent");
    }
}

fn a_full_body_on_every_http_connection_is_taken(world: &World) {
    world.gateway.fault(On::any(), Fault::Stall);
    let (address, body) =
        (world.rig.http_address(), json!({"body": "x".repeat((256 << 10) - 11)}).to_string());
    let head = format!("authorization: Bearer {REQUESTER}\r\ncontent-length: {}", body.len());
    let request = format!("POST /api/notices HTTP/1.1\r\n{head}\r\n\r\n{body}");
    std::thread::scope(|threads| {
        for _ in 0..128 {
            threads.spawn(|| assert!(exchange(&address, request.as_bytes()).starts_with("HTTP/1.1 200")));
        }
    });
}

#[test]
fn an_inbox_of_the_largest_entries_is_read_to_its_end() {
    let world = roomy();
    world.start().kill();
    // As many recipients as fmsg allows, each as long as it allows.
    let crowded = || {
        let address = |number| format!("@{number:x<64}@{}.example", "x".repeat(180));
        (1..255).fold(Mail::new("@zoe@remote.example", US, "crowded"), |mail, number| {
            mail.also_to(&address(number))
        })
    };
    let first = world.mail("first");
    let too_large = world.host.post(Mail::new(OWNER, US, "too large").topic(&"x".repeat(MIB)));
    (0..100).for_each(|_| _ = world.host.post(crowded()));
    let daemon = world.start();
    world.rig.until_status("all of it", |status| status["channels"]["fmsg"]["queue"]["waiting"] == 101);
    assert_within_budget(&daemon);
    world.rig.run(&["trace", &format!("fmsg:{too_large}")]).says("failed").says("1048576 bytes");
    assert_eq!(world.agent().turn()["messageId"], first.to_string());
}
