//! Taking over from the Node fmsg plugin, and going back.

use fakes::fmsg::{Id, Mail};
use serde_json::{Value, json};

use super::{Site, set_mode};
use crate::fmsg::{ALICE, OWNER, US};

const STATE: &str = "state/fmsg/default.json";

/// The Node plugin has answered one message, whose read mark was lost.
fn with_node_plugin() -> (Site, Id) {
    let site = Site::new();
    let block = json!({"enabled": true, "apiUrl": site.host.url(), "apiKey": site.key, "allowedUsers": [OWNER, ALICE]});
    site.change_openclaw(json!({
        "channels": {"fmsg": block},
        "plugins": {"entries": {"fmsg": {"enabled": true}}},
        "commands": {"ownerAllowFrom": [format!("fmsg:{OWNER}")]},
    }));
    let root = site.host.post(Mail::new(ALICE, US, "old"));
    let answer = site.host.post(Mail::new(US, ALICE, "old answer").pid(root)).to_string();
    let id = root.to_string();
    let messages = json!({
        &id: {"id": id, "rootId": id, "branchId": id, "from": ALICE, "to": [US], "time": 1.5},
        &answer: {"id": answer, "pid": id, "rootId": id, "branchId": id, "from": US, "to": [ALICE]},
    });
    let state = json!({"version": 1, "messages": messages, "children": {&id: [answer]}, "processed": [id], "highWaterId": id});
    site.write(STATE, &state.to_string());
    (site, root)
}

#[test]
fn sessions_keep_their_keys_and_nothing_is_answered_again() {
    let (site, root) = with_node_plugin();
    let (block, state) = (site.openclaw()["channels"]["fmsg"].clone(), site.read(STATE));
    let next = site.host.post(Mail::new(ALICE, US, "next").pid(site.host.replies_to(root)[0].id));
    let fork = site.host.post(Mail::new(ALICE, US, "fork").pid(root));
    site.run(&["setup"]).exits(0).says("1 handled").says(&format!("lose the tools that they had: {ALICE}."));
    assert_eq!(site.openclaw()["plugins"]["entries"]["fmsg"]["enabled"], false);
    assert_eq!((&site.openclaw()["channels"]["fmsg"], site.read(STATE)), (&block, state));
    site.run(&["setup", "fmsg"]).exits(0).says("Nothing to change");

    let _running = (site.rig.start(), site.rig.echo(&[]));
    site.rig.until_ended("fmsg", "answered", 2);
    let mut turns: Vec<_> =
        site.rig.turns().iter().map(|turn| format!("{} {}", turn["messageId"], turn["session"])).collect();
    turns.sort();
    let session = format!("fmsg:direct:{ALICE}:thread:{root}");
    assert_eq!(turns, [format!("\"{next}\" \"{session}\""), format!("\"{fork}\" \"{session}:br:{fork}\"")]);
}

#[test]
fn the_way_back_tells_the_node_plugin_what_was_answered() {
    let (site, root) = with_node_plugin();
    let (before, state) = (site.openclaw(), site.read(STATE));
    site.run(&["setup", "fmsg"]).exits(0);
    let (daemon, echo) = (site.rig.start(), site.rig.echo(&[]));
    let answered = site.host.post(Mail::new(ALICE, US, "new"));
    site.host.wait_for_read(answered, US);
    echo.kill();
    site.rig.until_status("the agent to go", |status| status["agent"]["linked"] == false);
    let left = site.host.post(Mail::new(ALICE, US, "left for the plugin"));
    site.rig.until_status("mail to wait", |status| status["ledger"]["open"] == 1);

    site.run(&["remove", "fmsg", "--restore-plugin"]).exits(0);
    assert_eq!(daemon.wait(), 0);
    let (now, after): (Value, _) = (serde_json::from_str(&site.read(STATE)).unwrap(), site.openclaw());
    assert_eq!(now["processed"], json!([root.to_string(), answered.to_string()]));
    assert_eq!(site.read(&format!("{STATE}.before-clawpost")), state);
    for kept in ["/channels", "/commands", "/plugins/entries"] {
        assert_eq!(after.pointer(kept), before.pointer(kept));
    }

    site.write(STATE, &json!({"version": 1, "processed": [left.to_string()]}).to_string());
    site.run(&["setup", "fmsg"]).exits(0);
    site.run(&["queue"]).exits(0).says("nothing waits");
}

#[test]
fn settings_come_along_from_includes_the_gateways_variables_and_its_secret_providers() {
    let (site, _) = with_node_plugin();
    site.write("secrets.json", &json!({"fmsg": site.key}).to_string());
    set_mode(&site.rig.scratch("secrets.json"), 0o600);
    let provider = json!({"source": "file", "path": site.path("secrets.json"), "mode": "json"});
    site.write("state/fmsg.json5", "\u{feff}{ // the channel\r\n apiUrl: '${HOST}', allowedUsers: {$include: 'users.json5'},\r\n apiKey: {source: 'file', provider: 'mounted', id: '/fmsg'}, }");
    site.write("state/users.json5", &format!("['{ALICE}']"));
    site.write(
        "state/.env",
        &format!("\u{feff}export FMSG_HOME_CHANNEL = \"{OWNER}\" # me\r\n#FMSG_ALLOW_ALL_USERS=1\r\n"),
    );
    site.change_openclaw(json!({"channels": null}));
    site.change_openclaw(json!({
        "channels": {"fmsg": {"$include": "./fmsg.json5"}},
        "env": {"vars": {"HOST": site.host.url()}},
        "secrets": {"providers": {"mounted": provider, "unused": {"source": "env"}}},
    }));
    site.run(&["setup"]).exits(0).says("Checked");
    let key = json!({"source": "file", "provider": "mounted", "id": "/fmsg"});
    let block =
        json!({"apiUrl": site.host.url(), "allowedUsers": [ALICE], "apiKey": key, "homeChannel": OWNER});
    assert_eq!(
        site.config(),
        json!({"channels": {"fmsg": block}, "secrets": {"providers": {"mounted": provider}}})
    );
}

#[test]
fn nothing_moves_while_both_could_answer_or_the_state_cannot_be_read() {
    let (site, _) = with_node_plugin();
    let stopped = site.openclaw()["gateway"].clone();
    let _gateway = site.start_gateway();
    site.run(&["setup"]).exits(75).says("openclaw gateway stop");
    site.change_openclaw(json!({"gateway": stopped}));
    site.write(STATE, &site.read(STATE)[..40]);
    site.run(&["setup"]).exits(78).says("default.json").says("--fresh");
    site.rig.set_variable("PATH", "/nowhere");
    site.rig.set_variable("OPENCLAW_STATE_DIR", &site.path("state"));
    site.set_up_fmsg(&[]).exits(1).says("--openclaw PATH");
    assert_eq!((site.config_file().exists(), site.patches()), (false, 0));
}

#[test]
fn a_move_that_failed_half_way_is_finished_by_a_rerun() {
    let (site, _) = with_node_plugin();
    site.write("state/refusal", "no\n");
    site.run(&["setup", "fmsg"]).exits(1);
    assert_eq!((site.config_file().exists(), &site.rig.status()["held"]), (false, &json!(false)));
    std::fs::remove_file(site.rig.scratch("state/refusal")).unwrap();
    site.change_openclaw(json!({"plugins": {"entries": {"fmsg": {"enabled": false}}}}));
    site.run(&["setup", "fmsg"]).exits(0).says("import");
}
