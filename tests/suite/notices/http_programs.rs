//! What programs and monitors do over HTTP.

use std::io::Write;

use fakes::hooks::{Config, Core, Gateway, TOKEN};
use fakes::http::{Request, Response};
use fakes::wait::until;
use serde_json::{Value, json};

use super::{Desk, REQUESTER, assert_has, bytes_of, connect, http, response_on, route, text};
use crate::fmsg::{Post, US};

fn hook(key: &str, body: Value) -> Request {
    Request::new("POST", "/hooks/agent")
        .with_bearer(TOKEN)
        .with_header("Idempotency-Key", key)
        .with_json(&body)
}

fn decision_path(asked: &Response) -> String {
    asked.json()["decision"].as_str().unwrap().to_owned()
}

#[test]
fn the_server_is_off_unless_configured() {
    let desk = Desk::new().with("http", json!(null));
    let _daemon = desk.rig.start();
    desk.rig.status();
    assert!(!desk.rig.log().contains("serving"));
    let taken = format!("127.0.0.1:{}", desk.gateway.port());
    for (key, value) in [
        ("http.listen", &*taken),
        ("http.listen", "example.com"),
        ("http.requesterToken", "short"),
        ("approvals.secretHash", "the-secret-itself"),
        ("approvals.approvers", "*"),
    ] {
        Desk::new().with(key, json!(value)).rig.run(&["run"]).exits(78).says(key);
    }
}

#[test]
fn a_short_hooks_token_cannot_be_found_by_guessing_and_a_long_one_goes_on_working() {
    let desk =
        Desk::new().with("channels.hooks.hooksToken", json!("short")).with("http.hooksToken", json!(TOKEN));
    let _daemon = desk.rig.start();
    let status = |token: &str| {
        let request = Request::new("POST", "/hooks/agent").with_bearer(token);
        desk.http(request.with_json(&json!({"message": "hello"}))).status
    };
    assert_eq!(status("short"), 200);
    assert!((0..20).all(|guess| status(&format!("guess-{guess}")) == 401));
    assert_eq!(["guess", "short", TOKEN].map(status), [429, 429, 200]);
}

#[test]
fn a_program_asks_waits_and_collects_once() {
    let desk = Desk::new().with("http.publicUrl", json!("https://post.example/base/"));
    let daemon = desk.rig.start();
    let create = || desk.as_requester("/api/approvals", json!({"title": "Deploy?", "key": "k"}));
    let (first, again) = (create(), create());
    let id = first.json()["id"].as_str().unwrap().to_owned();
    assert_eq!((first.status, again.status, &again.json()["id"]), (201, 200, &json!(id)));
    let link = format!("https://post.example/base/approvals?approval={id}");
    assert_eq!(first.json()["link"], link);
    assert!(desk.gateway.wait_for_runs(1)[0].message().ends_with(&format!("\nApprove or deny: {link}")));
    let pending = desk.as_requester(&decision_path(&first), json!({"approved": true}));
    assert_eq!((pending.status, &pending.json()["status"]), (202, &json!("pending")));

    let wait = |asked: &Response| {
        let (mut stream, target) = (connect(&desk.rig.http_address()), decision_path(asked) + "&wait=60");
        stream.write_all(&bytes_of(Request::new("POST", &target).with_bearer(REQUESTER))).unwrap();
        stream
    };
    desk.rig.until_ended("hooks", "delivered", 1);
    drop(wait(&again));
    let waiting = wait(&first);
    desk.answer(&["approve", &id, "--reason", "fine"]).exits(0);
    let decision = response_on(waiting).json();
    let approver = "the owner, on the command line";
    let expected = json!({"id": id, "status": "approved", "approved": true, "selected": [], "approver": approver, "reason": "fine"});
    assert_eq!(decision, expected);

    daemon.kill();
    let _daemon = desk.rig.start();
    assert_eq!(desk.as_requester(&decision_path(&first), json!({})).json(), expected);
    assert_eq!(desk.as_requester(&decision_path(&again), json!({})).status, 410);
    assert_eq!(desk.as_requester("/api/approvals/qnothing/decision?ticket=t", json!({})).status, 404);
    assert_eq!(create().status, 201);
}

#[test]
fn a_question_past_a_limit_is_refused_by_name() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let x = |count| "x".repeat(count);
    let options = |count: usize, detail| -> Value {
        (0..count).map(|id| json!({"id": id.to_string(), "label": "l", "detail": x(detail)})).collect()
    };
    let option = |id: &str, label: &str| json!([{"id": id, "label": label}]);
    for (member, within, past, why) in [
        ("title", json!("t"), json!(" "), "title"),
        ("body", json!(x(65_535)), json!(x(65_536)), "65536"),
        ("timeoutMs", json!(i32::MAX), json!(1u64 << 31), "timeout"),
        ("timeoutMs", json!(1), json!(0), "timeout"),
        ("run", json!(x(255)), json!(x(256)), "run"),
        ("key", json!(x(4096)), json!(x(4097)), "key"),
        ("multiple", json!(false), json!(true), "options"),
        ("options", options(20, 0), options(21, 0), "20 options"),
        ("options", options(1, 20_000), options(1, 20_001), "detail"),
        ("options", options(10, 10_000), options(10, 10_001), "100000"),
        ("options", option(&x(128), "l"), option(&x(129), "l"), "its id"),
        ("options", option("@a/b", "l"), option("-a", "l"), "its id"),
        ("options", option("a", &x(200)), option("a", &x(201)), "its label"),
        ("options", option("a", "l"), option("a", "l\nRequest: q"), "its label"),
        ("options", json!([]), json!([{"id": "a", "label": "l"}, {"id": "a", "label": "m"}]), "twice"),
    ] {
        let with = |value| Value::from_iter([("title", json!("t")), (member, value)]);
        desk.question(with(within));
        let refused = desk.as_requester("/api/approvals", with(past));
        assert_eq!(refused.status, 400, "{member}");
        assert_has(text(&refused), why);
    }
    assert_has(text(&desk.as_requester("/api/approvals", json!({"titel": "t"}))), "titel");
}

#[test]
fn each_token_opens_only_its_own_door() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let body = json!({"body": "hi"});
    let status =
        |path, token| desk.http(Request::new("POST", path).with_bearer(token).with_json(&body)).status;
    for (path, token) in [
        ("/api/notices", TOKEN),
        ("/api/approvals", ""),
        ("/hooks/agent", REQUESTER),
        ("/api/notices", &desk.secret),
    ] {
        assert_eq!(status(path, token), 401, "{path}");
    }
    assert_eq!(status("/api/notices", REQUESTER), 200);
    assert_has(desk.gateway.wait_for_runs(1)[0].message(), "> hi");
    desk.rig.configure(|config| config["http"]["requesterToken"] = json!("another-requester-token"));
    desk.rig.run(&["reload"]).exits(0);
    assert_eq!(
        [status("/api/notices", REQUESTER), status("/api/notices", "another-requester-token")],
        [401, 200]
    );
}

#[test]
fn a_hooks_client_changes_only_its_base_url() {
    let desk = Desk::new();
    let daemon = desk.rig.start();
    let body = |message: &str| json!({"message": message, "name": "chamvi", "agentId": "ops", "deliver": true, "channel": "slack", "to": "C1"});
    let message = format!("as it is\n\nRun: r1 {}", "é".repeat(9000));
    let first = desk.http(hook("r1:a1", body(&message))).json();
    desk.rig.until_ended("hooks", "delivered", 1);
    let run = &desk.gateway.runs()[0];
    let mut expected = body(&message);
    expected["name"] = json!("clawpost");
    assert_eq!((&run.body, run.key.as_deref(), &first["ok"]), (&expected, Some("r1:a1"), &json!(true)));

    daemon.kill();
    desk.gateway.forget();
    let _daemon = desk.rig.start();
    let mut repeat = body(&message);
    repeat["waitForCompletion"] = json!(true);
    assert_eq!(desk.http(hook(" r1:a1 ", repeat)).json()["runId"], first["runId"]);
    assert_ne!(desk.http(hook("r1:a1", body("other"))).json()["runId"], first["runId"]);
    desk.rig.until_ended("hooks", "delivered", 2);
    desk.http(
        Request::new("POST", "/hooks/agent")
            .with_header("X-OpenClaw-Token", TOKEN)
            .with_json(&json!({"message": "bare"})),
    );
    let runs = desk.gateway.wait_for_runs(3);
    assert_eq!((runs[1].message(), &runs[2].body["to"]), ("other", &json!("12345")));

    for (body, why) in [
        (json!({"message": " "}), "message required"),
        (json!({"message": "m", "channel": "slack"}), "set together"),
        (json!({"message": "m", "channel": "last", "to": "1"}), "last"),
        (json!({"message": "m", "sessionKey": "agent:main:main"}), "sessionKey"),
        (json!({"message": "m", "to": 5}), "text"),
    ] {
        let refused = desk.http(hook("k", body));
        assert_eq!((refused.status, &refused.json()["ok"]), (400, &json!(false)));
        assert_has(text(&refused), why);
    }
}

#[test]
fn the_path_chooses_between_routes_with_one_token() {
    let other = Gateway::serve(Core::new(Config { path: "/other".into(), ..Config::default() }));
    let desk = Desk::new()
        .with_hooks("routes.ops", route(&other))
        .with_hooks("routes.ops.hooksPath", json!("/other"));
    let _daemon = desk.rig.start();
    desk.http(Request::new("POST", "/other/agent").with_bearer(TOKEN).with_json(&json!({"message": "hi"})));
    assert_eq!(other.wait_for_runs(1)[0].message(), "hi");
}

#[test]
fn with_no_gateway_a_hook_takes_the_direct_route() {
    let post = Post::newer().with_top("http", json!({"listen": "0", "hooksToken": TOKEN}));
    let _daemon = post.start();
    for _ in 0..2 {
        assert_eq!(http(&post.rig, hook("k", json!({"message": "as it is"}))).status, 200);
    }
    post.wait_until_empty();
    assert_eq!(post.sent_texts(), ["as it is"]);
}

#[test]
fn ready_follows_the_socket_and_the_disk() {
    let post = Post::newer().with_top("http", json!({"listen": "localhost:0"}));
    let daemon = post.start();
    let ready = || {
        let response = http(&post.rig, Request::new("GET", "/ready"));
        (response.status, response.json()["channel_ws_connected"] == true)
    };
    assert_eq!(ready(), (200, true));
    post.host.go_down();
    until("not ready", || ready() == (503, false));
    post.host.come_up();
    until("ready again", || ready() == (200, true));
    assert_eq!(http(&post.rig, Request::new("GET", "/metrics")).status, 404);

    daemon.kill();
    post.rig.configure(|config| config["ledger"]["minFreeBytes"] = json!(1u64 << 60));
    let _daemon = post.rig.start();
    until("only the disk to be wrong", || ready() == (503, true));
}

#[test]
fn metrics_count_what_happened() {
    let post = Post::newer().with_top("http", json!({"listen": "0", "metrics": true}));
    let _daemon = post.start();
    post.rig.run(&["notify", "private words"]).exits(0);
    post.write(crate::fmsg::ALICE, "waits for an agent");
    post.rig.until_ended("fmsg", "sent", 1);
    post.wait_for_waiting(1);
    let metrics = text(&http(&post.rig, Request::new("GET", "/metrics")));
    for line in [
        r#"ama2_channel_send_latency_ms_bucket{channel="fmsg",le="+Inf"} 1"#,
        r#"ama2_channel_send_latency_ms_count{channel="fmsg"} 1"#,
        r#"ama2_channel_in_flight_depth{channel="fmsg"} 0"#,
        r#"ama2_channel_reconnects_total{channel="fmsg"} 0"#,
        r#"clawpost_queue_depth{channel="fmsg",stage="waiting"} 1"#,
        r#"clawpost_entries_total{channel="fmsg",outcome="sent"} 1"#,
        "# TYPE clawpost_fsync_seconds summary",
        "# TYPE clawpost_oldest_entry_seconds gauge",
    ] {
        assert_has(&metrics, &format!("{line}\n"));
    }
    assert!(!metrics.contains(US) && !metrics.contains("private"));
}

#[test]
fn a_token_with_accents_travels_as_latin_1() {
    let token = json!("jeton-privé-0123456789");
    let receiver = Desk::new().with("http.hooksToken", token.clone());
    let _receiving = receiver.rig.start();
    let base = format!("http://{}", receiver.rig.http_address());
    let sender = Desk::new().with_hooks("baseUrl", json!(base)).with_hooks("hooksToken", token);
    let _sending = sender.rig.start();
    sender.notify(&["passed along"]);
    assert_has(receiver.gateway.wait_for_runs(1)[0].message(), "passed along");
}
