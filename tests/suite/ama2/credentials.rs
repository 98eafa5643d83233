//! Refreshing in band, and what follows when a credential is of no more use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use clawpost::config::write_private;
use fakes::ama2::FrameFault;

use super::*;

/// A credential whose first refresh is due in about a second, and which lasts long enough for a slow machine.
fn expiring(mode: Mode) -> Site {
    let site = Site::new(mode).with("refreshThresholdRatio", 0.99);
    site.with_backend(|backend| backend.credential_life = Some(Duration::from_secs(80)))
}

fn lengthen_life(site: &Site) {
    site.backend.with(|core| core.config.credential_life = Some(Duration::from_secs(1_000_000)));
}

fn wait_until_refused(site: &Site, why: &str) {
    let health =
        site.until("the refusal", |it| it["details"]["lifecycle"] == "closed" && it["connected"] == false);
    assert_eq!(health["problem"]["class"], "terminal-auth");
    site.rig.run(&["status"]).exits(1).says(why).says("until the credential changes");
}

#[test]
fn a_refreshed_credential_is_saved_privately_and_used_after_a_restart() {
    let site = expiring(Mode::Hosted).with_backend(|backend| backend.grace = Duration::ZERO);
    let (daemon, mut agent) = site.start_with_agent();
    site.until("a refresh", |health| health["details"]["refresh"]["done"].as_u64() > Some(0));
    lengthen_life(&site);
    let saved = site.rig.home().join("ama2-credential.json");
    let far_off = || {
        let saved: Value = serde_json::from_slice(&fs::read(&saved).unwrap()).unwrap();
        saved["life"]["expires"].as_u64().unwrap() - saved["life"]["since"].as_u64().unwrap() > 100_000
    };
    fakes::wait::until("the last refresh", far_off);
    assert_eq!(fs::metadata(&saved).unwrap().permissions().mode() & 0o777, 0o600);
    site.write_as_owner("Hello");
    let turn = agent.turn();
    assert_eq!(agent.call(&turn, "ama_agent_me", json!({})).unwrap()["agent_slug"], "juno");
    assert_eq!(site.backend.sockets_opened(), 1);
    daemon.kill();

    let _daemon = site.start();
    let newest = site.backend.newest_credential();
    assert_eq!(site.backend.requests(On::upgrade()).pop().unwrap().bearer(), Some(newest.as_str()));
    let seen = [site.rig.log(), site.rig.ledger(), site.rig.status().to_string()].concat();
    assert!(newest != site.credential && !seen.contains(&newest) && !seen.contains(&site.credential));
}

#[test]
fn two_failed_attempts_do_no_harm() {
    let site = expiring(Mode::SelfHosted);
    site.backend.fault_frames(
        On::frame("auth.refresh").times(2),
        FrameFault::Error { code: "INTERNAL_ERROR", retryable: true },
    );
    let _daemon = site.start();
    site.until("a refresh", |health| health["details"]["refresh"]["done"].as_u64() > Some(0));
    assert_eq!(site.backend.sockets_opened(), 1);
}

#[test]
fn three_failed_attempts_close_with_4010_for_good() {
    let site = expiring(Mode::Hosted).with("ackTimeoutMs", 50);
    site.backend.fault_frames(On::frame("auth.refresh"), FrameFault::Ignore);
    let _daemon = site.rig.start();
    let close = site.backend.wait_for_close();
    assert_eq!((close.code, close.reason.as_str()), (4010, "credential_refresh_failed"));
    wait_until_refused(&site, "credential_refresh_failed");
    assert_eq!((site.backend.frames_of("auth.refresh").len(), site.backend.sockets_opened()), (3, 1));
}

#[test]
fn a_revoked_credential_is_final_until_its_file_is_rotated() {
    let site = Site::new(Mode::Hosted);
    let file = site.rig.scratch("credential");
    write_private(&file, site.credential.as_bytes()).unwrap();
    let provider = json!({"source": "file", "path": file, "mode": "singleValue"});
    let site = site
        .with_top("secrets", json!({"providers": {"default": provider}}))
        .with("credential", json!({"source": "file", "id": "value"}));
    let _running = site.start_with_echo();
    site.backend.revoke(&site.credential);
    wait_until_refused(&site, "channel_credential_revoked");
    let id = site.write("Hello");
    assert_eq!(site.backend.requests(On::upgrade()).len(), 1);

    write_private(&file, format!("{}\r\n", site.backend.credential(Mode::Hosted)).as_bytes()).unwrap();
    site.backend.wait_for_completion(&id);
    site.rig.run(&["status"]).exits(0);
}

#[test]
fn a_refused_upgrade_blames_the_credential_until_a_reload_brings_another() {
    let site = Site::self_hosted().with("credential", "ama_eat_0000000000");
    let _daemon = site.rig.start();
    wait_until_refused(&site, "HTTP 401");
    site.rig.run(&["reload"]).exits(0);
    wait_until_refused(&site, "HTTP 401");
    assert_eq!(site.backend.requests(On::upgrade()).len(), 1);

    let credential = site.credential.clone();
    let site = site.with("credential", credential);
    site.rig.run(&["reload"]).exits(0);
    site.until("the socket to open", |health| health["connected"] == true);
}

#[test]
fn a_store_reference_connects_once_the_plugin_hands_it_over() {
    let site = Site::self_hosted().with("credential", json!({"source": "store", "id": "AMA2_TOKEN"}));
    let _daemon = site.rig.start();
    site.until("the wait for the plugin", |health| health["problem"].to_string().contains("hand it over"));
    let _agent = site.rig.agent(json!({"secrets": {"ama2": site.credential}}));
    site.until("the socket to open", |health| health["connected"] == true);
}

#[test]
fn the_other_channels_go_on_after_a_revocation() {
    let (site, post) = (Site::self_hosted(), crate::fmsg::Post::newer());
    site.rig.configure(|ours| {
        post.rig.configure(|both| both["channels"]["ama2"] = ours["channels"]["ama2"].clone())
    });
    let _running = post.start_with_echo();
    site.backend.wait_for_socket(1);
    site.backend.revoke(&site.credential);
    post.rig
        .until_status("the refusal", |status| status["channels"]["ama2"]["details"]["lifecycle"] == "closed");
    post.host.wait_for_read(post.write(crate::fmsg::ALICE, "Hello"), crate::fmsg::US);
    assert_eq!(post.sent_texts(), ["echo: Hello"]);
}
