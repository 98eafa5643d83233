//! AMA2 in both its modes, through OpenClaw.

use fakes::ama2::{Delivery, Mode, OWNER_ID, Post, RUNTIME_ID};
use fakes::http::{Fault, On};
use serde_json::json;

use crate::lab::{BLOCKED, Lab, assert_holds, tool};

pub fn a_delivery_is_answered_or_met_with_silence(lab: &mut Lab) {
    let guest = lab.backend.user("Dana");
    assert_eq!(ask(lab, &guest, "<<say Hello, Dana>>"), "Hello, Dana");
    assert_eq!(deliver(lab, &guest, "<<say NO_REPLY>>").reply_texts(), [""; 0]);
    assert_eq!(lab.last_outcome(), "silent");
}

pub fn a_tool_is_called_in_each_mode(lab: &mut Lab) {
    let guest = lab.backend.user("Erin");
    let (own, other) = (lab.backend.dm(&guest), lab.backend.dm(OWNER_ID));
    for mode in Mode::BOTH {
        switch_to(lab, mode);
        assert_holds(&ask(lab, OWNER_ID, &tool("ama_people_search", json!({"query": "Erin"}))), &guest);
        let call = lab.backend.tool_calls().pop().unwrap();
        assert_eq!((call.mode, call.tool.as_str()), (mode, "ama_people_search"));

        let members =
            |thread| ask(lab, &guest, &tool("ama_thread_participants", json!({"thread_id": thread})));
        assert_holds(&members(&own), "Erin");
        let calls = lab.backend.tool_calls().len();
        assert_holds(&members(&other), "guest");
        assert_eq!(lab.backend.tool_calls().len(), calls);
    }
}

pub fn the_model_hears_of_a_call_that_keeps_failing(lab: &mut Lab) {
    lab.backend.fault(On::get("/sdk/v1/threads/pending"), Fault::status(503));
    assert_holds(&ask(lab, OWNER_ID, &tool("ama_threads_pending", json!({}))), "503");
}

pub fn a_long_task_is_completed_at_once_and_posted_later(lab: &mut Lab) {
    lab.reconfigure(|config| config["channels"]["ama2"]["longTask"] = json!({"phrases": ["research"]}));
    let guest = lab.backend.user("Frank");
    let task = deliver(lab, &guest, "Research this <<wait long>><<say The findings>>");
    assert_eq!(task.reply_texts(), [""; 0]);
    assert_eq!(ask(lab, &guest, "<<say Still here>>"), "Still here");
    lab.model.release("long");
    assert_eq!(lab.backend.wait_for_sent(&task.thread_id, 2)[1].text, "The findings");
}

pub fn hosted_mode_holds_back_a_guest_and_the_owner(lab: &mut Lab) {
    let (exec, proof) = lab.exec("on-ama2");
    ask(lab, OWNER_ID, &format!("self-hosted {exec}"));
    std::fs::remove_file(&proof).expect("a self-hosted owner has every tool");
    assert!(!lab.model.requests("self-hosted")[0].prompt.contains("AMA2 hosted policy"));

    switch_to(lab, Mode::Hosted);
    // Even with every tool granted to guests.
    lab.rig.configure(|config| config["guestTools"] = json!(["*"]));
    lab.rig.run(&["reload"]).exits(0);
    let guest = lab.backend.user("owner");
    for sender in [OWNER_ID, &guest] {
        assert_holds(&ask(lab, sender, &format!("now hosted {exec}")), BLOCKED);
    }
    assert!(!proof.exists());
    assert_holds(&lab.model.requests("now hosted")[0].prompt, "AMA2 hosted policy");
    assert_holds(&ask(lab, OWNER_ID, &tool("nodes", json!({"action": "status"}))), BLOCKED);

    let jobs = tool("automations", json!({"action": "list"}));
    assert_holds(&ask(lab, OWNER_ID, &jobs), "jobs");
    assert!(!ask(lab, &guest, &jobs).contains("jobs"));
}

fn switch_to(lab: &Lab, mode: Mode) {
    let sockets = lab.backend.sockets_opened();
    if mode == Mode::Hosted {
        let credential = lab.backend.credential(mode);
        lab.reconfigure(|config| {
            config["channels"]["ama2"] =
                json!({"mode": "hosted", "baseUrl": lab.backend.url(), "credential": credential, "runtimeId": RUNTIME_ID});
        });
        lab.backend.wait_for_socket(sockets + 1);
    }
}

fn deliver(lab: &Lab, sender: &str, text: &str) -> Delivery {
    lab.backend.wait_for_completion(&lab.backend.post(Post::new(sender, text)))
}

#[track_caller]
fn ask(lab: &Lab, sender: &str, text: &str) -> String {
    let delivery = deliver(lab, sender, text);
    assert_eq!(delivery.replies.len(), 1, "{delivery:?}");
    delivery.replies[0].text.clone()
}
