//! Each limit's edge from both sides, and input that is far past it.

use std::io::{Read, Write};
use std::net::TcpStream;

use fakes::http::{Fault, On, Response, SocketAction};
use fakes::rig::Agent;
use fakes::world::REQUESTER;

use super::limits::{MIB, assert_within_budget, roomy};
use super::*;
use crate::assert_has;

const HUGE: u64 = 300 << 20;

/// `json`, with spaces after it.
fn padded(json: impl ToString, bytes: usize) -> String {
    let json = json.to_string();
    json.clone() + &" ".repeat(bytes - json.len())
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!([inner]))
}

/// What a tool call comes to when AMA2 gives this answer.
fn tool_answered(world: &World, agent: &mut Agent, answer: Response) -> Result<Value, String> {
    let rule = world.backend.fault(On::any(), Fault::Answer(answer));
    let key = fastrand::u64(..).to_string();
    let call = json!({"type": "call", "key": key, "channel": "ama2", "tool": "ama_agent_me", "owner": true});
    let result = agent.request(call);
    rule.lift();
    result
}

#[test]
fn a_frame_or_a_line_is_taken_at_its_limit_and_closes_the_socket_past_it() {
    let world = roomy();
    let (daemon, mut agent) = (world.start(), world.agent());
    let frame = |bytes| SocketAction::Text(padded(json!({"type": "ping"}), bytes));
    world.host.on_sockets(frame(MIB));
    world.backend.on_sockets(frame(MIB));
    world.mail("after it");
    world.deliver("after it");
    assert!((0..2).all(|_| agent.turn()["text"] == "after it"));
    assert_eq!([world.host.sockets_opened(), world.backend.sockets_opened()], [1, 1]);

    let held =
        [world.host.fault(On::upgrade(), Fault::Stall), world.backend.fault(On::upgrade(), Fault::Stall)];
    world.host.on_sockets(frame(MIB + 1));
    world.backend.on_sockets(frame(MIB + 1));
    for channel in ["fmsg", "ama2"] {
        world.rig.until_status(channel, |status| {
            status["channels"][channel]["problem"].to_string().contains("limit of 1048576 bytes")
        });
    }
    held.iter().for_each(|held| held.lift());
    world.wait_until_connected();

    for (bytes, is_taken) in [(8 * MIB, true), (8 * MIB + 1, false)] {
        let line = padded(json!({"type": "end", "id": "long", "turn": "", "outcome": "done"}), bytes - 1);
        agent.write((line + "\n").as_bytes());
        assert_eq!(agent.find(|frame| frame["id"] == "long").is_some(), is_taken);
    }
    until("the log to name it", || world.rig.log().contains("limit of 8388608 bytes"));
    assert_within_budget(&daemon);
}

#[test]
fn an_answer_is_read_at_its_limit_and_not_past_it() {
    let world = roomy();
    let (daemon, mut agent) = (world.start(), world.agent());
    let json = |body: String| Response::bytes(200, "application/json", body);
    let mut tool = |answer| tool_answered(&world, &mut agent, answer);
    tool(json(padded("{}", 4 * MIB))).unwrap();
    assert_has(tool(json(padded("{}", 4 * MIB + 1))).unwrap_err(), "limit of 4194304 bytes");

    // The status line and the other headers take less than 100 bytes.
    let with_header = |bytes| json("{}".into()).with_header("x", &"x".repeat(bytes));
    tool(with_header((24 << 10) - 100)).unwrap();
    assert_has(tool(with_header(24 << 10)).unwrap_err(), "24576");

    assert_has(tool(json(json!({"x": nested(127)}).to_string())).unwrap_err(), "limit of 127");

    for (number, (bytes, is_read)) in [(64 << 10, true), ((64 << 10) + 1, false)].into_iter().enumerate() {
        let answer = json(padded(json!({"ok": true, "runId": "the-run"}), bytes));
        world.gateway.fault(On::any().once(), Fault::Answer(answer));
        world.rig.run(&["notify", "hello"]).exits(0);
        let admitted =
            || world.rig.endings().into_iter().filter(|it| it["outcome"] == "admitted").nth(number);
        let ending = until("it to be admitted", admitted);
        assert_eq!(ending["reason"].to_string().contains("the-run"), is_read, "{ending}");
    }
    assert_within_budget(&daemon);
}

#[test]
fn a_control_character_counts_as_six_bytes_in_a_reply_a_send_and_a_notice() {
    let world = roomy();
    let (daemon, mut agent) = (world.start(), world.agent());
    let full = format!("\u{1}\t\n{}", "x".repeat(MIB - 8));
    let past = format!("{full}x");
    world.mail("hello");
    let turn = agent.turn();
    assert_has(agent.ask(&turn, "reply", json!({"index": 0, "text": past})).unwrap_err(), "1048576");
    agent.reply(&turn, 0, &full);
    for command in [&["send", "--channel", "fmsg", "-"][..], &["notify", "-"]] {
        world.rig.run_with_input(command, past.as_bytes()).exits(64).says("1048576");
        world.rig.run_with_input(command, full.as_bytes()).exits(0);
    }
    assert_within_budget(&daemon);
}

#[test]
fn files_past_the_32nd_leave_a_note_and_the_text_goes_on() {
    let world = world().with("ledger.keepBodiesHours", 0);
    let (_daemon, mut agent) = (world.start(), world.agent());
    for (count, note) in [(33, "number 33"), (40, "number 33 (and 7 more)")] {
        let names: Vec<_> = (1..=count).map(|number| format!("f{number}.txt")).collect();
        let id = world
            .host
            .post(names.iter().fold(Mail::new(OWNER, US, "see"), |mail, name| mail.attach(name, "x")));
        let turn = agent.turn();
        assert_eq!((&turn["text"], turn["files"].as_array().unwrap().len()), (&json!("see"), 32));
        ["f33.txt", "at most 32 files"].iter().for_each(|told| assert_has(&turn["prompt"], told));

        let files: Vec<_> = names.iter().map(|name| agent.upload(name, b"x").unwrap()).collect();
        agent.ask(&turn, "reply", json!({"index": 0, "text": "here", "files": files, "last": true})).unwrap();
        let reply = world.host.wait_for_reply(id);
        assert_eq!(reply.attachments.len(), 32);
        assert_eq!(
            reply.text(),
            format!("here\n\n[The file {note} was not sent: a message may have at most 32 files]")
        );
    }
    assert_no_litter(&world);
}

#[test]
fn json_is_taken_at_its_most_values_and_levels_and_refused_past_them() {
    let world = world();
    let (_daemon, mut agent) = (world.start(), world.agent());
    // The request, its four members and the list are values too.
    let mut end = |x| agent.request(json!({"type": "end", "turn": "", "outcome": "done", "x": x}));
    end(json!(vec![0; 20_000 - 6])).unwrap();
    assert_has(end(json!(vec![0; 20_000 - 5])).unwrap_err(), "more than 20000 values");
    end(nested(126)).unwrap();
    assert_has(end(nested(127)).unwrap_err(), "recursion limit");

    for (levels, why) in [(64, "is not a setting"), (65, "deeper than the limit of 64")] {
        world.rig.set("x", nested(levels - 1));
        let ran = world.rig.run(&["reload"]).exits(78);
        ran.says(why);
    }
}

#[test]
fn open_entries_finish_while_the_disk_is_too_full_for_new_ones() {
    let world = world();
    let (_daemon, mut agent) = (world.start(), world.agent());
    let (id, turn) = (world.mail("open"), agent.turn());
    world.rig.set("ledger.minFreeBytes", 1u64 << 60);
    world.rig.run(&["reload"]).exits(0);
    world.rig.until_status("the disk", |status| status["problems"].to_string().contains("nearly full"));
    world.rig.run(&["notify", "new"]).exits(75).says("minFreeBytes");
    agent.answer(&turn, "finished");
    world.host.wait_for_read(id, US);
    assert_eq!(world.host.wait_for_reply(id).text(), "finished");
}

#[test]
fn three_hundred_mebibytes_are_refused_by_every_door() {
    let world = roomy().with("ledger.keepBodiesHours", 0);
    let (daemon, mut agent) = (world.start(), world.agent());
    let endless = || Fault::Flood { status: 200, bytes: HUGE };

    // As a file, with and without its length, and as a text.
    let declared = Response::empty(200).with_header("content-length", &HUGE.to_string());
    world.host.fault(On::get("/fmsg/*/attach/declared"), Fault::Answer(declared));
    world.host.fault(On::get("/fmsg/*/attach/endless"), endless());
    world.host.fault(On::get("/fmsg/*/data"), endless());
    world
        .host
        .post(Mail::new(OWNER, US, &"long ".repeat(1000)).attach("declared", "x").attach("endless", "x"));
    let turn = agent.turn();
    let prompt = turn["prompt"].as_str().unwrap();
    assert_eq!(
        (prompt.matches("larger than the limit").count(), &turn["files"]),
        (3, &json!([])),
        "{prompt}"
    );
    assert_has(agent.upload("huge", &vec![0; HUGE as usize]).unwrap_err(), "mediaMaxBytes");
    agent.end(&turn, "silent");
    let huge = world.rig.scratch("huge");
    fs::File::create(&huge).unwrap().set_len(HUGE).unwrap();
    let send = ["send", "--channel", "fmsg", "--attach", huge.to_str().unwrap(), "see"];
    world.rig.run(&send).exits(64).says("mediaMaxBytes");

    // As an answer or a request with no length.
    world.backend.fault(On::any().once(), endless());
    let call = json!({"type": "call", "key": "k", "channel": "ama2", "tool": "ama_agent_me", "owner": true});
    assert_has(agent.request(call).unwrap_err(), "limit of 4194304 bytes");
    world.gateway.fault(On::any().once(), endless());
    world.rig.run(&["notify", "hello"]).exits(0);
    world.rig.wait_for_ending("admitted");
    let mut client = TcpStream::connect(world.rig.http_address()).unwrap();
    let head = format!("authorization: Bearer {REQUESTER}\r\ntransfer-encoding: chunked");
    write!(client, "POST /api/notices HTTP/1.1\r\n{head}\r\n\r\n{HUGE:x}\r\n").unwrap();
    let piece = vec![b' '; MIB];
    let mut status = [0; 12];
    client.write_all(&piece[..MIB / 2]).and_then(|()| client.read_exact(&mut status)).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    let _ = (0..300).try_for_each(|_| client.write_all(&piece));

    // As one message on a socket.
    world.host.on_sockets(SocketAction::Huge(HUGE));
    world.backend.on_sockets(SocketAction::Huge(HUGE));
    until("new sockets", || world.host.sockets_opened() > 1 && world.backend.sockets_opened() > 1);
    assert_within_budget(&daemon);
    assert_no_litter(&world);
}

#[test]
fn a_denied_flood_costs_the_same_few_bytes_whatever_it_carries() {
    const FLOOD: usize = 300;
    let world = world().with("channels.fmsg.allowAllUsers", false);
    let (_daemon, mut agent) = (world.start(), world.agent());
    let on_disk = || world.rig.ledger().len() + world.rig.log().len();
    let (before, spam) = (on_disk(), "spam".repeat(50));
    for _ in 0..FLOOD {
        let mail = Mail::new("@stranger@example.com", US, &spam.repeat(100)).topic(&spam);
        let mail = (0..20).fold(mail, |mail, number| mail.also_to(&format!("@spam{number}@remote.example")));
        world.host.post(mail.attach("spam.txt", spam.repeat(100)));
    }
    world.rig.until_ended("fmsg", "denied", FLOOD as u64);
    let each = (on_disk() - before) / FLOOD;
    assert!(each < 600, "{each} bytes for each");
    assert!(!world.rig.ledger().contains("spam") && !world.rig.log().contains("spam"));
    assert!(names_in(&world.rig.home().join("files")).is_empty() && agent.pending("turn").is_empty());
}
