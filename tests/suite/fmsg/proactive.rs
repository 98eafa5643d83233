//! Messages that answer nothing: `send`, the agent's sends, and `fmsg_send`.

use fakes::fmsg::{Delivery, Mail};
use serde_json::json;

use super::*;

#[test]
fn send_is_verbatim_durable_and_once_for_each_key() {
    let post = Post::newer();
    let daemon = post.start();
    post.host.go_down();
    let (send, text) = (
        ["send", "--channel", "fmsg", "--to", "fmsg:@Bob@example.com", "--key", "k", "-"],
        " é\r\n<b>/new\n",
    );
    post.rig.run_with_input(&send, text.as_bytes()).exits(0).says("queued as entry");
    daemon.kill();
    post.host.come_up();
    let _daemon = post.start();
    post.wait_until_empty();
    post.rig.run(&["ledger", "compact"]).exits(0);
    post.rig.run_with_input(&send, text.as_bytes()).exits(0).says("already queued as entry");
    post.rig.run_with_input(&send, b"other text").exits(64).says("another message");
    let sent = post.host.sent_by(US);
    assert_eq!(
        (post.sent_texts(), sent[0].addresses(), &*sent[0].topic),
        (vec![text.into()], vec!["@Bob@example.com"], "OpenClaw")
    );
}

#[test]
fn send_names_what_is_wrong() {
    let post = Post::newer().with("mediaMaxBytes", json!(4));
    let _daemon = post.start();
    let file = post.rig.scratch("big");
    std::fs::write(&file, vec![0; 2 << 20]).unwrap();
    let send = |rest: &[&str]| post.rig.run(&[&["send", "--channel"], rest].concat()).exits(64);
    send(&["fmgs", "hi"]).says("the channels are: fmsg");
    send(&["fmsg", "--to", "bob@example.com", "hi"]).says("such as @name@example.com");
    send(&["fmsg", " "]).says("empty");
    send(&["fmsg", "--attach", "/no/such/file", "hi"]).says("/no/such/file");
    send(&["fmsg", "--attach", file.to_str().unwrap(), "hi"]).says("mediaMaxBytes");
    post.rig
        .run_with_input(&["send", "--channel", "fmsg", "-"], &vec![b'x'; (1 << 20) + 1])
        .exits(64)
        .says("limit");
    assert!(post.rig.records("queued").is_empty());
}

#[test]
fn fmsg_send_continues_the_latest_one_to_one_thread_and_happens_once() {
    each_generation(|post| {
        let private = post.write(BOB, "just us");
        let group = post.host.post(Mail::new(BOB, US, "all of us").also_to(ALICE));
        [private, group].iter().for_each(|id| post.host.mark_read(*id, US));
        post.host.draft(Mail::new(BOB, US, "unsent"));
        let (_daemon, mut agent) = post.start_with_agent();
        post.write(OWNER, "tell Bob");
        let turn = agent.turn();

        let call = json!({"key": "call-1", "channel": "fmsg", "tool": "fmsg_send", "args": {"to": BOB, "text": "hello"}});
        let result = agent.ask(&turn, "call", call.clone()).unwrap();
        assert_eq!(agent.ask(&turn, "call", call).unwrap(), result);
        assert_eq!([&result["pid"], &result["createdRoot"]], [&json!(private.to_string()), &json!(false)]);
        assert_eq!(post.sent_texts(), ["hello"]);

        let args = json!({"to": BOB, "text": "new", "fmsg_new_thread": true, "topic": format!("{} {}", post.key, "é".repeat(200))});
        let result = agent.call(&turn, "fmsg_send", args).unwrap();
        let root = post.host.message(text_of(&result["messageId"]).parse().unwrap()).unwrap();
        assert!(root.pid.is_none() && root.topic.starts_with("[redacted] é") && root.topic.len() <= 255);

        // The session that answers has not seen what Bob replies to.
        post.write_under(root.id, BOB, "what is new?");
        let turn = agent.turn();
        assert_eq!(turn["threadId"], result["threadId"]);
        assert!(text_of(&turn["prompt"]).contains(r#""text":"new""#));
    });
}

#[test]
fn the_agent_s_sends_go_home_by_default_and_into_a_thread_only_with_its_people() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let root = post.write(ALICE, "hi");
    let turn = agent.turn();
    agent.answer(&turn, "hello");
    let reply = post.host.wait_for_reply(root);
    let sends = [
        json!({}),
        json!({"to": ALICE, "threadId": turn["threadId"]}),
        json!({"to": BOB, "threadId": turn["threadId"]}),
    ];
    for (number, mut send) in sends.into_iter().enumerate() {
        let more = json!({"type": "send", "key": number.to_string(), "channel": "fmsg", "text": "heartbeat"});
        send.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        assert_eq!(agent.request(send.clone()), agent.request(send));
        post.host.wait_for_sent(US, number + 2);
    }
    post.wait_until_empty();
    let sent = post.host.sent_by(US);
    let routes: Vec<_> = sent[1..].iter().map(|message| (message.addresses()[0], message.pid)).collect();
    assert_eq!(routes, [(OWNER, None), (ALICE, Some(reply.id)), (BOB, None)]);
}

#[test]
fn a_guest_s_turn_reaches_nobody_else() {
    let post = Post::newer().with_top("guestTools", json!(["*"]));
    let (_daemon, mut agent) = post.start_with_agent();
    let private = post.write(OWNER, "private");
    agent.turn();
    post.write(ALICE, "tell Bob");
    let turn = agent.turn();
    let unowned = json!({"type": "call", "key": "k", "channel": "fmsg", "tool": "fmsg_send", "args": {"to": BOB, "text": "x"}});
    let refusals = [
        agent.ask(&turn, "send", json!({"key": "k", "channel": "fmsg", "to": BOB, "text": "x"})),
        agent.call(&turn, "fmsg_send", json!({"to": BOB, "text": "x"})),
        agent.call(&turn, "react", json!({"messageId": private, "emoji": "👍"})),
        agent.call(&turn, "reactions", json!({"messageId": private})),
        agent.request(unowned),
    ];
    refusals.into_iter().for_each(|refusal| assert!(refusal.unwrap_err().contains("own conversation")));
    assert_eq!(post.host.sent_count(US), 0);
}

#[test]
fn a_stranger_s_reply_does_not_draw_a_delivery_to_itself() {
    let post = Post::new(Generation::Old);
    let (_daemon, mut agent) = post.start_with_agent();
    let root = post.write(OWNER, "remind me later");
    let turn = agent.turn();
    agent.answer(&turn, "I will");
    let reply = post.host.wait_for_reply(root).id;
    post.host.post(Mail::new(BOB, US, "me too").pid(reply).also_to(OWNER));
    agent.turn();

    let send = json!({"type": "send", "key": "k", "channel": "fmsg", "text": "private", "threadId": turn["threadId"]});
    agent.request(send).unwrap();
    let reminder = &post.host.wait_for_sent(US, 2)[1];
    assert_eq!((reminder.addresses(), reminder.pid), (vec![OWNER], Some(reply)));
}

#[test]
fn nothing_is_made_to_hang_from_a_message_that_bounced() {
    each_generation(|post| {
        let _daemon = post.start();
        for (text, fate) in [("lost", Delivery::Bounced(102)), ("arrives", Delivery::Delivered)] {
            post.host.set_delivery(REMOTE, fate);
            post.rig.run(&["send", "--channel", "fmsg", "--to", REMOTE, text]).exits(0);
            post.wait_until_empty();
        }
        let parents: Vec<_> = post.host.sent_by(US).iter().map(|message| message.pid).collect();
        assert_eq!(parents, [None, None]);
    });
}
