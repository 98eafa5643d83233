//! No gap and no repeat, wherever in the inbox mail appears.

use std::time::Duration;

use fakes::fmsg::{Config, Generation, Mail};
use fakes::http::{Fault, On};
use serde_json::json;

use super::*;

fn fill_history(post: &Post, count: usize) -> Vec<Id> {
    post.host.with(|core| (0..count).map(|_| core.post(Mail::new(ALICE, US, "old"))).collect())
}

fn fill_read_history(post: &Post, count: usize) -> Vec<Id> {
    let ids = fill_history(post, count);
    post.host.with(|core| ids.iter().for_each(|id| core.mark_read(*id, US)));
    ids
}

#[test]
fn the_first_run_answers_the_newest_50_unread_and_no_later_run_any_more() {
    each_generation(|post| {
        let post = post.without_budgets();
        let old = fill_history(&post, 1300);
        post.host.mark_read(old[1299], US);
        // A kill half-way through the survey must not turn the rest into new mail.
        let stall = post.host.fault(On::get("/fmsg").after(5).once(), Fault::Stall);
        let daemon = post.rig.start();
        stall.wait_for_hits(1);
        let during = post.write(BOB, "during the survey");
        daemon.kill();
        stall.lift();

        let (daemon, _agent) = post.start_with_echo();
        post.rig.until_ended("fmsg", "answered", 51);
        post.rig.run(&["ledger", "compact"]).exits(0);
        daemon.kill();
        let _daemon = post.start();
        old.iter().skip(1200).for_each(|id| post.host.announce(*id));
        let last = post.write(BOB, "last");
        post.host.wait_for_read(last, US);
        let mut answered: Vec<_> = post.host.sent_by(US).iter().map(|reply| reply.pid.unwrap()).collect();
        answered.sort_unstable();
        assert_eq!(answered, [&old[1249..1299], &[during, last]].concat());
    });
}

#[test]
fn a_host_with_short_pages_is_read_to_its_end() {
    for longest_page in [1, 7] {
        let post = Post::new(Config { longest_page, ..Config::new(Generation::New) }).without_budgets();
        post.start().kill();
        fill_history(&post, 30);
        let _running = post.start_with_echo();
        post.rig.until_ended("fmsg", "answered", 30);
    }
}

#[test]
fn all_mail_sent_while_away_is_answered_in_order_even_if_read_elsewhere() {
    each_generation(|post| {
        let post = post.without_budgets();
        post.start().kill();
        let mut chain = vec![post.write(ALICE, "0")];
        (1..150)
            .for_each(|number| chain.push(post.write_under(chain[number - 1], ALICE, &number.to_string())));
        post.host.mark_read(chain[3], US);
        // A live frame for the end of the thread overtakes the catch-up.
        let stall = post.host.fault(On::get("/fmsg").once(), Fault::Stall);
        let _running = (post.rig.start(), post.rig.echo(&[]));
        stall.wait_for_hits(1);
        post.write_under(chain[149], ALICE, "150");
        post.host.wait_for_reply(post.write(BOB, "live mail does not wait"));
        stall.lift();

        post.rig.until_ended("fmsg", "answered", 152);
        let turns: Vec<_> = post.rig.turns().into_iter().filter(|turn| turn["peer"] == ALICE).collect();
        assert!(turns.iter().map(|turn| text_of(&turn["text"]).parse::<usize>().unwrap()).eq(0..=150));
        assert!(turns.iter().all(|turn| text_of(&turn["threadId"]).parse() == Ok(chain[0])));
    });
}

#[test]
fn a_lost_event_is_made_up_for_by_the_timer() {
    each_generation(|post| {
        let post = post.with("catchUpIntervalMs", json!(50));
        let _running = post.start_with_echo();
        post.host.wait_for_reply(post.host.post(Mail::new(ALICE, US, "unannounced").silently()));
        assert_eq!(post.host.sockets_opened(), 1);
    });
}

#[test]
fn an_older_host_s_drafts_wait_and_its_buried_mail_is_found_by_bisection() {
    let post = Post::new(Generation::Old);
    let (late, deleted) =
        (post.host.draft(Mail::new(ALICE, US, "sent late")), post.host.draft(Mail::new(ALICE, US, "never")));
    fill_read_history(&post, 1500);
    let shared = post.host.post(Mail::new(ALICE, BOB, "added later"));
    fill_read_history(&post, 3000);
    let (daemon, _agent) = post.start_with_echo();
    daemon.kill();
    assert!(post.rig.turns().is_empty());

    post.host.send_draft(late);
    post.host.delete_draft(deleted);
    post.host.add_to(shared, BOB, &[US]);
    post.host.clear_requests();
    let _daemon = post.start();
    assert_eq!(
        [late, shared].map(|id| post.host.wait_for_reply(id).text()),
        ["echo: sent late", "echo: added later"]
    );
    let lists = post.host.requests(On::get("/fmsg")).len();
    assert!(lists < 25, "{lists} list requests, where reading down to it takes over 30");
}

#[test]
fn a_draft_that_was_made_a_reply_to_later_mail_does_not_block_its_sender() {
    each_generation(|post| {
        post.start().kill();
        // A draft keeps its id when it is rewritten, so its parent can have a higher one.
        let parent = post.write(BOB, "hi") + 2;
        let reply = post.host.draft(Mail::new(ALICE, US, "reply").pid(parent));
        assert_eq!(post.write(ALICE, "parent"), parent);
        post.host.send_draft(reply);
        let _running = post.start_with_echo();
        [parent, reply].iter().for_each(|id| post.host.wait_for_read(*id, US));
        let turns: Vec<_> = post.rig.turns().into_iter().filter(|turn| turn["peer"] == ALICE).collect();
        assert_eq!(turns.len(), 2);
        assert!(turns.iter().all(|turn| text_of(&turn["threadId"]).parse() == Ok(parent)));
    });
}

#[test]
fn a_newer_host_s_backdated_mail_is_found_beside_a_purge() {
    let post = Post::newer();
    let old = fill_read_history(&post, 1200);
    let (daemon, _agent) = post.start_with_echo();
    daemon.kill();
    let buried = [1, 2].map(|days| {
        post.host.post(Mail::new(REMOTE, US, "slow post").aged(Duration::from_secs(days * 86_400)))
    });
    post.host.trash(old[5], US);
    let _daemon = post.start();
    buried.iter().for_each(|id| _ = post.host.wait_for_reply(*id));

    // One goes and one comes, so the count agrees; the purge event gives it away.
    let hidden = post.host.post(Mail::new(REMOTE, US, "hidden").aged(Duration::from_secs(86_400)).silently());
    post.host.purge(old[7], US);
    post.host.wait_for_reply(hidden);
    assert_eq!(post.host.sent_count(US), 3);
}

#[test]
fn a_quiet_reconnect_costs_two_list_requests() {
    let post = Post::newer();
    fill_read_history(&post, 700);
    post.start().kill();
    post.host.clear_requests();
    let _daemon = post.start();
    assert_eq!(post.host.requests(On::get("/fmsg")).len(), 2);
}

#[test]
fn ids_are_exact_up_to_the_largest() {
    for generation in Generation::BOTH {
        let first_id = i64::MAX as Id - 3;
        let post = Post::new(Config { first_id, ..Config::new(generation) });
        let (daemon, _agent) = post.start_with_echo();
        let reply = post.host.wait_for_reply(post.write(ALICE, "first"));
        post.rig.run(&["ledger", "compact"]).exits(0);
        daemon.kill();
        let second = post.write_under(reply.id, ALICE, "second");
        let _daemon = post.start();
        assert_eq!(post.host.wait_for_reply(second).id, i64::MAX as Id);
        assert_eq!(post.rig.turns()[1]["threadId"], first_id.to_string());
    }
}

#[test]
fn a_message_that_always_fails_holds_up_nothing() {
    let post = Post::newer();
    post.start().kill();
    let long = post.write(ALICE, &"x".repeat(2000));
    let next = post.write_under(long, ALICE, "next");
    let unknown_parent = post.host.post(Mail::new(BOB, ALICE, "not for us"));
    let orphan = post.write_under(unknown_parent, BOB, "reply");
    let after = post.write(OWNER, "after");
    post.host.fault(On::get(&format!("/fmsg/{long}/data")), Fault::status(500));
    post.host.fault(On::get(&format!("/fmsg/{unknown_parent}")), Fault::status(500));
    let post = post.with("catchUpIntervalMs", json!(20));
    let _running = post.start_with_echo();
    [after, orphan, next].iter().for_each(|id| _ = post.host.wait_for_reply(*id));
    let cut = post.rig.turns().into_iter().find(|turn| turn["messageId"] == json!(long.to_string())).unwrap();
    let prompt = text_of(&cut["prompt"]);
    assert!(["the rest of the text", "HTTP 500", "xxx"].iter().all(|told| prompt.contains(told)), "{prompt}");
    assert_eq!(post.host.sockets_opened(), 2);
}

#[test]
fn the_walk_up_a_deep_thread_lets_other_senders_past() {
    let post = Post::newer().with("requestTimeoutMs", json!(3_600_000));
    let mut line = vec![post.write(ALICE, "old")];
    (1..300).for_each(|number| line.push(post.write_under(line[number - 1], ALICE, "old")));
    line.iter().for_each(|id| post.host.mark_read(*id, US));
    post.start().kill();
    let (deep, quick) = (post.write_under(line[299], ALICE, "still there?"), post.write(BOB, "hi"));
    let near_the_root = post.host.fault(On::get(&format!("/fmsg/{}", line[1])), Fault::Stall);
    let _running = (post.rig.start(), post.rig.echo(&[]));
    post.host.wait_for_reply(quick);
    near_the_root.lift();
    post.host.wait_for_reply(deep);
    post.rig.until_ended("fmsg", "answered", 2);
    assert_eq!(post.rig.turns()[1]["threadId"], line[0].to_string());
    assert_eq!(post.host.requests(On::get(&format!("/fmsg/{}", line[270]))).len(), 1, "it began again");
}

#[test]
fn another_account_has_its_own_ids() {
    let post = Post::newer();
    let (daemon, _agent) = post.start_with_echo();
    post.host.wait_for_read(post.write(ALICE, "id 1 here"), US);
    daemon.kill();

    let (moved, us) = (fakes::fmsg::Host::start(Generation::New), "@other@example.com");
    let post = post.with("apiUrl", json!(moved.url())).with("apiKey", json!(moved.account(us)));
    let _daemon = post.start();
    moved.wait_for_reply(moved.post(Mail::new(ALICE, us, "id 1 there")));
}

#[test]
fn a_stranger_s_drafts_do_not_cost_a_request_each() {
    let post = Post::new(Generation::Old);
    let drafts: Vec<_> = (0..300).map(|_| post.host.draft(Mail::new(ALICE, US, "unsent"))).collect();
    post.start().kill();
    post.host.send_draft(drafts[5]);
    post.host.delete_draft(drafts[6]);
    post.host.clear_requests();
    let _running = post.start_with_echo();
    post.host.wait_for_reply(drafts[5]);
    let requests = post.host.requests(On::any()).len();
    assert!(requests < 50, "{requests} requests");
}

#[test]
fn mail_that_has_no_room_is_not_fetched_over_and_over() {
    let post = Post::newer().with_top("maxQueue", json!(20)).with("catchUpIntervalMs", json!(20));
    post.start().kill();
    // More than the backlog keeps whole.
    post.host.with(|core| (0..4000).for_each(|_| _ = core.post(Mail::new(ALICE, US, &"x".repeat(760)))));
    let _daemon = post.start();
    post.host.clear_requests();
    post.host.wait_for_requests(On::get("/fmsg"), 5);
    let [fetched, lists] = ["/fmsg/*", "/fmsg"].map(|path| post.host.requests(On::get(path)).len());
    assert!(fetched <= lists + 1, "{fetched} messages fetched beside {lists} lists");
}

#[test]
fn a_page_that_fails_does_not_let_a_thread_s_newer_mail_go_first() {
    let post = Post::newer().without_budgets();
    post.start().kill();
    let mut last = post.write(ALICE, "0");
    (1..130).for_each(|number| last = post.write_under(last, ALICE, &number.to_string()));
    post.host.fault(On::get("/fmsg").after(1).once(), Fault::status(503));
    let _running = post.start_with_echo();
    post.rig.until_ended("fmsg", "answered", 130);
    let order: Vec<usize> =
        post.rig.turns().iter().map(|turn| text_of(&turn["text"]).parse().unwrap()).collect();
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn the_count_agrees_when_the_oldest_entry_is_too_large_to_read() {
    let post = Post::newer();
    post.host.post(Mail::new(ALICE, US, "hi").topic(&"x".repeat(1 << 20)));
    let _running = post.start_with_echo();
    post.host.wait_for_reply(post.write(BOB, "hi"));
}
