//! fmsg's own features, through OpenClaw.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use fakes::fmsg::Mail;
use fakes::wait::until;
use serde_json::json;

use crate::lab::{AGENT, GUEST, Lab, OWNER, THIRD_PARTY, assert_holds, tool};

/// A PNG of one pixel.
const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

pub fn an_answer_goes_to_everyone_on_the_message(lab: &mut Lab) {
    let answer = lab.answer(lab.host.post(Mail::new(GUEST, AGENT, "hello all").also_to(THIRD_PARTY)));
    let mut addresses = answer.addresses();
    addresses.sort();
    assert_eq!(addresses, [GUEST, THIRD_PARTY]);
    assert_holds(&lab.model.requests("hello all")[0].prompt, THIRD_PARTY);
}

pub fn an_image_comes_in_and_a_file_goes_out(lab: &mut Lab) {
    // Both cross the link in several chunks.
    let report: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    fs::write(lab.openclaw.workspace().join("report.txt"), &report).unwrap();
    let mail = Mail::new(OWNER, AGENT, "look <<say Seen>><<media ./report.txt>>")
        .attach("pixel.png", BASE64_STANDARD.decode(PIXEL).unwrap())
        .attach("numbers.txt", report.clone());
    let answer = lab.answer(lab.host.post(mail));

    assert_eq!(lab.model.requests("look <<say Seen>>")[0].images, 1);
    let received = fs::read_dir(lab.openclaw.state().join("media/inbound")).unwrap();
    assert!(
        received.flatten().any(|file| fs::read(file.path()).is_ok_and(|bytes| bytes == report.as_bytes()))
    );
    assert_eq!((answer.text().as_str(), answer.attachments.len()), ("Seen", 1));
    assert_eq!(answer.attachments[0].filename, "report.txt");
    assert!(answer.attachments[0].bytes == report.as_bytes());
}

pub fn reactions_go_both_ways(lab: &mut Lab) {
    let id = lab.write(
        GUEST,
        &format!("{}<<say Noted>>", tool("message", json!({"action": "react", "emoji": "👍"}))),
    );
    let mut answer = lab.answer(id);
    assert_eq!(lab.host.message(id).unwrap().reactions[AGENT], "👍");

    // A reaction starts no turn. A later one hears of it, and no message tells when it has arrived.
    let (liked, calls) = (answer.id, lab.model.requests("").len());
    lab.host.react(liked, GUEST, "🦀");
    let mut turns = 0;
    until("a turn to hear of the reaction", || {
        answer = lab.answer(lab.host.post(Mail::new(GUEST, AGENT, "<<say any news>>").pid(answer.id)));
        turns += 1;
        lab.model.requests("any news").iter().any(|request| request.prompt.contains("🦀"))
    });
    assert_eq!(lab.model.requests("").len(), calls + turns);

    let list = tool("message", json!({"action": "reactions", "messageId": liked.to_string()}));
    assert_holds(&lab.answer(lab.host.post(Mail::new(GUEST, AGENT, &list).pid(answer.id))).text(), "🦀");
}

pub fn the_owner_has_the_agent_write_to_others(lab: &mut Lab) {
    let new_thread =
        json!({"to": THIRD_PARTY, "text": "by fmsg_send", "fmsg_new_thread": true, "topic": "News"});
    lab.ask(OWNER, &format!("{}<<say Sent>>", tool("fmsg_send", new_thread)));
    let root = lab.wait_for_sent("by fmsg_send");
    assert_eq!((root.addresses(), root.topic.as_str(), root.pid), (vec![THIRD_PARTY], "News", None));

    let send = tool("message", json!({"action": "send", "target": THIRD_PARTY, "message": "by message"}));
    lab.ask(OWNER, &format!("{send}<<say Sent>>"));
    assert_eq!(lab.wait_for_sent("by message").addresses(), [THIRD_PARTY]);

    assert_eq!(lab.sent().len(), 4);

    // The command line of 2026.8 knows only the channels that OpenClaw ships.
    if !lab.openclaw.run(&["--version"]).out.contains("2026.8") {
        let command =
            ["message", "send", "--channel", "fmsg", "--target", THIRD_PARTY, "--message", "by command"];
        lab.openclaw.run(&command).exits(0);
        assert_eq!(lab.wait_for_sent("by command").addresses(), [THIRD_PARTY]);
    }
}

pub fn a_cron_job_is_delivered_to_the_home_channel(lab: &mut Lab) {
    let (exec, proof) = lab.exec("by-cron");
    let script = format!("{exec}<<say On schedule>>");
    let job =
        ["cron", "add", "--name", "report", "--at", "1s", "--session", "isolated", "--message", &script];
    lab.openclaw.run(&[&job[..], &["--announce", "--channel", "fmsg"]].concat()).exits(0);
    assert_eq!(lab.wait_for_sent("On schedule").addresses(), [OWNER]);
    assert!(proof.exists(), "the gate must leave the operator's own jobs alone");
}
