//! Replies: to whom, in what parts, and what happens when the host balks.

use fakes::fmsg::{Delivery, Generation, Mail};
use fakes::http::{Fault, On};
use serde_json::json;

use super::*;

#[test]
fn a_plain_answer_costs_four_requests_however_deep_its_thread_and_is_read_last() {
    each_generation(|post| {
        let post = post.without_budgets().with("catchUpIntervalMs", json!(3_600_000));
        let _running = post.start_with_echo();
        let mut mail = Mail::new(ALICE, US, "hi");
        for _ in 0..30 {
            post.host.clear_requests();
            let id = post.host.post(mail);
            post.host.wait_for_read(id, US);
            let reply = post.host.wait_for_reply(id).id;
            // Deliveries are polled only if their event is late.
            let aside = |path: &&str| path.ends_with("/indicate") || path.ends_with("/sent");
            let requests = post.host.requests(On::any());
            let paths: Vec<_> =
                requests.iter().map(|request| request.path()).filter(|path| !aside(path)).collect();
            assert_eq!(
                paths,
                [
                    &format!("/fmsg/{id}"),
                    "/fmsg",
                    &format!("/fmsg/{reply}/send"),
                    &format!("/fmsg/{id}/read")
                ]
            );
            mail = Mail::new(ALICE, US, "more").pid(reply);
        }
    });
}

#[test]
fn a_reply_goes_to_all_with_those_added_meanwhile() {
    each_generation(|post| {
        let (_daemon, mut agent) = post.start_with_agent();
        let id = post.host.post(Mail::new(ALICE, BOB, "hi"));
        post.host.add_to(id, BOB, &[US]);
        post.host.announce(id);
        let turn = agent.turn();
        assert!(text_of(&turn["prompt"]).contains(&format!(r#"["{ALICE}","{BOB}"]"#)));
        post.host.add_to(id, ALICE, &[OWNER]);
        agent.reply(&turn, 0, "one");
        agent.reply(&turn, 1, "two");
        agent.end(&turn, "done");
        post.host.wait_for_read(id, US);
        for reply in post.host.wait_for_sent(US, 2) {
            let mut everyone: Vec<_> = reply.recipients().map(|copy| &*copy.address).collect();
            everyone.sort_unstable();
            assert_eq!(everyone, [ALICE, BOB, OWNER]);
        }
    });
}

#[test]
fn the_stored_route_serves_when_the_parent_cannot_be_looked_up() {
    let post = Post::newer();
    let _running = post.start_with_echo();
    post.host.fault(On::get("/fmsg/1"), Fault::status(500));
    let reply = post.host.wait_for_reply(post.host.post(Mail::new(ALICE, US, "hi").also_to(BOB)));
    assert_eq!(reply.addresses(), [ALICE, BOB]);
    assert!(post.rig.log().contains("stored route"));
}

#[test]
fn a_turn_s_messages_chain_and_new_mail_resets_the_chain() {
    each_generation(|post| {
        let (_daemon, mut agent) = post.start_with_agent();
        let first = post.write(REMOTE, "hi");
        let second = post.write_under(first, REMOTE, "and");
        let (turn, long) = (agent.turn(), format!("{}\n\n", "A sentence. ".repeat(500)).repeat(3));
        agent.reply(&turn, 0, &long);
        agent.reply(&turn, 1, "short");
        agent.end(&turn, "done");
        let turn = agent.turn();
        agent.answer(&turn, "next");

        let sent = post.host.wait_for_sent(US, 5);
        let parents: Vec<_> = sent.iter().map(|message| message.pid.unwrap()).collect();
        assert_eq!(parents, [first, sent[0].id, sent[1].id, sent[2].id, second]);
        assert_eq!(sent[..3].iter().map(|part| part.text()).collect::<String>(), long);
        assert!(sent[..3].iter().all(|part| part.text().ends_with("\n\n") && part.to[0].delivered.is_some()));
    });
}

#[test]
fn a_lost_or_false_answer_to_send_leaves_one_copy() {
    let portal = fakes::http::Response::plain(200, "<html>Sign in</html>");
    let gone = fakes::http::Response::plain(404, "no such page");
    let faults =
        [Fault::HandleThenReset, Fault::HandleThenDrop, Fault::CutBody, Fault::Reset, Fault::status(502)];
    let faults =
        [&faults[..], &[Fault::Answer(portal), Fault::Answer(gone), Fault::redirect(302, "/login")]].concat();
    each_generation(|post| {
        let _running = post.start_with_echo();
        for (count, fault) in faults.iter().enumerate() {
            post.host.fault(On::post("/fmsg/*/send").once(), fault.clone());
            post.host.wait_for_read(post.write(ALICE, "hi"), US);
            assert_eq!(post.host.sent_count(US), count + 1, "{fault:?}");
        }
        assert!(post.host.requests(On::request("DELETE", "/fmsg/*")).is_empty());
        post.rig.until_ended("fmsg", "answered", faults.len() as u64);
    });
}

#[test]
fn a_refused_part_is_parked_and_its_retry_repeats_no_earlier_part() {
    let post = Post::newer().with("maxMessageBytes", json!(512));
    let (daemon, _agent) = post.start_with_echo();
    let poison = post.host.fault(On::post("/fmsg").containing("POISON"), Fault::status(400));
    let text = format!("{}\n\nPOISON {}", "a".repeat(400), "b".repeat(300));
    let id = post.write(ALICE, &text);
    assert!(post.rig.wait_for_ending("failed").contains("HTTP 400"));
    daemon.kill();
    let _daemon = post.start();
    post.host.wait_for_reply(post.write_under(id, ALICE, "later"));
    assert_eq!(post.host.sent_count(US), 2);

    poison.lift();
    let letter = post.rig.records("queued")[0]["seq"].to_string();
    post.rig.run(&["queue", "retry", &letter]).exits(0);
    assert!(post.host.wait_for_sent(US, 3)[2].text().starts_with("POISON"));
    post.wait_until_empty();
    assert_eq!(post.host.sent_count(US), 3);
}

#[test]
fn a_bounce_after_the_200_is_listed() {
    each_generation(|post| {
        let post = post.with("catchUpIntervalMs", json!(50));
        let _running = post.start_with_echo();
        post.host.set_delivery(REMOTE, Delivery::Pending);
        let id = post.host.post(Mail::new(ALICE, US, "hi").also_to(REMOTE));
        post.host.wait_for_read(id, US);
        post.host.settle(post.host.wait_for_reply(id).id, REMOTE, Delivery::Bounced(100));
        post.rig.until_status("the bounce", |status| {
            status["channels"]["fmsg"]["queue"]["troubled"]["failed"] == 1
        });
        let why = format!("did not reach {REMOTE} (unknown user)");
        post.rig.run(&["status"]).says(&why);
        post.rig.run(&["queue"]).says(&why);
    });
}

#[test]
fn after_one_bounce_the_other_recipients_are_still_followed() {
    let post = Post::newer().with("catchUpIntervalMs", json!(50));
    let (mut daemon, _agent) = post.start_with_echo();
    let others = [REMOTE, "@yan@far.example", "@xia@further.example"];
    others.iter().for_each(|address| post.host.set_delivery(address, Delivery::Pending));
    let mail = others.into_iter().fold(Mail::new(OWNER, US, "see").attach("a.txt", "x"), Mail::also_to);
    let reply = post.host.wait_for_reply(post.host.post(mail)).id;
    for (earlier, (address, code)) in others.into_iter().zip([100, 4, 4]).enumerate() {
        post.host.settle(reply, address, Delivery::Bounced(code));
        fakes::wait::until("the bounce", || post.rig.records("bounced").len() > earlier);
        post.wait_until_empty();
        daemon.kill();
        daemon = post.start();
    }
    let last = post.rig.records("bounced").pop().unwrap().to_string();
    assert!(others.iter().all(|address| last.contains(address)), "{last}");
    assert_eq!(post.host.sent_count(US), 2, "one note says that the file is missing");
}

#[test]
fn a_host_that_lacks_the_parent_costs_nobody_else_the_reply() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    post.host.set_delivery(REMOTE, Delivery::Bounced(100));
    // The second time, the answer to the send that succeeds is lost.
    for (count, lost) in [(1, false), (2, true)] {
        if lost {
            post.host.fault(On::post("/fmsg/*/send").after(1).once(), Fault::HandleThenReset);
        }
        let id = post.host.post(Mail::new(ALICE, US, "hi").also_to(REMOTE));
        let turn = agent.turn();
        agent.reply(&turn, 0, "one");
        agent.reply(&turn, 1, "two");
        agent.end(&turn, "done");
        post.host.wait_for_read(id, US);
        assert_eq!(post.sent_texts(), ["one", "two"].repeat(count));
        assert!(post.host.sent_by(US).iter().all(|reply| reply.addresses() == [ALICE]));
        let listed =
            post.rig.records("sent").into_iter().filter(|part| part["flaw"].to_string().contains(REMOTE));
        assert_eq!(listed.count(), count);
    }
    post.rig.run(&["queue"]).says(&format!("not to {REMOTE}"));
}

#[test]
fn a_rate_limit_keeps_the_draft_and_the_order() {
    let post = Post::newer();
    let _daemon = post.start();
    post.host.fault(On::post("/fmsg/*/send").after(1).once(), Fault::retry_after(429, 1));
    let texts: Vec<_> = (0..5).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| _ = post.rig.run(&["send", "--channel", "fmsg", text]).exits(0));
    post.wait_until_empty();
    assert_eq!((post.sent_texts(), post.host.requests(On::post("/fmsg")).len()), (texts, 5));
}

#[test]
fn a_secret_does_not_leave_even_across_a_split() {
    let post = Post::newer().with("maxMessageBytes", json!(512));
    let _running = post.start_with_echo();
    post.write(ALICE, &format!("{}{}{}", "x".repeat(480), post.key, " y".repeat(100)));
    post.rig.until_ended("fmsg", "answered", 1);
    assert_eq!(
        post.sent_texts().concat(),
        format!("echo: {}[redacted]{}", "x".repeat(480), " y".repeat(100))
    );
}

#[test]
fn a_slow_turn_shows_the_working_sign_where_there_is_one() {
    for generation in Generation::BOTH {
        let post = Post::new(generation);
        let (_daemon, mut agent) = post.start_with_agent();
        let id = post.write(ALICE, "think hard");
        let turn = agent.turn();
        post.host.wait_for_requests(On::post("/fmsg/*/indicate"), 1);
        agent.answer(&turn, "done");
        post.host.wait_for_read(id, US);
        if generation == Generation::New {
            post.host.until("the sign to clear", |core| {
                core.indicators().iter().map(|sign| &*sign.emoji).eq(["⏳", ""])
            });
        }
    }
}
