//! The three ways to a token, and the identity block in its workspace.

use fakes::ama2::{AGENT_ID, Backend, Config, GrantStatus, Mode, RUNTIME_ID};
use fakes::http::On;
use serde_json::json;

use super::Site;

const AGENTS: &str = "workspace/AGENTS.md";

fn backend() -> Backend {
    Backend::start(Config { poll_interval: 1, ..Config::default() })
}

fn paste(site: &Site, backend: &Backend, mode: Mode, more: &[&str]) -> fakes::rig::Ran {
    let url = backend.url();
    site.run_with_input(
        &[&["setup", "ama2", "--url", &url, "--key-stdin"], more].concat(),
        &backend.credential(mode),
    )
}

#[test]
fn sign_up_saves_the_token_before_it_acknowledges() {
    let (site, backend) = (Site::new(), backend());
    let url = backend.url();
    let args = ["setup", "ama2", "--url", &url, "--sign-up", "Juno"];
    site.run(&[&args[..], &["--dry-run"]].concat()).exits(0);
    assert_eq!((backend.grants().len(), site.config_file().exists()), (0, false));

    // An acknowledgement that comes before the save is refused, and the grant is then never delivered.
    let file = site.config_file();
    let early = On::post("/public/v1/agents/signup/ack").when(move |_| !file.exists());
    backend.fault(early, fakes::http::Fault::status(500));
    let setup = site.rig.spawn(&args);
    let code = backend.wait_for_grant().user_code;
    let token = backend.approve(&code);
    assert_eq!(setup.wait(), 0);
    assert_eq!(backend.grants()[0].status, GrantStatus::Delivered);
    assert_eq!(site.config()["channels"]["ama2"]["credential"], token);
    let shown = site.rig.output("setup");
    assert!(shown.contains(&code) && !shown.contains(&token), "{shown}");
    assert!(site.read(AGENTS).contains(AGENT_ID));
}

#[test]
fn a_denied_sign_up_saves_nothing_and_a_login_picks_an_agent() {
    let (site, backend) = (Site::new(), backend());
    let setup = site.rig.spawn(&["setup", "ama2", "--url", &backend.url(), "--sign-up", "Juno"]);
    backend.deny(&backend.wait_for_grant().user_code);
    assert_eq!((setup.wait(), site.config_file().exists()), (1, false));

    let setup = site.rig.spawn(&["setup", "ama2", "--url", &backend.url(), "--log-in", AGENT_ID]);
    let login = backend.until("a login", |core| core.grants().get(1).cloned());
    let setup_token = backend.approve(&login.user_code);
    assert_eq!(setup.wait(), 0);
    assert!(site.rig.log().contains("unverified") && !site.read("home/config.json").contains(&setup_token));
    site.absorb();
    site.run(&["check"]).exits(0).says(AGENT_ID);
}

#[test]
fn the_block_goes_to_the_bound_agent_and_removal_leaves_the_other_channel() {
    let (site, backend) = (Site::with_fmsg(), backend());
    let agents = json!([{"id": "main", "workspace": site.path("main")}, {"id": "post", "workspace": site.path("workspace")}]);
    site.write("state/agents", &agents.to_string());
    site.write(AGENTS, "# Rules\r\n");
    paste(&site, &backend, Mode::Hosted, &["--runtime-id", RUNTIME_ID])
        .exits(78)
        .says("openclaw agents bind");
    site.change_openclaw(json!({"bindings": [{"agentId": "post", "match": {"channel": "ama2"}}]}));
    paste(&site, &backend, Mode::Hosted, &["--runtime-id", RUNTIME_ID, "--owner", "owner"])
        .exits(0)
        .says("must be restarted");
    assert!(site.read(AGENTS).starts_with("# Rules\r\n\r\n<!-- ama2:start -->\r\n"));
    assert_eq!(
        (site.plugin_channels(), &site.openclaw()["commands"]["ownerAllowFrom"]),
        (json!(["ama2", "fmsg"]), &json!(["ama2:owner"]))
    );
    site.run(&["setup", "ama2"]).exits(0).says("Nothing to change");

    site.run(&["remove", "ama2"]).exits(0);
    assert_eq!((site.read(AGENTS), site.plugin_channels()), ("# Rules\r\n".into(), json!(["fmsg"])));
    assert_eq!(
        (&site.openclaw()["channels"], &site.openclaw()["commands"]),
        (&json!({"fmsg": {"enabled": true}}), &json!({}))
    );
}

#[test]
fn unbalanced_markers_stop_it_before_anything_changes() {
    let (site, backend) = (Site::new(), backend());
    site.write(AGENTS, "a\n<!-- ama2:start -->\nb\n");
    paste(&site, &backend, Mode::SelfHosted, &[]).exits(78).says("unbalanced").says("on line 2");
    assert_eq!((site.config_file().exists(), site.patches()), (false, 0));
}

#[test]
fn a_working_plugin_is_replaced_only_on_request() {
    let (site, backend) = (Site::new(), backend());
    let block = json!({"baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted), "ledgerPath": "/x"});
    site.change_openclaw(
        json!({"channels": {"ama2": block}, "plugins": {"entries": {"ama2-channel": {"enabled": true}}}}),
    );
    let is_enabled = || site.openclaw()["plugins"]["entries"]["ama2-channel"]["enabled"] == true;
    site.run(&["setup", "ama2"]).exits(1).says("--replace-plugin");
    site.set_up_fmsg(&[]).exits(0);
    assert!(is_enabled() && site.plugin_channels() == json!(["fmsg"]));

    site.run(&["setup", "ama2", "--replace-plugin"]).exits(0);
    assert!(!is_enabled() && site.config()["channels"]["ama2"] == block);
    site.run(&["remove", "ama2", "--restore-plugin"]).exits(0);
    assert!(is_enabled() && site.openclaw()["channels"]["ama2"]["credential"] == block["credential"]);
}
