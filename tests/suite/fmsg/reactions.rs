//! Reactions, the agent's and other people's.

use fakes::fmsg::Generation;
use serde_json::{Value, json};

use super::*;

#[test]
fn the_agent_adds_changes_lists_and_removes_its_reaction() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let id = post.write(ALICE, "good news");
    let turn = agent.turn();
    let steps = [
        (json!({"emoji": "👍"}), Some("👍")),
        (json!({"messageId": id.to_string(), "emoji": "🎉"}), Some("🎉")),
        (json!({"emoji": "👍", "remove": true}), Some("🎉")),
        (json!({"emoji": "🎉", "remove": true}), None),
        (json!({"emoji": "👍"}), Some("👍")),
        (json!({"emoji": ""}), None),
    ];
    for (args, after) in steps {
        agent.call(&turn, "react", args).unwrap();
        let listed = agent.call(&turn, "reactions", json!({"messageId": id})).unwrap();
        assert_eq!(
            listed["reactions"],
            json!(after.map(|emoji| json!({"emoji": emoji, "from": [US]})).as_slice())
        );
    }
    assert!(agent.call(&turn, "react", json!({"emoji": "no"})).unwrap_err().contains("400"));
}

#[test]
fn reacting_says_why_it_cannot() {
    let off = Post::newer().with("actions", json!({"reactions": false}));
    for (post, why) in [(Post::new(Generation::Old), "has no reactions"), (off, "actions.reactions")] {
        let (_daemon, mut agent) = post.start_with_agent();
        post.write(ALICE, "hi");
        let turn = agent.turn();
        for tool in ["react", "reactions"] {
            assert!(agent.call(&turn, tool, json!({"emoji": "👍"})).unwrap_err().contains(why));
        }
    }
}

#[test]
fn reactions_are_events_by_setting_and_start_no_turn() {
    for (setting, expected) in [("off", 0), ("own", 1), ("all", 2)] {
        let post = Post::newer().with("reactionNotifications", json!(setting));
        let post = post.with("allowAllUsers", json!(false)).with("allowedUsers", json!([ALICE]));
        let (_daemon, mut agent) = post.start_with_agent();
        let root = post.host.post(fakes::fmsg::Mail::new(ALICE, US, "hi").also_to(BOB));
        let turn = agent.turn();
        agent.answer(&turn, "hello");
        let reply = post.host.wait_for_reply(root).id;
        post.host.react(reply, BOB, "👎");
        post.host.react(reply, ALICE, "👍");
        let last = post.host.react(root, ALICE, "👀");
        fakes::wait::until("the reactions", || {
            post.rig
                .records("marked")
                .iter()
                .any(|marked| marked["ids"].as_array().unwrap().contains(&json!(last)))
        });

        let events: Vec<_> = (0..expected).map(|_| agent.next("event")).collect();
        assert!(
            events.iter().all(|event| event["session"] == turn["session"]
                && text_of(&event["text"]).starts_with("[untrusted"))
        );
        assert_eq!((agent.pending("event"), agent.pending("turn")), (vec![], vec![] as Vec<Value>));

        // A reaction is no child, so the next reply does not fork.
        post.write_under(reply, ALICE, "more");
        assert_eq!(agent.turn()["session"], turn["session"]);
    }
}

#[test]
fn changes_made_while_away_are_told_and_older_ones_are_not() {
    let post = Post::newer().with("reactionNotifications", json!("all"));
    let id = post.write(ALICE, "hi");
    post.host.react(id, ALICE, "👀");
    let (daemon, mut agent) = post.start_with_agent();
    agent.turn();
    assert!(agent.pending("event").is_empty());
    daemon.kill();

    post.host.react(id, ALICE, "👍");
    post.host.react(id, ALICE, "");
    let (_daemon, mut agent) = post.start_with_agent();
    assert!(text_of(&agent.next("event")["text"]).contains(r#""changed":{"from":"👀","to":"👍"}"#));
    assert!(text_of(&agent.next("event")["text"]).contains(r#""removed":"👍""#));
}
