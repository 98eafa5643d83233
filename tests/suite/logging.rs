//! The log's formats, redaction and file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use clawpost::config::{Env, Source};
use clawpost::logging::{LogSettings, init};
use clawpost::redact::Secret;
use serde_json::{Value, json};

/// One test, since a process has one log. Other tests may write to it meanwhile.
#[test]
fn the_log_is_redacted_capped_and_swappable() {
    let dir = tempfile::tempdir().unwrap();
    let start = |log: Value| {
        let source = Source::new(json!({ "log": log }), Env::default(), dir.path().into());
        init(&LogSettings::read(&mut source.root()).unwrap())
    };
    let ours = |file: &str| -> Vec<String> {
        let text = fs::read_to_string(dir.path().join(file)).unwrap();
        text.lines().filter(|line| line.contains("probe")).map(String::from).collect()
    };
    let secret = Secret::new("quoted\"marker");
    let write = || {
        let token = secret.expose();
        log::warn!(target: "clawpost::x", tries = 3, level = token, cookie = "c"; "probe\n{token}");
        log::debug!(target: "clawpost::x", "probe too fine");
        log::error!(target: "tungstenite", "probe of a library");
    };

    start(json!({ "file": "plain" })).unwrap();
    write();
    let [line] = &ours("plain")[..] else { panic!("not one line") };
    assert!(
        line.ends_with("Z WARN  probe\\n[redacted] tries=3 level=[redacted] cookie=[redacted]"),
        "{line}"
    );

    start(json!({ "file": "json", "format": "JSON" })).unwrap();
    assert!(start(json!({ "file": "no/such/dir" })).unwrap_err().to_string().contains("log.file"));
    write();
    let line: Value = serde_json::from_str(&ours("json").concat()).unwrap();
    let members = ["level", "msg", "tries", "_level"].map(|key| line[key].clone());
    assert_eq!(json!(members), json!([40, "probe\\n[redacted]", 3, "[redacted]"]));
    assert!(line["time"].is_u64());

    start(json!({ "file": "capped", "maxBytes": 4096 })).unwrap();
    (0..300).for_each(|_| write());
    start(json!({ "level": "off" })).unwrap();
    for file in ["capped", "capped.1"].map(|name| fs::metadata(dir.path().join(name)).unwrap()) {
        assert!((1..=4096).contains(&file.len()) && file.permissions().mode() & 0o777 == 0o600);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 4);
}
