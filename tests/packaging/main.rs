//! The main job, done by the binary that `CLAWPOST_BINARY` names. `tests/packaging/run` builds those.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fakes::fmsg::{Core, Generation, Host, Mail};
use fakes::http::Ca;
use fakes::rig::Rig;
use serde_json::json;

const US: &str = "@agent@example.com";
const OWNER: &str = "@owner@example.com";

#[test]
#[ignore = "run by tests/packaging/run"]
fn answers_outside_the_checkout() {
    set_up_and_answer(r#"cd "$CLAWPOST_HOME/.." && exec ./clawpost "$@""#);
}

#[test]
#[ignore = "run by tests/packaging/run, as root"]
fn answers_from_an_empty_chroot() {
    set_up_and_answer(
        r#"exec env -i "$(command -v chroot)" "$CLAWPOST_HOME/.." /clawpost --home /home "$@""#,
    );
}

/// `launch` is the shell command that starts the copy of the binary beside the home.
fn set_up_and_answer(launch: &str) {
    let dir = tempfile::tempdir().unwrap();
    let launcher = dir.path().join("launch");
    fs::write(&launcher, format!("#!/bin/sh\nPATH=/usr/sbin:/usr/bin:/sbin:/bin\n{launch}\n")).unwrap();
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    let rig = Rig::new(launcher, json!({"caFile": "ca.pem"}));
    fs::copy(std::env::var("CLAWPOST_BINARY").unwrap(), rig.scratch("clawpost")).unwrap();
    let ca = Ca::loopback();
    fs::write(rig.home().join("ca.pem"), ca.pem()).unwrap();
    let host = Host::serve_tls(Core::new(Generation::New), &ca);

    let url = format!("https://127.0.0.1:{}", host.port());
    let setup = ["setup", "fmsg", "--url", &url, "--home-channel", OWNER, "--key-stdin", "--no-openclaw"];
    rig.run_with_input(&setup, host.account(US).as_bytes()).exits(0);
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/agent/plugin").read_dir().unwrap();
    let modules: Vec<_> = sources
        .map(|file| file.unwrap().file_name())
        .filter(|name| name.to_string_lossy().ends_with(".mjs"))
        .collect();
    assert!(!modules.is_empty() && modules.iter().all(|name| rig.home().join("plugin").join(name).is_file()));

    let _running = (rig.start(), rig.echo(&[]));
    assert_eq!(host.wait_for_reply(host.post(Mail::new(OWNER, US, "hi"))).text(), "echo: hi");
    rig.run(&["check"]).exits(0);
}
