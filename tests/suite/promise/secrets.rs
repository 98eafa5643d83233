//! Every credential, quoted by every party that could, and found in nothing that clawpost writes.

use fakes::ama2::{Mode, RUNTIME_ID};
use fakes::http::{Fault, On, Response, SocketAction};
use fakes::proxy::Proxy;
use fakes::world::REQUESTER;

use super::*;

/// Marks the agent's error, which is no secret from the operator and is no business of a peer's.
const ERROR_TEXT: &str = "stack-trace-marker";

#[test]
fn no_credential_is_in_any_log_ledger_status_metric_or_message() {
    let ((world, owners_secret), proxy) = (world_with_approvals(), Proxy::start());
    let (key, credential) = (world.host.account(US), world.backend.credential(Mode::SelfHosted));
    let (hooks_token, password) = ("inbound-hooks-marker-0123", "proxy-password-marker");
    let world = (world.with("channels.fmsg.apiKey", &*key).with("channels.ama2.credential", &*credential))
        .with("http.hooksToken", hooks_token)
        .with("proxy", proxy.url().replace("://", &format!("://user:{password}@")))
        .with("channels.ama2.frameDebug", true)
        .with("log.level", "trace");
    let (daemon, mut agent) = (world.start(), world.agent());
    let token = world.host.requests(On::upgrade())[0].bearer().unwrap().to_owned();
    let secrets = [&key, &token, &credential, fakes::hooks::TOKEN, REQUESTER, hooks_token, password];
    let quoted = format!("<{}>", secrets.join(" "));
    let mut seen = Vec::new();
    let mut look = |commands: &[&[&str]]| {
        seen.extend(commands.iter().map(|command| world.rig.run(command)).map(|ran| ran.out + &ran.err));
        seen.push(world.rig.ledger());
    };
    let reports: [&[&str]; 4] =
        [&["status"], &["status", "--json"], &["queue", "--all"], &["queue", "--all", "--json"]];

    // The agent quotes them in a reply, a file's name, a topic, a tool's arguments and an error.
    world.mail("hello");
    world.deliver("hello");
    for _ in 0..2 {
        let turn = agent.turn();
        let file = agent.upload(&key.replace('/', ""), b"content").unwrap_or_default();
        let lost = json!({"name": quoted, "error": quoted});
        agent.ask(&turn, "reply", json!({"index": 0, "text": quoted, "files": [file, lost]})).unwrap();
        let (tool, args) = match turn["channel"] == "fmsg" {
            true => {
                ("fmsg_send", json!({"to": OWNER, "text": quoted, "topic": quoted, "fmsg_new_thread": true}))
            }
            false => ("ama_thread_send", json!({"thread_id": turn["peer"], "message_text": quoted})),
        };
        agent.call(&turn, tool, args).unwrap();
        let error = format!("{ERROR_TEXT} {quoted}");
        agent.ask(&turn, "end", json!({"outcome": "error", "error": error})).unwrap();
    }
    // So do programs, and the owner.
    let mut answers =
        vec![world.post("/api/notices", &json!({"title": quoted, "body": quoted, "run": hooks_token}))];
    let options = json!([{"id": "a", "label": hooks_token, "detail": quoted}]);
    answers.push(world.post("/api/approvals", &json!({"title": "t", "body": quoted, "options": options})));
    answers.push(world.post("/api/notices", &json!({REQUESTER: 1})));
    let hook = json!({"message": quoted, "name": hooks_token}).to_string();
    let head = format!("x-openclaw-token: {hooks_token}\r\ncontent-length: {}", hook.len());
    answers.push(world.http(format!("POST /hooks/agent HTTP/1.1\r\n{head}\r\n\r\n{hook}").as_bytes()));
    let deny = ["deny", &request_id(&world, "t"), "--reason", &quoted];
    answers.push(format!("{:?}", world.rig.run_with_input(&deny, owners_secret.as_bytes()).exits(0)));
    world.wait_until_empty();

    // So does each server: in a refusal, a passing failure, an odd frame and a close.
    for (round, status) in [400, 503].into_iter().enumerate() {
        let body = json!({"error": {"code": "E", "message": quoted}});
        let fault = || Fault::Answer(Response::of_json(status, &body));
        world.host.fault(On::post("/fmsg").once(), fault());
        world.backend.fault(On::post("/sdk/v1/threads/*/messages").once(), fault());
        world.gateway.fault(On::any().once(), fault());
        let text = format!("{round} {quoted}");
        look(&[
            &["send", "--channel", "fmsg", &text],
            &["send", "--channel", "ama2", &text],
            &["notify", &text],
        ]);
        world.wait_until_empty();
        look(&reports);
    }
    let frames =
        [json!({"type": "error", "code": "E", "message": quoted}), json!({"type": "odd", "about": quoted})];
    frames.iter().for_each(|frame| world.backend.on_sockets(SocketAction::Text(frame.to_string())));
    let refusal = || Fault::Answer(Response::plain(503, &quoted));
    let refusals = [world.host.fault(On::any(), refusal()), world.backend.fault(On::any(), refusal())];
    world.gateway.fault(On::any(), refusal());
    world.host.on_sockets(SocketAction::Close(1011, format!("{REQUESTER} {key}")));
    world.backend.on_sockets(SocketAction::Close(1011, format!("{REQUESTER} {credential}")));
    refusals.iter().for_each(|refusal| refusal.wait_for_hits(1));
    look(&reports);
    look(&[&["check"], &["check", "--json"], &["reload"]]);
    for entry in world.rig.run(&["queue", "--all", "--json"]).json().as_array().unwrap() {
        look(&[&["trace", &entry["entry"].to_string(), "--text"]]);
    }
    answers.extend(
        ["ready", "metrics"].map(|path| world.http(format!("GET /{path} HTTP/1.1\r\n\r\n").as_bytes())),
    );
    answers.push(json!(agent.pending("state")).to_string());
    assert_eq!(daemon.terminate(), 0);

    let requests = [
        world.host.requests(On::any()),
        world.backend.requests(On::any()),
        world.gateway.requests(On::any()),
    ];
    let mut sent: Vec<_> =
        requests.concat().iter().map(|request| format!("{} {}", request.target, request.text())).collect();
    sent.extend(world.backend.frames().iter().map(Value::to_string));
    let status_file = fs::read_to_string(world.rig.home().join("channel-status.json")).unwrap();
    let (sent, kept) =
        (sent.join("\n"), [seen, answers, vec![world.rig.log(), status_file]].concat().join("\n"));
    assert!(sent.contains("[redacted]") && kept.contains(ERROR_TEXT) && !sent.contains(ERROR_TEXT));
    for secret in secrets.into_iter().chain([&*owners_secret]) {
        // Its end, which a cut or a change to its prefix would leave.
        let marker = &secret[secret.len() - 12..];
        let leaks: Vec<_> = sent.lines().chain(kept.lines()).filter(|line| line.contains(marker)).collect();
        assert!(leaks.is_empty(), "{secret} is in:\n{:.3000}", leaks.join("\n"));
    }
}

/// These have no shape that redaction knows, so only their values can give them away.
#[test]
fn nor_is_a_hosted_a_refreshed_or_a_handed_over_credential() {
    let secrets = ["agent-token-marker", "refreshed-marker", "handed-over-marker", "overridden-marker"];
    let world = world().with("log.level", "trace").with("channels.ama2.frameDebug", true);
    let hosted = world.backend.credential(Mode::Hosted);
    let world = (world.with("channels.ama2.mode", "hosted").with("channels.ama2.runtimeId", RUNTIME_ID))
        .with("channels.ama2.credential", &*hosted)
        .with("channels.ama2.agentToken", secrets[0])
        .with("channels.fmsg.apiKey", secrets[3]);
    world.rig.set_variable("FMSG_API_KEY", &world.host.account(US));
    let daemon = world.start();
    let mut agent = world.rig.agent(json!({"secrets": {"fmsg": secrets[2]}}));
    let refreshed = json!({"type": "auth.refreshed", "payload": {"credential": secrets[1]}});
    world.backend.on_sockets(SocketAction::Text(refreshed.to_string()));

    let quoted = format!("{hosted} {}", secrets.join(" "));
    let (delivery, turn) = (world.deliver("hello"), agent.turn());
    agent.reply(&turn, 0, &quoted);
    agent.ask(&turn, "end", json!({"outcome": "error", "error": quoted})).unwrap();
    assert_eq!(world.backend.wait_for_completion(&delivery).reply_texts(), [["[redacted]"; 5].join(" ")]);
    let its_own = [&hosted, secrets[0], secrets[1]].join(" ");
    let refusal = Response::of_json(400, &json!({"error": {"code": "E", "message": its_own}}));
    world.backend.fault(On::any(), Fault::Answer(refusal));
    world.rig.run(&["send", "--channel", "ama2", "hello"]).exits(0);
    assert!(world.rig.wait_for_ending("failed").contains("[redacted]"));

    let reports = [&["status", "--json"][..], &["check"], &["queue", "--all"]];
    let reports = reports.map(|command| format!("{:?}", world.rig.run(command))).concat();
    let metrics = world.http(b"GET /metrics HTTP/1.1\r\n\r\n");
    assert_eq!(daemon.terminate(), 0);
    let kept = [reports, metrics, world.rig.ledger(), world.rig.log()].concat();
    let leaks: Vec<_> =
        kept.lines().filter(|line| line.contains("-marker") || line.contains(&hosted[8..])).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}
