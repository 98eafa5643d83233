//! What an operator does: set-up, and OpenClaw's own commands.

use std::fs;

use fakes::wait::within;
use serde_json::{Value, json};

use crate::lab::{AGENT, BLOCKED, GUEST, Lab, OWNER, PATIENCE, assert_holds, tool};

/// The lab has run `clawpost setup`, `clawpost run` and `openclaw gateway run`.
pub fn set_up_leads_to_an_answered_message(lab: &mut Lab) {
    lab.reconfigure(|config| *config = lab.as_set_up.clone());
    assert_eq!(lab.ask(OWNER, "Hello"), "echo: Hello");
    lab.rig.run(&["status"]).exits(0).says("openclaw 20");
    lab.rig.run(&["check"]).exits(0).says("agents.defaults.maxConcurrent");
}

pub fn channels_status_shows_the_identity_and_the_true_state(lab: &mut Lab) {
    let shows = |lab: &Lab, state: &str| {
        let matches = |line: &str| line.contains(&format!("fmsg default ({AGENT}):")) && line.contains(state);
        within(PATIENCE, state, || lab.openclaw.run(&["channels", "status"]).out.lines().any(matches));
    };
    shows(lab, "running, connected");
    lab.host.go_down();
    shows(lab, "running, disconnected");
    lab.host.come_up();
    lab.kill_daemon();
    shows(lab, "clawpost is not running");
    lab.start_daemon();
}

pub fn a_change_in_openclaws_config_reaches_clawpost(lab: &mut Lab) {
    let owners = lab.openclaw.config()["commands"]["ownerAllowFrom"].clone();
    patch(lab, json!({"commands": {"ownerAllowFrom": []}, "tools": {"fs": {"workspaceOnly": true}}}));
    lab.until_status("the owners to go", |status| status["owners"] == json!([]));
    lab.reconfigure(|config| config["guestFiles"] = json!(true));
    assert_holds(&lab.ask(OWNER, &lab.exec("by-a-former-owner").0), BLOCKED);

    let (inside, outside) = (lab.openclaw.workspace().join("menu.txt"), lab.rig.scratch("outside.txt"));
    for (file, attachments) in [(inside, 1), (outside, 0)] {
        fs::write(&file, "text").unwrap();
        let send = tool("message", json!({"action": "send", "message": "Here", "media": file}));
        for script in [format!("<<say Here>><<media {}>>", file.display()), send] {
            assert_eq!(lab.answer(lab.write(GUEST, &script)).attachments.len(), attachments, "{script}");
        }
    }

    // With no owner named, the allowlist gives a heartbeat its route.
    assert_eq!(lab.heartbeat("with no owner").1.addresses(), [OWNER]);

    patch(lab, json!({"commands": {"ownerAllowFrom": owners}, "tools": null}));
    lab.until_status("the owners to return", |status| status["owners"] == owners);
}

pub fn a_store_secret_stays_with_openclaw(lab: &mut Lab) {
    let key = lab.as_set_up["channels"]["fmsg"]["apiKey"].as_str().unwrap().to_owned();
    let (file, reference) =
        (lab.rig.scratch("key"), json!({"source": "store", "provider": "default", "id": "FMSG_KEY"}));
    fs::write(&file, &key).unwrap();
    lab.openclaw.stop();
    patch(lab, json!({"channels": {"fmsg": {"apiKey": reference}}}));
    lab.openclaw.run(&["secrets", "audit"]).says("channels.fmsg.apiKey");
    let store =
        ["secrets", "store", "set", "FMSG_KEY", "--kind", "secret", "--value-file", file.to_str().unwrap()];
    lab.openclaw.run(&store).exits(0);

    lab.kill_daemon();
    lab.rig.configure(|config| config["channels"]["fmsg"]["apiKey"] = reference);
    lab.start_daemon();
    let waiting = lab.write(GUEST, "<<say with the stored key>>");
    assert_eq!(lab.rig.status()["channels"]["fmsg"]["connected"], false);
    lab.openclaw.start();
    assert_eq!(lab.answer(waiting).text(), "with the stored key");
    assert!(![lab.rig.ledger(), lab.rig.log(), lab.openclaw.log()].concat().contains(&key));
}

pub fn openclaw_removes_and_adds_a_channel(lab: &mut Lab) {
    for channel in ["fmsg", "ama2"] {
        lab.openclaw.run(&["channels", "remove", "--channel", channel, "--delete"]).exits(0);
        assert_eq!(lab.openclaw.config()["channels"][channel], Value::Null);
    }
    lab.until_status("the link to close", |status| status["agent"]["linked"] == false);
    let waiting = lab.write(GUEST, "<<say added again>>");
    for channel in ["fmsg", "ama2"] {
        let next_step = format!("clawpost setup {channel}");
        // With no option but the channel, OpenClaw wants a terminal.
        lab.openclaw
            .run(&["channels", "add", "--channel", channel, "--account", "default"])
            .exits(0)
            .says(&next_step);
        assert_eq!(lab.openclaw.config()["channels"][channel]["enabled"], true);
    }
    assert_eq!(lab.answer(waiting).text(), "added again");
}

pub fn a_sender_with_no_agent_holds_up_nobody(lab: &mut Lab) {
    let before = fs::read(lab.openclaw.state().join("openclaw.json")).unwrap();
    let binding =
        json!({"agentId": "main", "match": {"channel": "fmsg", "peer": {"kind": "direct", "id": OWNER}}});
    lab.openclaw.stop();
    let mut config = lab.openclaw.config();
    config["agents"]["ownership"] = json!("explicit");
    (config["agents"]["entries"], config["bindings"]) = (json!({"main": {}, "other": {}}), json!([binding]));
    fs::write(lab.openclaw.state().join("openclaw.json"), config.to_string()).unwrap();
    lab.openclaw.start();
    lab.until_status("the link to open", |status| status["agent"]["linked"] == true);

    assert_eq!(lab.replies(lab.write(GUEST, "Hello")), []);
    assert_eq!(lab.last_outcome(), "failed");
    assert_holds(&lab.rig.endings().pop().unwrap()["reason"].to_string(), "binding");
    assert_eq!(lab.ask(OWNER, "<<say bound>>"), "bound");
    lab.openclaw.stop();
    fs::write(lab.openclaw.state().join("openclaw.json"), before).unwrap();
    lab.openclaw.start();
}

fn patch(lab: &Lab, change: Value) {
    let file = lab.rig.scratch("patch.json");
    fs::write(&file, change.to_string()).unwrap();
    lab.openclaw.run(&["config", "patch", "--file", file.to_str().unwrap()]).exits(0);
}
