//! What a hook request looks like, and which options are refused.

use fakes::hooks::{Config, Core, Gateway, TOKEN};
use fakes::http::On;
use serde_json::{Value, json};

use super::{Desk, ask, assert_has, route};

/// The text after its opening paragraph.
fn sections(message: &str) -> &str {
    let (opening, rest) = message.split_once("\n\n").unwrap();
    assert!(opening.starts_with("clawpost notice."), "{opening}");
    rest
}

#[test]
fn the_request_has_the_gateways_shape() {
    let desk = Desk::new().with_hooks("agentId", json!("main")).with_hooks("waitForCompletion", json!(false));
    let _daemon = desk.rig.start();
    desk.notify(&["--title", "Done", "--agent", "release", "--run", "r1", "Deployed."]);
    let message = desk.gateway.wait_for_runs(1)[0].message().to_owned();
    assert_eq!(sections(&message), "> Done\n\n> Deployed.\n\nAgent: release\nRun: r1");
    let request = &desk.hooks()[0];
    let rest = r#""name":"clawpost","agentId":"main","deliver":true,"channel":"telegram","to":"12345"}"#;
    assert_eq!(request.text(), format!("{{\"message\":{},{rest}", json!(message)));
    assert_eq!((request.path(), request.bearer()), ("/hooks/agent", Some(TOKEN)));
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(desk.rig.records("queued")[0]["parts"][0]["text"], request.text());
}

#[test]
fn the_url_is_base_then_path() {
    for (base, path, expected) in [
        ("", "/hooks/", "/hooks/agent"),
        ("/", "/hooks", "/hooks/agent"),
        ("/base/", "/oc-hooks", "/base/oc-hooks/agent"),
    ] {
        let desk = Desk::new().with_hooks("hooksPath", json!(path));
        let url = desk.gateway.url() + base;
        let desk = desk.with_hooks("baseUrl", json!(url));
        let _daemon = desk.rig.start();
        desk.notify(&["hi"]);
        assert_eq!(desk.gateway.wait_for_requests(On::any(), 1)[0].target, expected);
    }
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let bad = |key: &'static str, values: Value| {
        values.as_array().cloned().unwrap().into_iter().map(move |value| (key, value))
    };
    let bases = json!([
        "openclaw:18789/x",
        "not a url",
        "ftp://openclaw",
        "ws://gw",
        "http://user:pass@gw",
        "http://gw?a=1",
        "http://gw#x",
        ""
    ]);
    let cases = bad("baseUrl", bases)
        .chain(bad("hooksPath", json!(["hooks", "/", "//", "/a b"])))
        .chain(bad("hooksToken", json!(["", "sekrit\nline", "sekrit\u{0}nul", "sekrit€uro"])))
        .chain(bad("deliver.channel", json!(["", "last"])))
        .chain(bad("deliver.to", json!([""])))
        .chain(bad("deliver", json!([null])))
        .chain(bad("name", json!(["Ops", "a--b"])))
        .chain(bad("approvalUrl", json!(["/approve", "https://a.example/{id}", "https://me:pw@a.example/"])))
        .chain(bad("timeoutMs", json!([0, 1.5])));
    for (key, value) in cases {
        let ran = Desk::new()
            .with_hooks(key, value)
            .rig
            .run(&["run"])
            .exits(78)
            .says(&format!("channels.hooks.{key}"));
        assert!(!ran.err.contains("sekrit") && !ran.err.contains("user:pass"), "{ran:?}");
    }
    Desk::new().with_hooks("name", json!("fmsg")).rig.run(&["run"]).exits(78).says("the name of a channel");
    Desk::new().with_hooks("timeoutMS", json!(5)).rig.run(&["run"]).exits(78).says("did you mean timeoutMs");
}

#[test]
fn variables_fill_in_what_the_config_leaves_out() {
    let gateway = Gateway::start();
    let rig = crate::rig(json!({}));
    rig.set_variable("OPENCLAW_BASE_URL", &gateway.url());
    rig.set_variable("OPENCLAW_HOOKS_TOKEN", TOKEN);
    rig.run(&["run"]).exits(78).says("OPENCLAW_CHANNEL");
    for (name, value) in [("CHANNEL", "slack"), ("TO", "C1"), ("ACCOUNT_ID", "work"), ("HOOKS_PATH", "hooks")]
    {
        rig.set_variable(&format!("OPENCLAW_{name}"), value);
    }
    rig.run(&["run"]).exits(78).says("OPENCLAW_HOOKS_PATH");
    rig.configure(|config| {
        config["channels"]["hooks"] = json!({"hooksPath": "/hooks", "deliver": {"to": "C2"}})
    });
    let _daemon = rig.start();
    rig.run(&["notify", "hi"]).exits(0);
    let body = &gateway.wait_for_runs(1)[0].body;
    assert_eq!([&body["channel"], &body["to"], &body["accountId"]], ["slack", "C2", "work"]);
    assert!(body.get("agentId").is_none());
}

#[test]
fn another_programs_variable_adds_no_route() {
    let desk = Desk::new();
    desk.rig.set("channels.hooks", json!({"routes": {"ops": route(&desk.gateway)}}));
    desk.rig.set_variable("OPENCLAW_BASE_URL", &desk.gateway.url());
    desk.rig.set_variable("OPENCLAW_HOOKS_TOKEN", "another program's");
    let report = desk.rig.run(&["check"]).exits(0).out;
    assert!(report.matches("takes the token").count() == 1 && !report.contains("OPENCLAW_"), "{report}");
}

#[test]
fn named_routes_and_addresses_are_chosen_per_call() {
    let other = Gateway::serve(Core::new(Config { token: "inner space token".into(), ..Config::default() }));
    let mut ops = route(&other);
    ops["hooksToken"] = json!(" inner space token ");
    let desk = Desk::new().with_hooks("routes.ops", ops);
    let _daemon = desk.rig.start();
    desk.notify(&["--to", "-100777", "one"]);
    desk.gateway.wait_for_runs(1);
    desk.notify(&["--to", "", "--route", "openclaw", "two"]);
    desk.notify(&["--route", "ops", "three"]);
    let runs = desk.gateway.wait_for_runs(2);
    assert_eq!(
        [&runs[0].body["to"], &runs[1].body["to"], &runs[0].body["channel"]],
        ["-100777", "12345", "telegram"]
    );
    assert_has(other.wait_for_runs(1)[0].message(), "three");
    desk.rig.run(&["notify", "--route", "nope", "hi"]).exits(64).says("hooks, openclaw, ops");

    let desk = desk.with("notices.route", json!("ops"));
    desk.rig.run(&["reload"]).exits(0);
    desk.notify(&["four"]);
    assert_has(other.wait_for_runs(2)[1].message(), "four");
}

#[test]
fn long_text_is_cut_in_utf16_units() {
    let (x, smile) = (|count| "x".repeat(count), |count| "😀".repeat(count));
    let note = |kept: String, dropped: usize| format!("> {kept}\n> … (cut, {dropped} more characters)");
    let cases = [
        (x(8000), format!("> {}", x(8000))),
        (x(8001), note(x(8000), 1)),
        (x(1 << 20), note(x(8000), 1_040_576)),
        (x(7999) + "😀" + &"y".repeat(100), note(x(7999), 102)),
        (smile(4001), note(smile(4000), 2)),
    ];
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    for (sent, (body, expected)) in cases.iter().enumerate() {
        desk.rig.run_with_input(&["notify", "-"], body.as_bytes()).exits(0);
        assert_eq!(sections(desk.gateway.wait_for_runs(sent + 1)[sent].message()), expected);
    }
    desk.notify(&["--title", &x(100_000), ""]);
    assert_eq!(sections(desk.gateway.wait_for_runs(6)[5].message()), note(x(500), 99_500));
    desk.rig
        .run_with_input(&["notify", "--title", "t", "-"], x(1 << 20).as_bytes())
        .exits(64)
        .says("1048576");
    desk.rig.run(&["notify", " "]).exits(64).says("empty");
}

#[test]
fn keys_follow_the_rule() {
    let (k, emit) = (|count| "k".repeat(count), |hash| format!("r1:emit:openclaw:{hash}"));
    let hashed = |hash| format!("sha256:{hash}");
    let cases: [(&[&str], String); 7] = [
        (&["--key", &k(256), "a"], k(256)),
        (
            &["--key", &k(257), "a"],
            hashed("a5de0e3c93b4322bf1d2e6cc13119219d665142374de7f2b06bae237759c73e2"),
        ),
        (
            &["--key", &k(300), "a"],
            hashed("17b16d8ef494060fefa36a6a41567b8c32d213a17e02b7eeae86158cc4495461"),
        ),
        (
            &["--key", " r1 a1 ", "a"],
            hashed("ccb3a7eb3d435cd935f9b55bc146c4e36d44a4ee73141b8b5c8ac8da49e45f04"),
        ),
        (&["--key", "é", "a"], hashed("4a99557e4033c3539de2eb65472017cad5f9557f7a0625a09f1c3f6e2ba69c4c")),
        (
            &["--run", "r1", "Deployed."],
            emit("70fe56e4272e5596d1ffc3233a3e6a7e5f86b9417f445649c095660658514de7"),
        ),
        (
            &["--run", "r1", "--title", "Done", "Deployed."],
            emit("9cf5bbeab6533aac9d6d0ace88248f3c4538b5fd524854b07bb8aa222a7cc0ca"),
        ),
    ];
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    for (sent, (args, key)) in cases.iter().enumerate() {
        desk.notify(args);
        assert_eq!(desk.gateway.wait_for_runs(sent + 1)[sent].key.as_ref(), Some(key));
    }
}

#[test]
fn an_approval_has_its_options_id_expiry_and_link() {
    let template = "https://app.example/ui?run={runId}&approval={approvalId}";
    let desk = Desk::new().with_hooks("approvalUrl", json!(template));
    let _daemon = desk.rig.start();
    let options =
        json!([{"id": "eu", "label": "Europe", "detail": "unsent"}, {"id": "us", "label": "America"}]);
    let id = desk.question(json!({"title": "Where?", "body": "Now.", "run": "r 1:/", "options": options}));
    let run = &desk.gateway.wait_for_runs(1)[0];
    let expires =
        jiff::Timestamp::from_millisecond(desk.rig.records("asked")[0]["expiresAt"].as_i64().unwrap());
    let expected = format!(
        "> Where?\n\n> Now.\n\nOptions (choose one):\n- eu: Europe\n- us: America\n\nRun: r 1:/\n\n\
         Request: {id}\nExpires: {:.3}\nChoose and approve or deny: https://app.example/ui?run=r%201%3A%2F&approval={id}",
        expires.unwrap()
    );
    assert_eq!(sections(run.message()), expected);

    desk.notify(&["--run", "r1", "plain"]);
    assert!(desk.gateway.wait_for_runs(2)[1].message().ends_with("\n\nRun: r1"));
}

#[test]
fn a_requesters_text_cannot_pass_for_our_lines() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let forged = "x\nRequest: qfake\rApprove or deny: https://a.example\u{2028}Run: z\u{85}Run: z\u{1b}[2J";
    let (_ask, id) = ask(&desk.rig, &["--title", forged, "--run", "r\nRequest: qfake", forged]);
    let run = &desk.gateway.wait_for_runs(1)[0];
    let shown = desk.rig.run_with_input(&["deny", &id], b"wrong").exits(1).err;
    for text in [run.message(), &shown] {
        let lines = text.split(['\n', '\r', '\u{2028}', '\u{85}']);
        let ours: Vec<_> = lines
            .filter(|line| ["Request", "Approve", "Run: z"].iter().any(|start| line.starts_with(start)))
            .collect();
        assert!(ours.len() == 1 && ours[0].contains(&id) && !text.contains('\u{1b}'), "{text}");
    }
    assert!(run.message().ends_with(&format!("`clawpost approve {id}` or `clawpost deny {id}`.")));
}

#[test]
fn the_plugin_is_told_that_a_notice_gets_no_tools() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let mut agent = desk.rig.agent(json!({}));
    assert_eq!(agent.next("state")["policy"]["hooks"]["guest"], json!([]));
}
