//! A first set-up, reruns, and removal.

use fakes::fmsg::Mail;
use fakes::http::On;
use serde_json::json;

use super::{Site, mode, set_mode};
use crate::fmsg::{ALICE, OWNER, US};

#[test]
fn from_nothing_to_an_answered_message() {
    let site = Site::new();
    let ran = site.set_up_fmsg(&[]).exits(0).says(US).says("clawpost run").says("Guests");
    assert!(!ran.out.contains("restart"), "{ran:#?}");
    let theirs = site.openclaw();
    let plugins =
        json!({"load": {"paths": [site.path("home/plugin")]}, "entries": {"clawpost": {"enabled": true}}});
    assert_eq!((&theirs["plugins"], &theirs["channels"]), (&plugins, &json!({"fmsg": {"enabled": true}})));
    assert!(theirs["commands"].is_null(), "the home address is no owner");
    assert_eq!((site.plugin_channels(), mode(&site.config_file())), (json!(["fmsg"]), 0o600));
    for seen in [ran.out, ran.err, theirs.to_string(), site.read("state/calls")] {
        assert!(!seen.contains(&site.key), "the key is in {seen}");
    }

    let _running = (site.rig.start(), site.rig.echo(&[]));
    assert_eq!(site.host.wait_for_reply(site.host.post(Mail::new(OWNER, US, "hi"))).text(), "echo: hi");
}

#[test]
fn a_dry_run_or_a_bad_key_changes_nothing() {
    let site = Site::new();
    site.set_up_fmsg(&["--dry-run"])
        .exits(0)
        .says("plugins.entries.clawpost.enabled = true")
        .says("apiKey = [redacted]");
    let url = site.host.url();
    let args = ["setup", "fmsg", "--url", &url, "--key-stdin"];
    site.run_with_input(&args, "fmsgk_not_the_key\n").exits(78).says("nothing was saved");
    site.run(&args[..4]).exits(64).says("--key-stdin");
    site.run(&["setup", "fmsg"]).exits(64).says("--url is needed");
    site.run(&["setup", "fmsg", "--home", OWNER]).exits(64).says("--home-channel");
    site.run(&["setup"]).exits(64).says("fmsg, ama2");
    site.host.go_down();
    site.set_up_fmsg(&[]).exits(75).says("--no-check");
    assert_eq!((site.rig.home().read_dir().unwrap().count(), site.patches()), (0, 0));
    site.set_up_fmsg(&["--no-check"]).exits(0);
}

#[test]
fn a_rerun_changes_only_what_was_asked_and_reloads_the_daemon() {
    let site = Site::with_fmsg();
    let (url, key) = (site.host.url(), &site.key);
    let text = |allowed: &str| {
        format!(
            "\u{feff}// mine\r\n{{\r\n\tchannels: {{\r\n\t\tfmsg: {{\r\n\t\t\tapiUrl: '{url}', apiKey: '{key}',\r\n\
             \t\t\thomeChannel: '{OWNER}', // me{allowed}\r\n\t\t}},\r\n\t}},\r\n}}"
        )
    };
    site.write("home/config.json", &text(""));
    let _running = (site.rig.start(), site.rig.echo(&[]));
    site.run(&["setup", "fmsg"]).exits(0).says("Nothing to change");
    assert_eq!((site.read("home/config.json"), site.patches()), (text(""), 1));

    site.run(&["setup", "fmsg", "--allow", ALICE]).exits(0).says("daemon has the new config");
    let allowed = format!("\r\n\t\t\t\"allowedUsers\": [\"{OWNER}\",\"{ALICE}\"],");
    assert_eq!((site.read("home/config.json"), site.patches()), (text(&allowed), 1));
    site.host.wait_for_reply(site.host.post(Mail::new(ALICE, US, "hi")));
}

#[test]
fn the_key_can_stay_in_a_variable_a_file_or_openclaws_store() {
    let site = Site::with_fmsg();
    site.run(&["setup", "fmsg", "--key-env", "MY_KEY"]).exits(78).says("MY_KEY, which is not set");
    site.rig.set_variable("MY_KEY", &site.key);
    site.run(&["setup", "fmsg", "--key-env", "MY_KEY"]).exits(0).says("needs MY_KEY in its own environment");
    assert!(!site.read("home/config.json").contains(&site.key));

    site.write("key", &format!("{}\n", site.key));
    set_mode(&site.rig.scratch("key"), 0o600);
    site.run(&["setup", "fmsg", "--key-file", &site.path("key")]).exits(0).says("Checked");
    assert_eq!(site.config()["secrets"]["providers"]["fmsg-file"]["path"], site.path("key"));

    let deep = format!("{{id: {}{}}}", "[".repeat(63), "]".repeat(63));
    site.run(&["setup", "fmsg", "--key-ref", &deep]).exits(78).says("nested deeper");
    site.host.clear_requests();
    site.run(&["setup", "fmsg", "--key-ref", "{source: 'store', id: 'FMSG_KEY'}"])
        .exits(0)
        .says("Not checked");
    let reference = json!({"source": "store", "id": "FMSG_KEY", "provider": "default"});
    assert_eq!(site.openclaw()["channels"]["fmsg"]["apiKey"], reference);
    assert_eq!(site.host.requests(On::any()).len(), 0);
}

#[test]
fn a_new_home_address_takes_the_old_ones_place_on_the_list() {
    let site = Site::with_fmsg();
    site.run(&["setup", "fmsg", "--home-channel", ALICE]).exits(0);
    assert_eq!(site.config()["channels"]["fmsg"]["allowedUsers"], json!([ALICE]));
}

#[test]
fn comments_that_openclaw_would_drop_are_kept_in_a_copy() {
    let site = Site::new();
    let commented = format!("// why\n{}", site.read("state/openclaw.json"));
    site.write("state/openclaw.json", &commented);
    let shown = site.set_up_fmsg(&[]).exits(0).out;
    let copy = shown.lines().find(|line| line.contains("before-clawpost")).unwrap();
    assert_eq!(std::fs::read_to_string(copy).unwrap(), commented);
}

#[test]
fn a_variable_in_the_shell_cannot_vouch_for_a_wrong_key() {
    let site = Site::with_fmsg();
    site.rig.set_variable("FMSG_API_KEY", &site.key);
    site.run_with_input(&["setup", "fmsg", "--key-stdin"], "fmsgk_not_the_key\n").exits(78);
    site.run(&["setup", "fmsg"]).exits(0).says("FMSG_API_KEY is set here");
}

#[test]
fn removal_undoes_it_all_and_keeps_the_ledger_and_what_was_there() {
    let site = Site::new();
    let plugins = json!({"allow": ["other"], "load": {"paths": ["${OTHER}"]}, "entries": {}});
    site.change_openclaw(
        json!({"plugins": plugins, "commands": {"ownerAllowFrom": ["telegram:1"]}, "channels": {}}),
    );
    let before = site.openclaw();
    site.set_up_fmsg(&["--owner", "@Owner@example.com"]).exits(0);
    assert_eq!(site.openclaw()["commands"]["ownerAllowFrom"], json!(["telegram:1", format!("fmsg:{OWNER}")]));
    assert_eq!(site.openclaw()["plugins"]["allow"], json!(["other", "clawpost"]));
    assert_eq!(site.rig.start().terminate(), 0);

    site.run(&["remove", "fmsg", "--dry-run"]).exits(0).says("remove channels.fmsg");
    assert!(site.config()["channels"]["fmsg"].is_object());
    site.run(&["remove", "fmsg"]).exits(0);
    assert_eq!((site.openclaw(), site.config()), (before, json!({"channels": {}})));
    assert!(site.rig.ledger_path().exists() && !site.rig.home().join("plugin").exists());
    site.run(&["remove", "fmsg"]).exits(0).says("Nothing to change");
}

#[test]
fn it_says_when_the_gateway_must_restart() {
    let site = Site::new();
    site.write("state/hint", "Applied 4 config update(s). Restart the gateway to apply.\n");
    site.set_up_fmsg(&[]).exits(0).says("must be restarted");
    site.write("home/plugin/index.mjs", "// an older build");
    site.run(&["setup"]).exits(0).says("write the plugin").says("must be restarted");
    assert!(!site.run(&["setup", "plugin"]).exits(0).out.contains("restart"));
}

#[test]
fn when_openclaw_refuses_the_key_is_kept_and_a_rerun_finishes() {
    let site = Site::new();
    site.write("state/refusal", "Config validation failed: gateway.bind: invalid\n");
    site.set_up_fmsg(&[]).exits(1).says("gateway.bind: invalid");
    std::fs::remove_file(site.rig.scratch("state/refusal")).unwrap();
    site.run(&["setup", "fmsg"]).exits(0);
    assert_eq!(site.openclaw()["plugins"]["entries"]["clawpost"]["enabled"], true);
}

#[test]
fn without_openclaw_it_says_how_to_finish_and_that_works() {
    let site = Site::new();
    site.rig.set_variable("PATH", &site.path("nowhere"));
    site.set_up_fmsg(&["--owner", OWNER]).exits(1).says("not on the PATH").says("setup plugin --from");
    let (wiring, command) = (site.path("home/wiring.json"), site.path("bin/openclaw"));
    site.run(&["setup", "plugin", "--from", &wiring, "--openclaw", &command]).exits(0);
    assert_eq!(site.openclaw()["commands"]["ownerAllowFrom"], json!([format!("fmsg:{OWNER}")]));
    site.run(&["check"]).exits(0).says("version 2026.9.6");
}

#[test]
fn a_gateway_under_another_user_gets_the_plugin_and_no_secret() {
    let site = Site::new();
    let (socket, group) = (site.path("link.sock"), rustix::process::getegid().as_raw().to_string());
    site.set_up_fmsg(&["--link-path", &socket, "--link-group", &group])
        .exits(0)
        .says("as the gateway's user");
    assert!(!site.rig.scratch("state/calls").exists());
    let wiring = site.read("home/wiring.json");
    assert!(!wiring.contains(&site.key));

    site.run_with_input(&["--home", &site.path("theirs"), "setup", "plugin", "--from", "-"], &wiring)
        .exits(0);
    assert_eq!(site.openclaw()["plugins"]["load"]["paths"], json!([site.path("theirs/plugin")]));
    assert!(site.read("theirs/plugin/relay.json").contains(&socket));
    let _daemon = site.rig.start();
    fakes::rig::Agent::link(socket.as_ref(), json!({}));
    assert_eq!(mode(socket.as_ref()), 0o660);
}
