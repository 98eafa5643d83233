//! `ask`, `approve` and `deny`.

use std::fs;
use std::process::Command;

use fakes::hooks::refusal;
use fakes::http::{Fault, On};
use fakes::rig::Process;
use fakes::wait::until;
use serde_json::json;

use super::{Desk, REQUESTER, ask, assert_has};

const DEPLOY: &[&str] = &["--title", "Deploy?", "--key", "deploy"];

#[test]
fn the_exit_code_is_the_decision() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let (asking, id) = ask(&desk.rig, &["--title", "Deploy?"]);
    assert_eq!(desk.rig.status()["channels"]["hooks"]["queue"]["asking"], 1);
    desk.answer(&["approve", &id.to_uppercase(), "--reason", "checked"]).exits(0).says("> Deploy?");
    assert_eq!(asking.wait(), 0);

    let (asking, _) = ask(&desk.rig, &["--title", "Deploy?"]);
    desk.answer(&["deny", &desk.rig.records("asked")[1]["seq"].to_string()]).exits(0);
    assert_eq!(asking.wait(), 1);

    desk.rig
        .run(&["ask", "--title", "Deploy?", "--timeout", "200ms"])
        .exits(2)
        .says("no answer came in time");
    assert_eq!(desk.rig.output("ask"), "approved\ndenied\n");
    let by = "the owner, on the command line";
    assert_eq!(desk.decisions()[0], json!({"outcome": "approved", "by": by, "reason": "checked"}));
    let late = desk.rig.records("asked")[2]["id"].as_str().unwrap().to_owned();
    desk.answer(&["approve", &late]).exits(1).says("already expired");
}

#[test]
fn of_answers_at_once_exactly_one_wins() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let id = desk.question(json!({"title": "Deploy?"}));
    let mut codes = std::thread::scope(|threads| {
        let (desk, id) = (&desk, &id);
        ["approve", "deny", "approve", "deny"]
            .map(|verb| threads.spawn(move || desk.answer(&[verb, id]).code))
            .map(|thread| thread.join().unwrap())
    });
    codes.sort();
    assert_eq!((codes, desk.decisions().len()), ([0, 1, 1, 1], 1));
}

#[test]
fn a_selection_must_fit() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let options = ["--title", "Where?", "--option", "eu=Europe", "--option", "us=America"];
    let (single, id) = ask(&desk.rig, &options);
    for wrong in [&[][..], &["--option", "mars"], &["--option", "eu,us"], &["--option", "eu,mars"]] {
        desk.answer(&[&["approve", &id], wrong].concat()).exits(64).says("exactly one of: eu, us");
    }
    desk.answer(&["approve", &id, "--option", "US"]).exits(0);
    assert_eq!(single.wait(), 0);
    let (multiple, id) = ask(&desk.rig, &[&options[..], &["--multiple"]].concat());
    desk.answer(&["approve", &id, "--option", "us", "--option", "eu"]).exits(0);
    assert_eq!((multiple.wait(), &*desk.rig.output("ask")), (0, "us\neu\nus\n"));
    let plain = desk.question(json!({"title": "Deploy?"}));
    desk.answer(&["approve", &plain, "--option", "eu"]).exits(64).says("no options");
}

#[test]
fn only_the_owners_secret_answers_and_guessing_is_slowed() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let id = desk.question(json!({"title": "Deploy?"}));
    let hash = clawpost::text::sha256_hex(&desk.secret.replace('-', ""));
    let try_with = |secret: &str| desk.rig.run_with_input(&["approve", &id], secret.as_bytes());
    for wrong in [REQUESTER, fakes::hooks::TOKEN, &hash] {
        try_with(wrong).exits(1).says("not the owner's secret");
    }
    until("a try to be turned away", || try_with("guess").code == 75);
    desk.rig.run(&["approve", &id, "--secret", &desk.secret]).exits(64);
    let mut agent = desk.rig.agent(json!({}));
    assert!(agent.request(json!({"type": "answer", "approval": id, "approved": true})).is_err());
    assert!(desk.decisions().is_empty());

    let as_typed = format!("\u{feff} {}\r\n", desk.secret.to_uppercase().replace('-', " "));
    until("the owner to get in", || try_with(&as_typed).code == 0);
    assert!(!(desk.rig.ledger() + &desk.rig.log()).contains(&desk.secret));
}

#[test]
fn an_interrupted_ask_is_taken_up_and_its_decision_spent_once() {
    let desk = Desk::new().with("ledger.keepBodiesHours", json!(0));
    let restart = |daemon: Process| {
        desk.rig.run(&["ledger", "compact"]).exits(0);
        daemon.kill();
        desk.rig.start()
    };
    let daemon = desk.rig.start();
    let (first, id) = ask(&desk.rig, DEPLOY);
    first.kill();
    desk.rig.until_ended("hooks", "delivered", 1);
    let daemon = restart(daemon);
    let (second, same) = ask(&desk.rig, DEPLOY);
    assert_eq!(same, id);
    second.kill();
    desk.answer(&["approve", &id]).exits(0).says("Deploy?");
    let daemon = restart(daemon);
    assert_ne!(ask(&desk.rig, &["--title", "Wipe the disk?", "--key", "deploy"]).1, id);
    desk.rig.run(&[&["ask"], DEPLOY].concat()).exits(0).says(&id);

    let _daemon = restart(daemon);
    let (mut next_day, fresh) = ask(&desk.rig, DEPLOY);
    assert!(fresh != id && next_day.exit_code().is_none());
    desk.answer(&["deny", &id]).exits(1).says("already approved");
    assert_eq!(desk.gateway.wait_for_runs(3).iter().filter(|run| run.message().contains(&id)).count(), 1);
}

#[test]
fn two_waiters_on_one_key_get_one_yes() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let [(one, id), (other, _)] = [(); 2].map(|()| ask(&desk.rig, DEPLOY));
    desk.answer(&["approve", &id]).exits(0);
    let mut codes = [one.wait(), other.wait()];
    codes.sort();
    assert_eq!(codes, [0, 75]);
}

#[test]
fn a_waiting_ask_outlives_the_daemon() {
    let desk = Desk::new();
    let mut daemon = desk.rig.start();
    for _ in 0..5 {
        let (asking, id) = ask(&desk.rig, &["--title", "Deploy?"]);
        daemon.kill();
        daemon = desk.rig.start();
        desk.answer(&["approve", &id]).exits(0);
        daemon.kill();
        daemon = desk.rig.start();
        assert_eq!(asking.wait(), 0);
    }
    assert_eq!(desk.rig.records("collected").len(), 5);
}

#[test]
fn a_request_that_ends_is_no_longer_sent() {
    let desk = Desk::new();
    desk.gateway.fault(On::any(), Fault::Answer(refusal(503)));
    let daemon = desk.rig.start();
    desk.question(json!({"title": "Deploy?", "timeoutMs": 1000}));
    assert_eq!(daemon.terminate(), 0);
    let _daemon = desk.rig.start();
    desk.rig.until_ended("hooks", "expired", 1);
    assert_has(desk.decisions()[0]["reason"].as_str().unwrap(), "not known to have reached the owner");
    desk.rig.until_ended("hooks", "dropped", 1);
    assert!(desk.gateway.runs().is_empty());
}

#[test]
fn whoever_asks_hears_that_the_request_did_not_get_through() {
    let desk = Desk::new();
    desk.gateway.fault(On::any(), Fault::Answer(refusal(404)));
    let _daemon = desk.rig.start();
    let (asking, id) = ask(&desk.rig, DEPLOY);
    until("the warning", || desk.rig.log().contains("may not have reached the owner"));
    desk.answer(&["approve", &id]).exits(0);
    assert_eq!(asking.wait(), 0);
}

#[test]
fn a_request_torn_from_its_letter_is_void() {
    let desk = Desk::new();
    let daemon = desk.rig.start();
    desk.gateway.fault(On::any(), Fault::Stall);
    let (asking, id) = ask(&desk.rig, DEPLOY);
    drop((asking, daemon));
    let ledger = desk.rig.ledger();
    fs::write(desk.rig.ledger_path(), &ledger[..ledger.find("\"queued\"").unwrap()]).unwrap();
    let _daemon = desk.rig.start();
    assert_ne!(ask(&desk.rig, DEPLOY).1, id);
    desk.answer(&["approve", &id]).exits(1);
    assert_eq!(desk.rig.status()["channels"]["hooks"]["queue"]["asking"], 1);
}

#[test]
fn the_example_script_deploys_only_what_is_approved() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let bin = std::path::Path::new(env!("CARGO_BIN_EXE_clawpost")).parent().unwrap();
    for (asked, (verb, code)) in [("deny", 1), ("approve", 0)].into_iter().enumerate() {
        let (mut script, done) = (Command::new("sh"), desk.rig.scratch("deployed"));
        script.args([concat!(env!("CARGO_MANIFEST_DIR"), "/examples/deploy.sh"), "v1.2", "touch"]).arg(&done);
        script.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("CLAWPOST_HOME", desk.rig.home());
        let script =
            Process::start(script.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()));
        let request = until("the request", || desk.rig.records("asked").get(asked).cloned());
        desk.answer(&[verb, request["id"].as_str().unwrap()]).exits(0);
        assert_eq!((script.wait(), done.exists()), (code, code == 0));
    }
    until("the notice", || desk.gateway.runs().iter().any(|run| run.message().contains("v1.2 is deployed")));
}

#[test]
fn a_repair_does_not_revive_a_spent_yes() {
    let desk = Desk::new();
    let daemon = desk.rig.start();
    let (asking, id) = ask(&desk.rig, DEPLOY);
    desk.answer(&["approve", &id]).exits(0);
    assert_eq!((asking.wait(), daemon.terminate()), (0, 0));
    fs::write(desk.rig.ledger_path(), desk.rig.ledger().replace("collected", "c0llected")).unwrap();
    desk.rig.run(&["ledger", "repair"]).exits(0);
    let _daemon = desk.rig.start();
    assert_ne!(ask(&desk.rig, DEPLOY).1, id);
}

#[test]
fn the_operator_sees_a_request_and_can_only_deny_it() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let (asking, id) = ask(&desk.rig, DEPLOY);
    let entry = desk.rig.records("asked")[0]["seq"].to_string();
    desk.rig.run(&["queue"]).says("asking");
    desk.rig.run(&["queue", "retry", &entry]).says("is a request");
    desk.rig.run(&["queue", "drop", &entry]).exits(0);
    assert_eq!(asking.wait(), 1);
    desk.rig.run(&["trace", &entry]).exits(0).says(&id).says("the operator dropped it");
}
