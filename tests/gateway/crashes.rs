//! Whatever dies, each message gets one answer.

use std::fs;

use fakes::fmsg::{Id, Mail};
use fakes::wait::within;
use serde_json::json;

use crate::lab::{AGENT, BLOCKED, GUEST, Lab, OWNER, PATIENCE, assert_holds, tool};

pub fn clawpost_is_killed_mid_turn(lab: &mut Lab) {
    let outlasts = lab.write(GUEST, "<<wait return>><<say outlasts>>");
    let ends = lab.write(GUEST, "<<wait absence>><<say ends meanwhile>>");
    lab.model.wait_for("<<wait return>>", 1);
    lab.model.wait_for("<<wait absence>>", 1);
    lab.kill_daemon();
    lab.model.release("absence");
    wait_until_done(lab, ends);
    lab.start_daemon();
    assert_eq!(lab.answer(ends).text(), "ends meanwhile");
    lab.model.release("return");
    assert_eq!(lab.answer(outlasts).text(), "outlasts");

    assert_eq!(lab.model.requests("<<wait return>>").len(), 1);
    assert_eq!(lab.model.requests("<<wait absence>>").len(), 1);
    assert_eq!(lab.sent().len(), 2);
}

pub fn the_gateway_is_killed_mid_turn(lab: &mut Lab) {
    fs::write(lab.openclaw.workspace().join("notes.txt"), "for the owner").unwrap();
    let ((guest_exec, by_guest), (owner_exec, by_owner)) =
        (lab.exec("resumed-guest"), lab.exec("resumed-owner"));
    let send = tool("message", json!({"action": "send", "message": "first"}));
    let attempts = lab.rig.records("started").len();
    let write = |from, script: &str| lab.write(from, &format!("<<wait crash>>{script}"));
    let plain = write(GUEST, "<<say resumed>>");
    let silent = write(GUEST, "<<say NO_REPLY>>");
    let blocked = write(GUEST, &guest_exec);
    let withheld = write(GUEST, "<<say Here>><<media ./notes.txt>>");
    let owners = write(OWNER, &format!("{send}{owner_exec}<<say second>><<media ./notes.txt>>"));
    lab.model.wait_for("<<wait crash>>", 5);

    lab.openclaw.kill();
    let meanwhile = lab.write(GUEST, "<<say waited>>");
    lab.until_status("the mail to wait", |status| status["channels"]["fmsg"]["queue"]["waiting"] == 1);
    lab.rig.run(&["status"]).exits(1).says("not linked");
    lab.openclaw.start();

    // Another delivery to the same person, in the middle of the resumed turns, is not their answer.
    lab.model.wait_for("<<wait crash>>", 6);
    let hook = json!({"message": "<<say unrelated>>", "deliver": true, "channel": "fmsg", "to": GUEST});
    lab.openclaw.hook("agent", hook);
    let unrelated = lab.wait_for_sent("unrelated").id;
    assert!(!lab.host.is_read(plain, AGENT));
    lab.model.release("crash");

    let answer = |id| {
        let mut replies = lab.replies(id);
        replies.retain(|reply| reply.id != unrelated);
        assert!(replies.len() <= 1, "{replies:?}");
        replies.pop().unwrap_or_default()
    };
    assert_eq!(answer(meanwhile).text(), "waited");
    assert_eq!(answer(plain).text(), "resumed");
    assert_eq!(answer(silent).id, 0);
    assert_holds(&answer(blocked).text(), BLOCKED);
    assert_holds(&answer(withheld).text(), "withheld");
    assert_eq!(answer(withheld).attachments, []);
    assert_eq!(answer(owners).text(), "first");
    let second = &lab.host.replies_to(answer(owners).id)[0];
    assert_eq!((second.text().as_str(), &second.attachments[0].bytes[..]), ("second", &b"for the owner"[..]));
    assert_eq!((by_guest.exists(), by_owner.exists()), (false, true));
    assert_eq!(lab.rig.records("started").len(), attempts + 6, "no turn was started again");

    goes_on(lab, answer(plain).id);
    assert_eq!(lab.sent().len(), 8, "no notice and no second copy: {:#?}", texts(lab));
}

pub fn both_are_killed_and_the_gateway_returns_first(lab: &mut Lab) {
    let (exec, proof) = lab.exec("with-clawpost-away");
    let attempts = lab.rig.records("started").len();
    let stranded = lab.write(GUEST, "<<wait daemon-down>><<say stranded>>");
    let resumed = lab.write(GUEST, &format!("<<wait both-down>>{exec}"));
    let dropped = lab.write(OWNER, "<<wait gateway-back>><<say too late>>");
    for name in ["daemon-down", "both-down", "gateway-back"] {
        lab.model.wait_for(name, 1);
    }
    lab.kill_daemon();
    lab.model.release("daemon-down");
    wait_until_done(lab, stranded);
    lab.openclaw.kill();
    lab.model.release("both-down");
    lab.openclaw.start();
    wait_until_done(lab, resumed);
    lab.model.wait_for("gateway-back", 2);

    lab.start_daemon();
    assert_eq!(lab.answer(stranded).text(), "stranded");
    assert_eq!(lab.model.requests("daemon-down").len(), 1);
    assert_holds(&lab.answer(resumed).text(), BLOCKED);
    assert!(!proof.exists());
    assert_eq!(lab.rig.records("started").len(), attempts + 3, "no turn was started again");

    // A resumed turn that the operator gives up sends nothing.
    lab.drop_message(dropped);
    lab.model.release("gateway-back");
    let next = lab.host.post(Mail::new(OWNER, AGENT, "<<say going on>>").pid(dropped));
    lab.replies(next);
    assert_eq!(texts(lab)[2..], ["going on"]);
}

/// Waits until OpenClaw has finished the turn of a guest's root message.
fn wait_until_done(lab: &Lab, root: Id) {
    let key = format!("agent:main:fmsg:direct:{GUEST}:thread:{root}");
    let done = || lab.sessions().iter().any(|session| session["key"] == key && session["status"] == "done");
    within(PATIENCE, &format!("{key} to be done"), done);
}

/// OpenClaw sends what it still owes a session with that session's next turn.
fn goes_on(lab: &Lab, parent: Id) {
    let next = lab.host.post(Mail::new(GUEST, AGENT, "<<say going on>>").pid(parent));
    assert_eq!(lab.answer(next).text(), "going on");
}

fn texts(lab: &Lab) -> Vec<String> {
    lab.sent().iter().map(|message| message.text()).collect()
}
