//! The direct route, and answering by reply.

use fakes::fmsg::{Delivery, Id, Mail};
use fakes::hooks::Gateway;
use fakes::http::{Fault, On};
use fakes::wait::until;
use serde_json::json;

use super::{ask, assert_has, route};
use crate::fmsg::{ALICE, OWNER, Post, REMOTE, US, each_generation};

fn with_approver(post: Post) -> Post {
    post.with_top("approvals", json!({"approvers": ["fmsg:@Owner@example.com"]}))
}

fn request(post: &Post) -> Id {
    post.host.wait_for_sent(US, 1)[0].id
}

#[test]
fn a_notice_goes_word_for_word_to_the_home_channel() {
    let (post, gateway) = (Post::newer(), Gateway::start());
    post.rig.configure(|config| config["channels"]["hooks"] = route(&gateway));
    let _daemon = post.start();
    post.rig.run(&["notify", "--title", "Backup", "It took\n\t4 minutes."]).exits(0);
    let sent = &post.host.wait_for_sent(US, 1)[0];
    assert_eq!((&*sent.text(), sent.addresses()), ("Backup\n\nIt took\n\t4 minutes.", vec![OWNER]));
    post.rig.run(&["notify", "--route", "hooks", "by the agent"]).exits(0);
    assert_has(gateway.wait_for_runs(1)[0].message(), "by the agent");
}

#[test]
fn with_no_way_to_the_owner_the_notice_is_refused() {
    let post = Post::newer().with("homeChannel", json!(null));
    let _daemon = post.start();
    post.rig.run(&["notify", "hi"]).exits(64).says("homeChannel");
    post.rig.run(&["notify", "--route", "fmsg", "--to", ALICE, "hi"]).exits(0);
}

#[test]
fn an_approvers_reply_decides_and_no_model_sees_it() {
    each_generation(|post| {
        let post = with_approver(post);
        let _running = post.start_with_echo();
        let (asking, id) =
            ask(&post.rig, &["--title", "Where?", "--option", "eu=Europe", "--option", "us=America"]);
        let sent = &post.host.wait_for_sent(US, 1)[0];
        assert_has(sent.text(), "Reply to this message");
        assert!(!sent.no_reply);
        let reply = |parent, text| post.host.wait_for_reply(post.write_under(parent, OWNER, text));
        let refusal = reply(sent.id, "approve if the tests pass");
        assert_has(refusal.text(), "exactly one of: eu, us");
        assert_eq!(
            reply(refusal.id, "Approve EU\r\n\r\n> quoted").text(),
            format!("Request {id} is approved: eu.")
        );
        assert_eq!((asking.wait(), &*post.rig.output("ask")), (0, "eu\n"));
        assert_has(reply(sent.id, "deny").text(), "already approved");
        assert_eq!(post.rig.records("decided")[0]["decision"]["by"], format!("{OWNER}, on fmsg"));
        assert!(post.rig.turns().is_empty());
    });
}

#[test]
fn nobody_else_and_no_other_message_can_answer() {
    let post = with_approver(Post::newer());
    let _running = post.start_with_echo();
    let (mut asking, id) = ask(&post.rig, &["--title", "Deploy?"]);
    let request = request(&post);
    post.host.add_to(request, OWNER, &[ALICE]);
    let question = post.host.wait_for_reply(post.write_under(request, OWNER, "what is it?"));
    let (owners, guests) = (Mail::new(OWNER, ALICE, "approve"), Mail::new(ALICE, OWNER, "approve"));
    let [owners, guests] = [owners, guests].map(|mail| post.host.post(mail.pid(request)));
    post.host.add_to(owners, ALICE, &[US]);
    post.host.add_to(guests, OWNER, &[US]);
    let others = [
        post.write_under(request, ALICE, "approve"),
        post.write(OWNER, &format!("approve {id}")),
        post.write_under(question.id, OWNER, "approve"),
    ];
    for mail in others.into_iter().chain([owners, guests]) {
        assert_has(post.host.wait_for_reply(mail).text(), "echo: approve");
    }
    assert!(asking.exit_code().is_none() && post.rig.records("decided").is_empty());
}

#[test]
fn answers_that_came_during_an_outage_count_in_order_and_once() {
    let post =
        with_approver(Post::newer()).with("allowAllUsers", json!(false)).with("allowedUsers", json!([ALICE]));
    let daemon = post.start();
    let lost = post.host.fault(On::post("/fmsg/*/send").once(), Fault::HandleThenStall);
    let (asking, _) = ask(&post.rig, &["--title", "Deploy?"]);
    lost.wait_for_hits(1);
    daemon.kill();
    let answers =
        ["Deny. Not on a Friday", "approve"].map(|text| post.write_under(request(&post), OWNER, text));
    let mut daemon = post.start();
    assert_eq!(asking.wait(), 1);
    for _ in 0..2 {
        daemon.kill();
        daemon = post.start();
        post.wait_until_empty();
        post.rig.run(&["ledger", "compact"]).exits(0);
    }
    assert_eq!(post.rig.records("decided")[0]["decision"]["reason"], "Not on a Friday");
    answers.iter().for_each(|answer| post.host.wait_for_read(*answer, US));
    assert_eq!(answers.map(|answer| post.host.replies_to(answer).len()), [1, 1]);
    assert_eq!(post.host.sent_count(US), 3);
}

#[test]
fn no_part_of_a_long_request_starts_with_the_requesters_words() {
    let post = Post::newer();
    let _daemon = post.start();
    let _asking = ask(&post.rig, &["--title", "Deploy?", &"Request: qfake. ".repeat(3000)]);
    post.rig.until_ended("fmsg", "sent", 1);
    let parts = post.sent_texts();
    assert!(
        parts.len() > 3
            && !parts.iter().flat_map(|part| part.lines()).any(|line| line.starts_with("Request: qfake"))
    );
}

#[test]
fn whoever_asks_hears_that_the_request_bounced() {
    let post = Post::newer();
    let _daemon = post.start();
    post.host.set_delivery(REMOTE, Delivery::Bounced(100));
    let _asking = ask(&post.rig, &["--title", "Deploy?", "--to", REMOTE]);
    until("the warning", || post.rig.log().contains("may not have reached the owner"));
}
