//! `channels.ama2` as people paste it.

use std::fs;

use clawpost::config::Home;
use clawpost::daemon::Settings;
use clawpost::net::Dialler;

use super::*;

#[test]
fn a_pasted_block_works_and_its_ledger_file_is_left_alone() {
    let site = Site::self_hosted();
    let (old, url) = (site.rig.scratch("ama2-channel-ledger.json"), format!(" {}/ ", site.backend.url()));
    fs::write(&old, "{}").unwrap();
    let site = site
        .with("mode", "Self-Hosted")
        .with("enabled", true)
        .with("baseUrl", url)
        .with("ledgerPath", json!(old));
    let _running = site.start_with_echo();
    site.backend.wait_for_completion(&site.write("Hello"));
    assert_has(site.rig.log(), "ledgerPath is not used");
    assert_eq!(fs::read_to_string(old).unwrap(), "{}");
    assert_has(
        fs::read_to_string(site.rig.home().join("channel-status.json")).unwrap(),
        "channel_ws_connected",
    );
}

#[test]
fn ws_url_wins_and_alone_it_also_places_the_requests() {
    let (site, other) = (Site::self_hosted(), Site::self_hosted());
    let socket = site.backend.url().replace("http", "ws") + Mode::SelfHosted.socket_path();
    let site = site.with("wsUrl", socket).with("baseUrl", other.backend.url());
    site.start().kill();
    assert_eq!(other.backend.connections(), 0);

    let site = site.with("baseUrl", Value::Null);
    let _daemon = site.start();
    site.rig.run(&["send", "--channel", "ama2", "--to", &site.thread(), "Hi"]).exits(0);
    site.backend.wait_for_sent(&site.thread(), 1);
}

#[test]
fn a_bad_setting_is_named() {
    let cases = [
        (Mode::SelfHosted, "mode", json!("cloud"), "must be one of: self-hosted, hosted"),
        (Mode::SelfHosted, "baseUrl", json!(null), "baseUrl: is missing"),
        (Mode::SelfHosted, "credential", json!(""), "credential: is missing"),
        (Mode::SelfHosted, "credential", json!("ama_hrc_0123456789"), "is a hosted credential"),
        (Mode::SelfHosted, "progressInterval", json!(5), "did you mean progressIntervalMs"),
        (Mode::SelfHosted, "longTask", json!({"phrase": "x"}), "did you mean phrases"),
        (Mode::SelfHosted, "homeChannel", json!("@a@example.com"), "must be a thread id"),
        (Mode::Hosted, "runtimeId", json!(null), "runtimeId: is missing"),
        (Mode::Hosted, "credential", json!("ama_eat_0123456789"), "is an agent token"),
    ];
    for (mode, key, value, complaint) in cases {
        Site::new(mode).with(key, value).rig.run(&["run"]).exits(78).says(complaint);
    }
}

#[test]
fn the_probe_asks_who_we_are_with_each_credential() {
    let probe = |site: &Site| {
        let settings = Settings::load(&Home::find(Some(site.rig.home())).unwrap()).unwrap();
        settings.channels["ama2"].probe(&Dialler::new(settings.net.clone()))
    };
    for mode in Mode::BOTH {
        assert_has(probe(&Site::new(mode)).unwrap(), "Juno");
    }
    let refused = probe(&Site::new(Mode::Hosted).with("agentToken", "ama_eat_0000000000")).unwrap_err();
    assert_has(refused, "agentToken: HTTP 401");
}
