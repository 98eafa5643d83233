//! A new config in a running daemon, and keeping one from starting.

use fakes::ama2::{Backend, Config, Mode};
use fakes::fmsg::Standing;
use fakes::wait::until;
use serde_json::{Value, json};

use crate::fmsg::{ALICE, BOB, Post, US};

#[test]
fn no_part_of_a_bad_config_is_taken() {
    let post = Post::newer();
    let _running = post.start_with_echo();
    post.rig.until_status("the agent to have read the config", |status| status["agent"]["linked"] == true);
    let post = post.with("allowAllUsers", json!(false)).with_top("maxQueue", json!(5));
    let post = post.with_top("maxConcurrentTurns", json!("many"));
    post.rig.run(&["reload"]).exits(78).says("the old config stays").says("maxConcurrentTurns");
    let post = post
        .with_top("maxConcurrentTurns", Value::Null)
        .with_top("log", json!({"file": "no/such/folder/log"}));
    post.rig.run(&["reload"]).exits(78).says("log.file");
    std::fs::write(post.rig.home().join("config.json"), "{channels: {").unwrap();
    post.rig.run(&["reload"]).exits(78).says("not valid JSON5");

    post.host.wait_for_reply(post.write(ALICE, "still allowed"));
    assert_eq!((&post.rig.status()["ledger"]["limit"], post.host.sockets_opened()), (&json!(100_000), 1));
}

#[test]
fn sighup_swaps_limits_and_allowlists_in_the_middle_of_a_turn() {
    let post = Post::newer().with_top("maxConcurrentTurns", json!(1));
    let (daemon, mut agent) = post.start_with_agent();
    let id = post.write(ALICE, "first");
    let first = agent.turn();
    post.write(BOB, "second");
    post.wait_for_waiting(1);

    let post = post.with_top("maxConcurrentTurns", json!(2)).with("allowAllUsers", json!(false));
    daemon.hang_up();
    assert_eq!(agent.turn()["text"], "second");
    post.write(BOB, "third");
    post.rig.until_ended("fmsg", "denied", 1);
    agent.answer(&first, "done");
    assert_eq!((post.host.wait_for_reply(id).text(), post.host.sockets_opened()), ("done".into(), 1));
}

#[test]
fn a_new_credential_reconnects_only_its_own_channel() {
    let (post, backend) = (Post::newer(), Backend::start(Config::default()));
    let _running = post.start_with_echo();
    let ama2 = json!({"baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted)});
    post.rig.configure(|config| config["channels"]["ama2"] = ama2);
    post.rig.run(&["reload"]).exits(0);
    until("AMA2 to connect", || backend.sockets_open() == 1);
    assert_eq!(post.host.sockets_opened(), 1);

    let key = post.host.account(US);
    post.host.set_standing(&post.key, Standing::Revoked);
    let post = post.with("apiKey", json!(key));
    post.rig.run(&["reload"]).exits(0);
    post.host.wait_for_socket(2);
    post.host.wait_for_reply(post.write(ALICE, "hi"));
    assert_eq!((backend.sockets_opened(), backend.sockets_open()), (1, 1));

    post.rig.configure(|config| config["channels"]["ama2"] = Value::Null);
    post.rig.run(&["reload"]).exits(0);
    assert_eq!((backend.wait_for_close().code, post.host.sockets_opened()), (1000, 2));
}

#[test]
fn on_hold_cron_starts_nothing_until_the_release() {
    let post = Post::newer();
    let daemon = post.start();
    post.rig.run(&["stop", "--hold"]).exits(0).says("stopped, and on hold");
    assert_eq!(daemon.wait(), 0);
    let cron = post.rig.run(&["run"]).exits(0);
    assert_eq!((cron.out + &cron.err, post.host.sockets_opened()), (String::new(), 1));
    post.rig.run(&["status"]).exits(3).says("on hold");
    post.rig.run(&["stop", "--release"]).exits(0);
    let _daemon = post.start();
}
