//! The twelve tools, by each route, for an owner and for a guest; and the hosted policy.

use std::collections::BTreeSet;

use fakes::ama2::AGENT_ID;

use super::*;

#[test]
fn every_tool_works_in_each_mode() {
    for mode in Mode::BOTH {
        let site = Site::new(mode);
        let (_daemon, mut agent) = site.start_with_agent();
        let (alice, bob, carol) = (&site.alice, site.backend.user("Bob & co"), site.backend.user("Carol"));
        let id = site.write_as_owner("Hello");
        let turn = agent.turn();
        let mut call = |tool: &str, args: Value| {
            agent.call(&turn, tool, args).unwrap_or_else(|why| panic!("{tool}: {why}"))
        };

        assert_eq!(call("ama_agent_me", json!({}))["agent_id"], AGENT_ID);
        assert_eq!(
            call("ama_people_search", json!({"query": "bob & c", "kind": "user"}))["results"][0]["actor_id"],
            bob
        );
        assert_eq!(
            call("ama_thread_create", json!({"participant_actor_id": alice}))["thread_id"],
            site.thread()
        );
        let group = json!({"participant_actor_ids": [format!("user:{alice}"), bob], "thread_title": "Plan"});
        let group = call("ama_thread_create", group)["thread_id"].take();
        let invited = call(
            "ama_thread_invite",
            json!({"thread_id": group, "participant_actor_ids": [carol, bob, "nobody"]}),
        );
        let results: Vec<_> =
            invited["results"].as_array().unwrap().iter().map(|result| &result["status"]).collect();
        assert_eq!(results, ["added", "already_present", "rejected"]);
        assert_has(call("ama_thread_participants", json!({"thread_id": group})), "Carol");
        let token = call("ama_thread_read", json!({"thread_id": group}))["read_token"].take();
        call("ama_thread_send", json!({"thread_id": group, "message_text": "one", "read_token": token}));
        call(
            "ama_thread_send",
            json!({"thread_id": group, "message_text": site.credential, "read_token": ""}),
        );
        let history = call("ama_thread_history", json!({"thread_id": group, "limit": 1}));
        assert_eq!(history["messages"][0]["message_text"], "[redacted]");
        let page = call("ama_threads_list", json!({"limit": 2}));
        assert_eq!(
            call("ama_threads_list", json!({"cursor": page["next_cursor"]}))["threads"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
        assert_eq!(call("ama_threads_pending", json!({}))["total_unread_count"], 1);
        site.backend.set_thread_memory(group.as_str().unwrap(), "Planning");
        assert_eq!(call("ama_thread_memory_read", json!({"thread_id": group}))["summary"], "Planning");
        site.backend.set_relationship_memory(alice, "Old friends");
        assert_has(
            call("ama_relationship_memory_read", json!({"actor_a_id": AGENT_ID, "actor_b_id": alice})),
            "Old friends",
        );

        let calls = site.backend.tool_calls();
        assert_eq!(calls.iter().map(|call| &call.tool).collect::<BTreeSet<_>>().len(), 12);
        let scope = (mode == Mode::Hosted).then_some(&id);
        assert!(
            calls
                .iter()
                .all(|call| call.mode == mode && (call.key.is_none() || call.delivery_id.as_ref() == scope))
        );
    }
}

#[test]
fn a_repeated_call_acts_once_also_under_a_newer_attempt_and_a_later_turn_may_reuse_its_key() {
    for mode in Mode::BOTH {
        let site = Site::new(mode);
        let (_daemon, mut agent) = site.start_with_agent();
        let args = json!({"thread_id": site.thread(), "message_text": "Once"});
        let call = json!({"key": "call-1", "channel": "ama2", "tool": "ama_thread_send", "args": args});
        for turns in 1..=2 {
            let id = site.write("Hello");
            let turn = agent.turn();
            let first = agent.ask(&turn, "call", call.clone()).unwrap();
            site.backend.redeliver(&id);
            site.reaches(&id, Stage::Accepted);
            assert_eq!(agent.ask(&turn, "call", call.clone()).unwrap(), first);
            assert_eq!(site.said().len(), turns);
            agent.end(&turn, "silent");
        }
    }
}

#[test]
fn bad_arguments_are_refused_before_any_request() {
    let site = Site::self_hosted();
    let (_daemon, mut agent) = site.start_with_agent();
    site.write_as_owner("Hello");
    let turn = agent.turn();
    let cases = [
        (
            "ama_thread_create",
            json!({"participant_actor_id": "a", "participant_actor_ids": ["b"]}),
            "give either",
        ),
        ("ama_thread_create", json!({}), "give either"),
        ("ama_thread_create", json!({"participant_actor_id": " "}), "must not be blank"),
        ("ama_thread_create", json!({"participant_actor_ids": ["a", " "]}), "must not be blank"),
        ("ama_thread_create", json!({"participant_actor_ids": []}), "must not be empty"),
        (
            "ama_thread_invite",
            json!({"thread_id": "t", "participant_actor_ids": ["a", "user:A"]}),
            "must not repeat",
        ),
        ("ama_thread_invite", json!({"participant_actor_ids": ["a"]}), "thread_id is required"),
        ("ama_thread_send", json!({"thread_id": "t", "content": "x"}), "no argument content"),
        ("ama_thread_send", json!({"thread_id": "t", "message_text": "x".repeat(5001)}), "longer than 5000"),
        ("ama_threads_list", json!({"limit": -1}), "whole number"),
        ("ama_people_search", json!({"query": "a", "kind": "robot"}), "one of: user, agent"),
        ("ama_owner_me", json!({}), "no tool ama_owner_me"),
    ];
    for (tool, args, complaint) in cases {
        assert_has(agent.call(&turn, tool, args).unwrap_err(), complaint);
    }
    assert_eq!(site.backend.requests(On::any()).len(), 1);
    assert_has(
        agent.call(&turn, "ama_thread_history", json!({"thread_id": "../owner/me?"})).unwrap_err(),
        "thread not found",
    );
}

#[test]
fn a_guests_turn_reaches_only_its_own_thread() {
    let site = Site::self_hosted().with_top("guestTools", json!(["*"]));
    let (_daemon, mut agent) = site.start_with_agent();
    let (own, other) = (site.thread(), site.backend.dm(OWNER_ID));
    site.backend.set_relationship_memory(&site.alice, "from elsewhere");
    site.write("Hello");
    let turn = agent.turn();
    let refused = [
        ("ama_thread_read", json!({"thread_id": other})),
        ("ama_thread_history", json!({"thread_id": other})),
        ("ama_thread_participants", json!({"thread_id": other})),
        ("ama_thread_memory_read", json!({"thread_id": other})),
        ("ama_thread_send", json!({"thread_id": other, "message_text": "x"})),
        ("ama_thread_invite", json!({"thread_id": own, "participant_actor_ids": [OWNER_ID]})),
        ("ama_thread_create", json!({"participant_actor_id": OWNER_ID})),
        ("ama_threads_list", json!({})),
        ("ama_threads_pending", json!({})),
        ("ama_people_search", json!({"query": "o"})),
        ("ama_relationship_memory_read", json!({"actor_a_id": AGENT_ID, "actor_b_id": OWNER_ID})),
    ];
    for (tool, args) in refused {
        assert_has(agent.call(&turn, tool, args).unwrap_err(), "only its own thread");
    }
    assert_eq!(site.backend.tool_calls(), []);
    let read = agent.call(&turn, "ama_thread_read", json!({"thread_id": own})).unwrap().to_string();
    assert!(read.contains("Hello") && !read.contains("from elsewhere"), "{read}");
}

#[test]
fn a_hosted_write_outside_a_delivery_needs_the_agent_token() {
    for site in [Site::new(Mode::Hosted), Site::new(Mode::Hosted).with_agent_token()] {
        let (_daemon, mut agent) = site.start_with_agent();
        let args = json!({"thread_id": site.thread(), "message_text": "From cron"});
        let call = json!({"type": "call", "key": "k", "channel": "ama2", "owner": true, "tool": "ama_thread_send", "args": args});
        let has_token = site.backend.newest_credential() != site.credential;
        assert_eq!(agent.request(call).is_err_and(|why| why.contains("agentToken")), !has_token);
        assert_eq!(site.said().len(), usize::from(has_token));
    }
}

#[test]
fn calls_past_the_in_flight_limit_and_its_queue_are_refused() {
    let site = Site::self_hosted().with("inFlight", json!({"maxInFlight": 1, "overflowQueueMultiplier": 0}));
    let (_daemon, mut agent) = site.start_with_agent();
    let held = site.backend.fault(On::get("/sdk/v1/agents/me"), Fault::Stall);
    let call = json!({"type": "call", "key": "k", "channel": "ama2", "owner": true, "tool": "ama_agent_me"});
    agent.write(format!("{call}\n").as_bytes());
    held.wait_for_hits(1);
    assert_has(agent.request(call).unwrap_err(), "queue_overflow");
}

#[test]
fn the_hosted_policy_and_prompt_are_for_hosted_mode_only() {
    for mode in Mode::BOTH {
        let site = Site::new(mode);
        let (_daemon, mut agent) = site.start_with_agent();
        let (state, hosted) = (agent.next("state"), mode == Mode::Hosted);
        let lists =
            |list: &str, tool: &str| state["policy"]["ama2"][list].as_array().unwrap().contains(&json!(tool));
        for tool in [
            "exec",
            "process",
            "code_execution",
            "gateway",
            "nodes",
            "canvas",
            "image_generate",
            "ama_billing_*",
        ] {
            assert_eq!((lists("never", tool), lists("guest", tool)), (hosted, false), "{tool}");
        }
        assert_eq!((lists("ownerOnly", "cron"), lists("never", "cron")), (hosted, false));
        assert!(lists("guest", "ama_thread_history") && !lists("guest", "ama_threads_list"));
        assert_eq!(state["channels"]["ama2"]["systemPrompt"].is_string(), hosted);
    }
}
