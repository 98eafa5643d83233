//! Config files as people save them, variables, and secret references.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clawpost::config::{ConfigError, Credential, Home, Source, read_json5, write_private};
use clawpost::net::Url;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::seeded::{each_seed, jumble};

fn read(bytes: impl AsRef<[u8]>) -> Result<Option<Value>, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_json5(file.path())
}

fn source(root: Value, env: &[(&str, &str)]) -> Source {
    Source::new(root, env.iter().copied().collect(), "/srv/post".into())
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, ConfigError>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let tokens = ["{", "a", ":", "[", "1", ",", "'é'", ",", "]", ",", "\"b\"", ":", "{", "}", "}"];
    let gaps = [" ", "\t", "\n", "\r\n", "// note\r\n", "/* { */", "\u{a0}"];
    each_seed(300, |rng| {
        let body: String = tokens.iter().map(|token| jumble(rng, &gaps, 3) + token).collect();
        let text = jumble(rng, &["\u{feff}"], 1) + &body + &jumble(rng, &gaps, 3);
        assert_eq!(read(text), Ok(Some(json!({ "a": [1, "é"], "b": {} }))));
    });
    for blank in ["", "\u{feff}\r\n", "// nothing yet", "/* none */\n"] {
        assert_eq!(read(blank), Ok(Some(json!({}))), "{blank:?}");
    }
    assert_eq!(read_json5(&tempdir().unwrap().path().join("absent")), Ok(None));
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    refused(read("{\n  key: 'hunter2'\n  next: 1 }"), "line 3 column 3");
    refused(read("{ key: “hunter2” }"), "straight quotes");
    refused(read("{ a: { key: 'hunter2', key: 2 } }"), "key appears twice");
    refused(read("{ key:"), "not valid JSON5");
    refused(read("[]"), "one object");
    refused(read(b"\xff\xfe{\0}\0"), "UTF-16");
    refused(read(b"{\0}\0"), "UTF-16");
    refused(read(b"{\na: 'caf\xe9' }"), "not UTF-8 at line 2");
    refused(read("[".repeat(100_000)), "nested deeper");
    refused(read(" ".repeat(17 << 20)), "larger than the limit");
}

#[test]
fn a_damaged_file_never_shows_its_secret() {
    each_seed(1_000, |rng| {
        let mut bytes = b"{ a: { key: 'hunter2', n: [1, -2.5e3, 0x1f, null] } }".to_vec();
        let at = rng.usize(..bytes.len());
        bytes.splice(
            at..at + rng.usize(..2),
            jumble(rng, &["'", "\\", "{", "]", "\n", "/*", "é", "\0"], 2).bytes(),
        );
        match read(bytes) {
            Ok(value) => assert!(value.unwrap().is_object()),
            Err(error) => assert!(!error.to_string().contains("hunter2"), "{error}"),
        }
    });
}

#[test]
fn values_read_the_same_from_the_file_and_from_variables() {
    let file = json!({ "on": true, "n": 6e4, "who": [" a ", "b"], "mode": "Hosted", "at": "~/x", "url": "${BASE}/v1/" });
    let base = [("HOME", "/home/u"), ("BASE", "HTTPS://Example.com")];
    let typed = [("on", " Yes"), ("n", "60000"), ("who", "a, b,"), ("mode", "HOSTED"), ("at", "~/x")];
    let env = [&base[..], &typed, &[("url", "https://example.com/v1")]].concat();
    for source in [source(file, &base), source(json!({ "n": 1, "who": ["c"] }), &env)] {
        let mut root = source.root();
        for key in ["on", "n", "who", "mode", "at", "url"] {
            root.env(key, key);
        }
        assert_eq!(root.flag("on"), Ok(Some(true)));
        assert_eq!(root.number("n", 0..=60_000u32), Ok(Some(60_000)));
        assert_eq!(root.list("who"), Ok(Some(vec!["a".into(), "b".into()])));
        assert_eq!(root.choice("mode", &[("self", 1), ("hosted", 2)]), Ok(Some(2)));
        assert_eq!(root.path("at"), Ok(Some("/home/u/x".into())));
        assert_eq!(
            root.parsed("url", Url::parse).unwrap().unwrap().for_socket().join("/ws"),
            "wss://example.com/v1/ws"
        );
        assert_eq!(root.finish(), Ok(()));
    }
}

#[test]
fn a_variable_overrides_or_fills_in_and_takes_the_blame() {
    let env = [("A", "env"), ("B", "env"), ("C", "hunter2"), ("D", " ")];
    let source = source(json!({ "x": { "a": "file", "b": "file", "n": 11, "f": "hunter2" } }), &env);
    let mut block = source.root().block("x").unwrap();
    block.env("a", "A").env_default("b", "B").env_default("c", "C").env("d", "D");
    assert_eq!(
        ["a", "b", "d"].map(|key| block.text(key).unwrap()),
        [Some("env".into()), Some("file".into()), None]
    );
    refused(block.flag("c"), "C (for x.c): must be true or false");
    refused(block.number("n", 1..=10), "/srv/post/config.json: x.n: must be a whole number from 1 to 10");
    refused(block.parsed("f", Url::parse), "x.f: must be a full URL");
    refused(Err::<(), _>(block.missing("d")), "x.d: is missing; add it, or set D");
    assert_eq!(source.variables_used(), ["A", "C"]);
}

#[test]
fn a_misspelt_key_is_named_with_the_right_one() {
    let keys = ["apiUrl", "apiKey", "homeChannel", "allowedUsers"];
    each_seed(500, |rng| {
        let right = keys[rng.usize(2..4)];
        let (mut wrong, at) = (right.to_owned(), rng.usize(..right.len()));
        match rng.u8(..4) {
            0 => drop(wrong.remove(at)),
            1 => wrong.insert(at, '_'),
            2 => wrong.replace_range(at..=at, "x"),
            _ => wrong.make_ascii_lowercase(),
        }
        let source = source(json!({ "apiUrl": 1, &wrong: 1 }), &[]);
        let (mut root, words) = (source.root(), format!("{wrong}: is not a setting; did you mean {right}?"));
        refused(Err::<(), _>(root.missing(right)), &words);
        refused(Err::<(), _>(root.missing("apiKey")), "apiKey: is missing");
        keys.iter().for_each(|key| _ = root.raw(key));
        refused(root.finish(), &words);
    });
}

fn secret(reference: Value, provider: Value, env: &[(&str, &str)]) -> Result<Credential, ConfigError> {
    let source = source(json!({ "key": reference, "secrets": { "providers": { "p": provider } } }), env);
    source.root().secret("key").map(Option::unwrap)
}

fn value(credential: Result<Credential, ConfigError>) -> String {
    credential.unwrap().value.unwrap().expose().into()
}

fn reference(source: &str, id: &str) -> Value {
    json!({ "source": source, "provider": "p", "id": id })
}

#[test]
fn secrets_come_from_text_and_variables() {
    let env = [("KEY", "from-the-env")];
    assert_eq!(value(secret(json!(" plain-secret\n"), Value::Null, &[])), "plain-secret");
    for form in
        [json!("${KEY}"), json!("$KEY"), json!({ "source": "env", "provider": "default", "id": "KEY" })]
    {
        assert_eq!(value(secret(form.clone(), Value::Null, &env)), "from-the-env");
        refused(secret(form, Value::Null, &[]), "KEY, which is not set");
    }
    refused(
        secret(reference("env", "KEY"), json!({ "source": "env", "allowlist": [] }), &env),
        "not allow KEY",
    );
    refused(secret(reference("file", "/a"), Value::Null, &[]), "needs secrets.providers.p");
    refused(secret(json!("hunter2\nmore"), Value::Null, &[]), "line break");
    assert_eq!(secret(reference("store", "KEY"), json!({ "source": "store" }), &[]).unwrap().value, None);
}

#[test]
fn a_variable_that_shadows_a_reference_is_warned_of() {
    for (form, warnings) in
        [(reference("file", "/a"), 1), (reference("env", "KEY"), 0), (json!("plain-one"), 0)]
    {
        let source = source(json!({ "key": form }), &[("KEY", "from-the-env")]);
        assert_eq!(source.root().env("key", "KEY").secret("key").unwrap().unwrap().source, "env KEY");
        assert_eq!(source.warnings().len(), warnings);
    }
}

#[test]
fn secrets_come_from_private_files() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("secrets");
    let from = |mode, id| {
        secret(reference("file", id), json!({ "source": "file", "path": path, "mode": mode }), &[])
    };
    write_private(&path, "\u{feff}{\"a/b\": {\"key\": \"hunter2\"}}".as_bytes()).unwrap();
    assert_eq!(value(from("json", "/a~1b/key")), "hunter2");
    refused(from("json", "/other"), "no text at /other");
    write_private(&path, b"hunter2\r\n").unwrap();
    assert_eq!(value(from("singleValue", "value")), "hunter2");
    assert_eq!(from("singleValue", "value").unwrap().file, Some(path.clone()));
    refused(from("json", "/a"), "is not JSON");
    fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    refused(from("singleValue", "value"), "chmod 600");
}

#[test]
fn secrets_come_from_a_program_within_limits() {
    let run = |script: &str, more: Value| {
        let mut provider =
            json!({ "source": "exec", "command": "/bin/sh", "args": ["-c", script], "timeoutMs": 60_000 });
        provider.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        secret(reference("exec", "a/b"), provider, &[("PASSED", "passed"), ("KEPT", "kept")])
    };
    let answer = r#"echo '{"protocolVersion":1,"values":{"a/b":"'$PASSED$KEPT$SET$HOME'"}}'"#;
    assert_eq!(value(run(answer, json!({ "passEnv": ["PASSED"], "env": { "SET": "-set" } }))), "passed-set");
    let request = value(run(r#"read -r request; echo "got $request""#, json!({ "jsonOnly": false })));
    assert_eq!(request, r#"got {"protocolVersion":1,"provider":"p","ids":["a/b"]}"#);
    let error = r#"echo '{"protocolVersion":1,"errors":{"a/b":{"code":"NOT_FOUND","message":"hunter2"}}}'"#;
    refused(run(error, json!({})), "NOT_FOUND");
    refused(run("echo hunter2", json!({})), "jsonOnly");
    refused(run("echo hunter2 >&2; exit 3", json!({})), "exit status: 3");
    refused(run("while :; do echo hunter2; done", json!({ "maxOutputBytes": 100 })), "limit of 100 bytes");
    refused(run("sleep 600", json!({ "timeoutMs": 50 })), "did not finish within 50 ms");
    refused(run("true", json!({ "trustedDirs": ["/nowhere"] })), "outside trustedDirs");
}

#[test]
fn the_home_and_its_files_are_private() {
    let dir = tempdir().unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let home = Home::find(Some(dir.path().join("a/b"))).unwrap();
    home.create().unwrap();
    let real = dir.path().join("real.json");
    fs::write(&real, "old").unwrap();
    std::os::unix::fs::symlink(&real, home.config()).unwrap();
    write_private(&home.config(), b"new").unwrap();
    assert_eq!((mode(home.dir()), mode(&real), fs::read(&real).unwrap()), (0o700, 0o600, b"new".into()));
    assert!(Home::find(Some(PathBuf::from("relative"))).unwrap().ledger().is_absolute());
}
