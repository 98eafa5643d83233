//! Each finding of `check`, with its fix.

use serde_json::{Value, json};

use super::{Site, set_mode};

/// Asserts the exit code, and that a finding of this level says `text` and has a fix.
#[track_caller]
fn finds(site: &Site, code: i32, level: &str, text: &str) {
    let report = site.run(&["check", "--json"]).exits(code).json();
    let fits = |it: &Value| it["level"] == level && it["fix"].is_string() && it.to_string().contains(text);
    assert!(
        report["findings"].as_array().unwrap().iter().any(fits),
        "no {level} with {text:?} in {report:#}"
    );
    assert_eq!(report["ok"], code == 0);
}

#[test]
fn a_sound_set_up_passes_and_is_left_as_it_was() {
    let site = Site::with_fmsg();
    let files = || site.rig.home().read_dir().unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    let before = files();
    let ran = site.run(&["check"]).exits(0).says("knows the key as").says("0 failure(s)");
    assert!(!ran.out.contains(&site.key));
    assert_eq!((files(), site.patches()), (before, 1));
}

#[test]
fn faults_in_the_config_and_on_the_machine() {
    finds(&Site::new(), 78, "fail", "clawpost setup");
    let site = Site::with_fmsg();
    site.rig.configure(|config| config["ledger"] = json!({"minFreeByte": 1}));
    finds(&site, 78, "fail", "did you mean minFreeBytes");
    site.rig.configure(|config| config["ledger"] = json!({"minFreeBytes": 1u64 << 60}));
    finds(&site, 1, "fail", "no new mail is taken");
    site.rig.configure(|config| config["ledger"] = Value::Null);
    site.rig.set_variable("FMSG_HOME_CHANNEL", "@me@example.com");
    finds(&site, 0, "warn", "FMSG_HOME_CHANNEL, which cron");
    set_mode(&site.rig.home(), 0o755);
    set_mode(&site.config_file(), 0o644);
    finds(&site, 1, "fail", "chmod go= ");
}

#[test]
fn a_refused_key_is_told_from_a_server_that_is_down() {
    let site = Site::with_fmsg();
    site.rig.configure(|config| config["channels"]["fmsg"]["apiKey"] = json!("fmsgk_revoked"));
    finds(&site, 1, "fail", "get a new credential");
    site.host.go_down();
    finds(&site, 1, "fail", "the server is up");
}

#[test]
fn faults_on_openclaws_side() {
    let site = Site::with_fmsg();
    site.rig.configure(|config| config["guestFiles"] = json!(true));
    finds(&site, 0, "warn", "tools.fs.workspaceOnly true");
    site.change_openclaw(json!({"agents": {"defaults": {"maxConcurrent": 4}}}));
    finds(&site, 0, "warn", "agents.defaults.maxConcurrent 16");
    site.write("state/version", "OpenClaw 2027.1.0\n");
    finds(&site, 0, "warn", "untested");
    site.write("state/version", "OpenClaw 2026.7.30\n");
    finds(&site, 1, "fail", "upgrade OpenClaw");
    site.change_openclaw(json!({"channels": {"fmsg": {"enabled": false}}}));
    finds(&site, 1, "fail", "switched off");
    site.change_openclaw(json!({"plugins": {"entries": {"fmsg": {"enabled": true}}}}));
    finds(&site, 1, "fail", "answered twice");
    site.change_openclaw(json!({"plugins": {"entries": {"clawpost": null}}}));
    finds(&site, 1, "fail", "not installed");
    site.change_openclaw(json!({"plugins": {"enabled": false}}));
    finds(&site, 1, "fail", "plugins.enabled true");
}

#[test]
fn a_stale_plugin_is_named_by_check_status_and_the_log() {
    let site = Site::with_fmsg();
    site.write("home/plugin/gate.mjs", "");
    finds(&site, 1, "fail", "is stale");
    site.run(&["setup", "plugin"]).exits(0);

    let _daemon = site.rig.start();
    let current = site.rig.agent(json!({"plugin": clawpost::agent::plugin::build()}));
    site.rig.until_status("health", |status| status["healthy"] == true);
    finds(&site, 0, "warn", "own OS user");
    drop(current);
    let _stale = site.rig.agent(json!({"plugin": "0ld"}));
    finds(&site, 1, "fail", "build 0ld");
    site.run(&["status"]).exits(1).says("stale").says("clawpost setup plugin");
    assert!(site.rig.log().contains("stale (build 0ld"));
}
