//! Setting up hooks and approvals.

use fakes::hooks::TOKEN;
use serde_json::json;

use super::Site;

const HOOKS: [&str; 6] = ["setup", "hooks", "--channel", "telegram", "--to", "-100777"];

#[test]
fn hooks_are_turned_on_with_a_new_token_that_is_not_shown() {
    let site = Site::new();
    let ran = site.run(&HOOKS).exits(0).says("hooks.enabled = true");
    let token = site.config()["channels"]["hooks"]["hooksToken"].as_str().unwrap().to_owned();
    assert_eq!(site.openclaw()["hooks"], json!({"enabled": true, "token": token}));
    assert!(!ran.out.contains(&token));
    // The plugin is there for its gate on notices.
    assert_eq!(site.plugin_channels(), json!([]));
}

#[test]
fn the_gateways_own_token_is_taken_and_a_notice_arrives() {
    let site = Site::new();
    site.change_openclaw(json!({"hooks": {"enabled": true, "token": TOKEN}}));
    let gateway = site.start_gateway();
    site.run(&HOOKS).exits(0);
    let _running = (site.rig.start(), site.rig.echo(&[]));
    site.run(&["notify", "the disk is full"]).exits(0);
    assert!(gateway.wait_for_runs(1)[0].message().contains("the disk is full"));
    site.run(&["send", "--channel", "hooks", "--to", "-100888", "hi"]).exits(0);
    let chats: Vec<_> = gateway.wait_for_runs(2).into_iter().map(|run| run.body["to"].clone()).collect();
    assert_eq!(chats, ["-100777", "-100888"]);
}

#[test]
fn a_typed_token_is_checked_and_stays_out_of_openclaws_config() {
    let site = Site::new();
    let _gateway = site.start_gateway();
    let args = [&HOOKS[..], &["--token-stdin"]].concat();
    site.run_with_input(&args, "not-the-hooks-token\n").exits(78);
    site.run_with_input(&args, TOKEN).exits(0).says("takes the token");
    assert!(site.openclaw()["hooks"].is_null());
}

#[test]
fn the_owners_secret_is_shown_once_and_approves() {
    let site = Site::with_fmsg();
    assert!(!site.run(&["setup", "approvals", "--dry-run"]).exits(0).out.contains("secret:"));
    let shown = site.run(&["setup", "approvals"]).exits(0).out;
    let secret = shown.lines().find_map(|line| line.strip_prefix("The owner's secret: ")).unwrap();
    assert!(!site.read("home/config.json").contains(secret));
    let again = site.run(&["setup", "approvals", "--approver", "@me@example.com"]).exits(0);
    assert!(!again.out.contains("secret"), "{again:#?}");
    assert_eq!(site.config()["approvals"]["approvers"], json!(["fmsg:@me@example.com"]));

    let _daemon = site.rig.start();
    let ask = site.rig.spawn(&["ask", "--title", "Deploy?"]);
    let asking = || {
        site.run(&["queue", "--state", "asking", "--json"]).json()[0]["messageId"].as_str().map(String::from)
    };
    let id = fakes::wait::until("the question", asking);
    site.run_with_input(&["approve", &id], secret).exits(0);
    assert_eq!(ask.wait(), 0);
    let trace = site.run(&["trace", &id]).exits(0).says("asked").says("queued").says("approved by");
    assert!(!trace.out.contains("Deploy?"));
}
