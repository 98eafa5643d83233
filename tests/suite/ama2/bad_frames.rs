//! What cannot be read is kept and named, and harms nothing else.

use fakes::http::Response;
use fastrand::Rng;

use super::*;
use crate::seeded::each_seed;

fn wait_until_named(site: &Site, problem: &str) {
    site.until(problem, |health| health["details"]["unreadable"]["last"] == problem);
    fakes::wait::until("it to be kept", || {
        site.rig.endings().iter().any(|ending| ending["reason"] == problem)
    });
}

#[test]
fn a_delivery_that_lacks_a_member_is_kept_redacted_named_and_refused() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    let post = || Post::new(&site.alice, "Hello").with("/note", format!("kept {}", site.credential));
    let cases = [
        (post().without("/payload/message/message_text"), "payload.message.message_text"),
        (post().with("/payload/message", 5), "payload.message"),
        (post().with("/payload", "text"), "payload"),
    ];
    for (post, member) in cases {
        assert_eq!(site.reaches(&site.backend.post(post), Stage::Failed).failures, ["INVALID_DELIVERY"]);
        wait_until_named(&site, &format!("a delivery has no usable {member}"));
    }
    for member in ["delivery_id", "thread_id", "delivery_attempt"] {
        site.backend.post(post().without(&format!("/{member}")));
        wait_until_named(&site, &format!("a delivery has no usable {member}"));
    }
    site.rig.run(&["status"]).says("no usable delivery_attempt");
    assert_eq!(site.rig.ledger().matches("kept [redacted]").count(), 6);
    assert_eq!(agent.pending("turn").len(), 0);
}

#[test]
fn only_the_required_members_are_required() {
    let site = Site::self_hosted();
    let _running = site.start_with_echo();
    let odd = json!({"message": {"message_text": "odd", "sender_id": 7, "created_at": []}, "context": 1, "session_key": {}});
    for (payload, answer) in
        [(json!({"message": {"message_text": "bare"}}), "echo: bare"), (odd, "echo: odd")]
    {
        let id = site.backend.post(Post::new(&site.alice, "").with("/payload", payload));
        assert_eq!(site.backend.wait_for_completion(&id).reply_texts(), [answer]);
    }
}

#[test]
fn other_frames_and_answers_are_kept_once_for_each_kind() {
    let site = Site::self_hosted();
    let _daemon = site.start();
    let refreshed = json!({"type": "auth.refreshed", "payload": {"new_token": "shapeless-secret"}});
    let cases = [
        ("<html>".to_owned(), "a frame is not a JSON object"),
        (json!({"kind": "delivery"}).to_string(), "a frame has no usable type"),
        (json!({"type": "presence"}).to_string(), "a frame has the unknown type presence"),
        (json!({"type": "reply.ack"}).to_string(), "a frame has no usable request_id"),
        (refreshed.to_string(), "a frame has no usable credential"),
    ];
    for (frame, problem) in &cases {
        (0..3).for_each(|_| site.push(frame));
        wait_until_named(&site, problem);
    }
    site.backend
        .fault(On::post("/sdk/v1/threads/*/read").once(), Fault::Answer(Response::of_json(200, &json!({}))));
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), "Hi"]).exits(0);
    wait_until_named(&site, "the answer to ama_thread_read has no usable read_token");
    site.backend.wait_for_sent(&site.thread(), 1);
    site.until("each to be counted", |health| health["details"]["unreadable"]["count"] == 16);
    assert_eq!(site.rig.records("received").len(), 6);
    assert!(!site.rig.ledger().contains("shapeless-secret"));
}

#[test]
fn mangled_frames_are_each_taken_or_counted_and_leave_a_ledger_that_opens() {
    const FRAMES: u64 = 600;
    let site = Site::self_hosted();
    // The backend never made these deliveries, so it is not to judge the answers.
    for kind in [
        "delivery.accepted",
        "delivery.failed",
        "delivery.completed",
        "typing.set",
        "reply.send",
        "runtime_event",
    ] {
        site.backend.fault_frames(On::frame(kind), fakes::ama2::FrameFault::Ignore);
    }
    let daemon = site.start();
    each_seed(FRAMES, |rng| site.push(mangled(rng)));
    site.until("each frame to be accounted for", |health| {
        let answered = site.backend.frames_of("delivery.accepted").len() as u64;
        answered > 0 && answered + health["details"]["unreadable"]["count"].as_u64().unwrap_or(0) == FRAMES
    });
    assert_eq!(site.backend.sockets_opened(), 1);
    daemon.kill();

    let (_daemon, mut agent) = site.start_with_agent();
    while site.until("status", |_| true)["queue"]["waiting"] != 0 {
        agent.pending("turn").iter().for_each(|turn| agent.end(turn, "silent"));
    }
    site.rig.run(&["ledger", "verify"]).exits(0);
}

fn mangled(rng: &mut Rng) -> String {
    let id = rng.u64(..).to_string();
    let message =
        json!({"message_text": "Hi", "sender_id": id, "thread_seq": 1, "created_at": "2026-11-09T10:00:00Z"});
    let mut frame = json!({
        "type": "delivery", "delivery_id": id, "thread_id": id, "delivery_attempt": {"attempt_count": 1},
        "payload": {"session_key": id, "message": message, "context": {"messages": []}, "metadata": {}},
    });
    for _ in 0..rng.usize(1..4) {
        let mut member = &mut frame;
        while member.as_object().is_some_and(|members| !members.is_empty()) {
            let members = member.as_object_mut().unwrap();
            let pick = rng.usize(..members.len());
            member = members.values_mut().nth(pick).unwrap();
            if rng.u8(..4) == 0 {
                break;
            }
        }
        let odd = [
            json!(null),
            json!(-1),
            json!(1e300),
            json!(""),
            json!([]),
            json!({}),
            json!("\0\n]"),
            json!("RAW"),
        ];
        *member = if rng.u8(..10) == 0 { json!("é".repeat(40_000)) } else { rng.choice(odd).unwrap() };
    }
    let raw =
        [r#""\ud83d""#.to_owned(), "[".repeat(5000) + &"]".repeat(5000), "1e999".into(), "{\r\n}".into()];
    // An attempt is echoed as it came, and the backend could not read these back.
    let text = frame
        .to_string()
        .replace(r#""attempt_count":"RAW""#, "")
        .replace("\"RAW\"", &rng.choice(raw).unwrap());
    let cut = text.floor_char_boundary(rng.usize(..text.len()));
    match rng.u8(..10) {
        0 => text[..cut].to_owned(),
        1 => format!("{}{}{}", &text[..cut], rng.choice(['"', '\\', '{', ',', '\n']).unwrap(), &text[cut..]),
        _ => text,
    }
}

/// A server that cuts text in UTF-16 units leaves these.
#[test]
fn half_a_surrogate_pair_costs_only_that_character() {
    let site = Site::self_hosted();
    for kind in ["delivery.accepted", "typing.set"] {
        site.backend.fault_frames(On::frame(kind), fakes::ama2::FrameFault::Ignore);
    }
    let (_daemon, mut agent) = site.start_with_agent();
    let frame = json!({
        "type": "delivery", "delivery_id": "d", "thread_id": site.thread(), "delivery_attempt": {},
        "payload": {"message": {"message_text": "cut HALF"}, "context": {"messages": ["earlier HALF"]}},
    });
    site.push(frame.to_string().replace("HALF", r"\ud83d"));
    let turn = agent.turn();
    assert_eq!(turn["text"], "cut \u{fffd}");
    assert_has(&turn["prompt"], "earlier \u{fffd}");

    let history = Response::bytes(200, "application/json", r#"{"messages":["\ude00 rest"]}"#);
    site.backend.fault(On::get(SEND), Fault::Answer(history));
    let history = agent.call(&turn, "ama_thread_history", json!({"thread_id": site.thread()}));
    assert_eq!(history.unwrap()["messages"][0], "\u{fffd} rest");
}
