//! How a turn runs and ends.

use fakes::fmsg::Mail;
use fakes::wait::until;
use serde_json::json;

use crate::lab::{AGENT, GUEST, Lab, OWNER, assert_holds, tool};

pub fn a_message_is_answered_in_its_native_session_and_a_fork_in_another(lab: &mut Lab) {
    let root = lab.write(GUEST, "Node ends a line at \u{2028} and \u{2029}, ahead of the root");
    let answer = lab.answer(root);
    assert_holds(&answer.text(), "the root");
    let line = lab.host.post(Mail::new(GUEST, AGENT, "the first child").pid(answer.id));
    lab.answer(line);
    let fork = lab.host.post(Mail::new(GUEST, AGENT, "the sibling").pid(answer.id));
    lab.answer(fork);

    let thread = format!("agent:main:fmsg:direct:{GUEST}:thread:{root}");
    let mut keys: Vec<_> = lab.sessions().iter().map(|session| session["key"].to_string()).collect();
    keys.retain(|key| key.contains(GUEST));
    keys.sort();
    assert_eq!(keys, [format!("{thread:?}"), format!("\"{thread}:br:{fork}\"")]);
    let forked = &lab.model.requests("the sibling")[0].prompt;
    assert_holds(forked, "the root");
    assert!(!forked.contains("the first child"), "{forked}");
}

pub fn no_reply_is_silence_and_no_is_an_answer(lab: &mut Lab) {
    let react = tool("message", json!({"action": "react", "emoji": "👍"}));
    for script in [
        "<<say NO_REPLY>>",
        "<<say  \nNO_REPLY \n>>",
        "<<say <think>Nothing to add.</think>NO_REPLY>>",
        "<<say NO_REPLY>><<insisted Well, if I must.>>",
        &format!("{react}<<say NO_REPLY>>"),
    ] {
        assert_eq!(lab.replies(lab.write(GUEST, script)), [], "{script}");
        assert_eq!(lab.last_outcome(), "silent", "{script}");
    }
    assert_eq!(lab.ask(GUEST, "<<say NO>>"), "NO");
    assert_eq!(lab.sent().iter().map(|message| message.text()).collect::<Vec<_>>(), ["👍", "NO"]);
}

pub fn a_model_error_is_retried_and_never_sent(lab: &mut Lab) {
    lab.reconfigure(|config| config["maxTurnAttempts"] = json!(2));
    lab.write(GUEST, "<<fail>>");
    assert_holds(&lab.rig.wait_for_ending("failed"), "after 2 attempts: LLM request failed");
    assert_eq!(lab.model.requests("<<fail>>").len(), 2);

    // OpenClaw fills this gap with words of its own, and the command must not run twice.
    lab.write(OWNER, &format!("{}<<say >>", lab.exec("before-the-gap").0));
    assert_holds(&lab.rig.wait_for_ending("uncertain"), "run a tool");
    assert_eq!(lab.sent(), []);
}

pub fn a_send_into_the_conversation_is_a_reply(lab: &mut Lab) {
    let send = tool("message", json!({"action": "send", "message": "one"}));
    let first = lab.answer(lab.write(GUEST, &format!("{send}<<say two>>")));
    assert_eq!(first.text(), "one");
    assert_eq!(lab.host.replies_to(first.id)[0].text(), "two");

    assert_eq!(lab.ask(GUEST, &format!("{send}<<say NO_REPLY>>")), "one");
    assert_eq!(lab.last_outcome(), "answered");
    assert_eq!(lab.sent().len(), 3);
}

/// A deadline cancels a turn in the same way.
pub fn a_dropped_turn_is_stopped(lab: &mut Lab) {
    let stuck = lab.write(GUEST, "<<wait late>>");
    lab.model.wait_for("<<wait late>>", 1);
    lab.drop_message(stuck);
    until("the model request to be dropped", || lab.model.was_abandoned("late"));
    lab.model.release("late");

    let next = lab.host.post(Mail::new(GUEST, AGENT, "<<say moving again>>").pid(stuck));
    assert_eq!(lab.answer(next).text(), "moving again");
    assert_eq!(lab.sent().len(), 1);
}

/// The lab sets `agents.defaults.maxConcurrent` to 12.
pub fn conversations_run_side_by_side(lab: &mut Lab) {
    let ids: Vec<_> = (0..12).map(|n| lab.write(GUEST, &format!("<<wait together>><<say {n}>>"))).collect();
    lab.model.wait_for("<<wait together>>", 12);
    lab.model.release("together");
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(lab.answer(id).text(), n.to_string());
    }
}
