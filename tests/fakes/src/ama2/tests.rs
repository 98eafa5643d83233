//! The fake AMA2 backend keeps its own contract.

use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::ClientRequestBuilder;

use super::*;
use crate::http::{Peer, Request, Response, SocketAction, SocketId};

const START: Duration = Duration::from_secs(1_800_000_000);

/// A backend with a client on its socket.
struct Session {
    core: Core,
    mode: Mode,
    credential: String,
    socket: SocketId,
    requests: usize,
}

impl Session {
    fn new(mode: Mode, config: Config) -> Self {
        let mut core = Core::new(config);
        core.advance(START);
        let mut session = Self { credential: core.credential(mode), core, mode, socket: 0, requests: 0 };
        assert_eq!(session.connect(), 101);
        assert_eq!(session.heard()[0]["type"], "connection.ready");
        session
    }

    fn call(&mut self, request: Request) -> Response {
        self.core.respond(&request.with_bearer(&self.credential).with_header("X-AMA2-Runtime-ID", RUNTIME_ID))
    }

    fn connect(&mut self) -> u16 {
        self.core.disconnected(self.socket);
        let response = self.call(Request::upgrade(self.mode.socket_path()));
        self.socket = response.socket.unwrap_or_default();
        response.status
    }

    fn heard(&mut self) -> Vec<Value> {
        let frames = self.core.take_pushes().into_iter().map(|push| match push.action {
            SocketAction::Text(text) => serde_json::from_str(&text).unwrap(),
            other => format!("{other:?}").into(),
        });
        frames.collect()
    }

    fn last_heard(&mut self) -> Value {
        self.heard().pop().unwrap_or_default()
    }

    fn deliver(&mut self) -> (String, Value) {
        (self.core.post(Post::new(OWNER_ID, "hello")), self.last_heard())
    }

    /// Sends a frame with the routing members of `delivery`, and returns the answer.
    fn send(&mut self, kind: &str, delivery: &Value, payload: Value) -> Value {
        self.requests += 1;
        let mut frame = delivery.clone();
        (frame["type"], frame["payload"]) = (kind.into(), payload);
        frame["request_id"] = self.requests.to_string().into();
        self.core.receive(self.socket, &frame.to_string());
        self.last_heard()
    }

    fn reply(&mut self, delivery: &Value, index: usize, text: &str) -> Value {
        let key = format!("{}:{index}", delivery["delivery_id"].as_str().unwrap());
        let payload = json!({"message_text": text, "client_message_id": key, "idempotency_key": key});
        self.send("reply.send", delivery, payload)["payload"].clone()
    }

    fn post(&mut self, path: &str, body: Value) -> Value {
        self.call(Request::new("POST", path).with_json(&body)).json()
    }
}

#[test]
fn a_lost_acknowledgement_is_replayed_under_the_next_attempt() {
    for mode in Mode::BOTH {
        let mut client = Session::new(mode, Config::default());
        let (id, first) = client.deliver();
        assert_eq!(first["payload"]["metadata"]["owner_originated"], true);
        client.send("delivery.accepted", &first, json!({}));
        client.core.fault_frames(On::frame("reply.send").once(), FrameFault::HandleThenDrop);
        assert_eq!(client.reply(&first, 0, "hi"), Value::Null);
        client.connect();
        let second = client.last_heard();
        assert_eq!(client.reply(&first, 0, "hi")["code"], "STALE_DELIVERY_ATTEMPT");
        assert_eq!(client.reply(&second, 0, "hi")["replayed"], true);
        client.send("delivery.completed", &second, json!({}));
        let delivery = client.core.delivery(&id);
        assert_eq!(
            (delivery.stage, delivery.attempts, delivery.reply_texts()),
            (Stage::Completed, 2, vec!["hi"])
        );
        assert_eq!(client.core.violations(), [""; 0]);
    }
}

#[test]
fn progress_renews_a_lease_and_attempts_are_capped() {
    let mut client = Session::new(Mode::SelfHosted, Config { max_attempts: 2, ..Config::default() });
    let (id, frame) = client.deliver();
    client.core.advance(START + Duration::from_secs(100));
    let progress = json!({"event_type": "progress", "session_key": "s", "tick": 1});
    client.send("runtime_event", &json!({"thread_id": frame["thread_id"]}), progress);
    client.core.advance(START + Duration::from_secs(219));
    assert_eq!(client.core.delivery(&id).attempts, 1);
    client.core.advance(client.core.deadline().unwrap());
    let second = client.last_heard();
    let failure = json!({"status": "retrying", "error_code": "DELIVERY_NO_REPLY", "retryable": true});
    client.send("delivery.failed", &second, failure);
    assert_eq!((client.core.count(Stage::Exhausted), client.core.deadline()), (1, None));
}

#[test]
fn breaches_of_the_contract_are_recorded() {
    let mut client = Session::new(Mode::SelfHosted, Config::default());
    let (id, first) = client.deliver();
    client.reply(&first, 0, "before accepting");
    client.core.redeliver(&id);
    let mut second = client.last_heard();
    client.send("delivery.accepted", &second, json!({}));
    client.send("delivery.completed", &first, json!({}));
    client.reply(&second, 0, "other text");
    client.reply(&second, 1, &"😀".repeat(2501));
    client.send("delivery.failed", &second, json!({}));
    second["delivery_attempt"]["lease_owner"] = "made up".into();
    client.send("delivery.completed", &second, json!({}));
    client.core.receive(client.socket, "not JSON");
    let causes = [
        "before delivery.accepted",
        "after attempt 2",
        "other text",
        "5000",
        "error_code",
        "not as it",
        "untyped",
    ];
    let violations = client.core.violations();
    assert_eq!(violations.len(), causes.len(), "{violations:#?}");
    violations
        .iter()
        .zip(causes)
        .for_each(|(violation, cause)| assert!(violation.contains(cause), "{violation}"));
}

#[test]
fn a_rest_send_needs_a_fresh_token_unless_its_key_is_known() {
    let rate_limit = Some(RateLimit { count: 1, window: Duration::from_secs(60) });
    let mut client = Session::new(Mode::SelfHosted, Config { rate_limit, ..Config::default() });
    let thread = client.core.dm(OWNER_ID);
    let read = |client: &mut Session| {
        client.post(&format!("/sdk/v1/threads/{thread}/read"), json!({}))["read_token"].clone()
    };
    let send = |client: &mut Session, key, text: &str, token: &Value| {
        let request = Request::new("POST", &format!("/sdk/v1/threads/{thread}/messages"));
        client.call(
            request
                .with_header("Idempotency-Key", key)
                .with_json(&json!({"message_text": text, "read_token": token})),
        )
    };
    let stale = read(&mut client);
    client.core.say(&thread, OWNER_ID, "meanwhile");
    assert_eq!(send(&mut client, "k", "hi", &stale).json()["code"], "STALE_READ_TOKEN");
    let fresh = read(&mut client);
    assert_eq!(send(&mut client, "k", "hi", &fresh), send(&mut client, "k", "hi", &stale));
    assert_eq!(send(&mut client, "k", "other", &fresh).json()["code"], "IDEMPOTENCY_KEY_CONFLICT");
    assert_eq!(send(&mut client, "k2", "hi", &fresh).json()["code"], "STALE_READ_TOKEN");
    let fresh = read(&mut client);
    assert_eq!(send(&mut client, "k2", "hi", &fresh).header("retry-after"), Some("60"));
    assert_eq!(client.core.sent_in(&thread).len(), 1);
}

#[test]
fn each_reading_route_answers_about_its_subject() {
    let mut client = Session::new(Mode::SelfHosted, Config::default());
    let alice = client.core.user("Alice B");
    let (quiet, thread) = (client.core.dm(OWNER_ID), client.core.dm(&alice));
    ["one", "two"].into_iter().for_each(|text| client.core.say(&thread, &alice, text));
    client.core.set_thread_memory(&thread, "plans");
    client.core.set_relationship_memory(&alice, "friends");
    for (path, pointer, expected) in [
        ("agents/me".into(), "/agent_id", AGENT_ID),
        ("owner/me".into(), "/owner_actor_id", OWNER_ID),
        ("threads?limit=1&cursor=from-1".into(), "/threads/0/thread_id", &quiet),
        ("threads/pending".into(), "/threads/0/last_message_preview", "two"),
        ("people/search?q=e%20b&kind=user".into(), "/results/0/actor_id", &alice),
        (format!("threads/{thread}/messages?limit=1"), "/messages/0/message_text", "two"),
        (format!("threads/{thread}/participants"), "/participants/1/display_name", "Alice B"),
        (format!("threads/{thread}/memory"), "/summary", "plans"),
        (format!("relationships/{alice}/{AGENT_ID}/memory"), "/days/0/summary", "friends"),
    ] {
        let answer = client.call(Request::new("GET", &format!("/sdk/v1/{path}"))).json();
        assert_eq!(answer.pointer(pointer), Some(&expected.into()), "{path}: {answer}");
    }
}

#[test]
fn a_hosted_write_is_tied_to_its_delivery() {
    let mut client = Session::new(Mode::Hosted, Config::default());
    let (alice, bob) = (client.core.user("Alice"), client.core.user("Bob"));
    let (id, mut call) = client.deliver();
    let tool = |name| format!("/runtime/v1/hosted-agents/tools/ama_{name}");
    (call["tool_call_id"], call["arguments"]) =
        ("c1".into(), json!({"participant_actor_ids": [OWNER_ID, alice]}));
    let group = client.post(&tool("thread_create"), call.clone());
    assert_eq!(client.post(&tool("thread_create"), call.clone()), group);
    call["arguments"] =
        json!({"thread_id": group["thread_id"], "participant_actor_ids": [alice, bob, RUNTIME_ID]});
    let results = client.post(&tool("thread_invite"), call.clone())["results"].clone();
    assert_eq!([0, 1, 2].map(|index| &results[index]["status"]), ["already_present", "added", "rejected"]);
    client.core.redeliver(&id);
    assert_eq!(client.post(&tool("thread_invite"), call.clone())["code"], "STALE_DELIVERY_ATTEMPT");
    assert_eq!(client.post(&tool("owner_me"), call)["code"], "FORBIDDEN");
    assert_eq!(client.call(Request::new("GET", "/sdk/v1/agents/me")).status, 401);
}

#[test]
fn a_refresh_retires_the_old_credential_and_a_revocation_closes_the_socket() {
    let config =
        Config { credential_life: Some(Duration::from_secs(60)), grace: Duration::ZERO, ..Config::default() };
    let mut client = Session::new(Mode::Hosted, config);
    let refreshed = client.send("auth.refresh", &json!({}), json!({}));
    assert_eq!(refreshed["payload"]["expires_at"], "2027-01-15T08:01:00Z");
    assert_eq!(client.connect(), 401);
    client.credential = refreshed["payload"]["credential"].as_str().unwrap().into();
    assert_eq!(client.connect(), 101);
    client.core.revoke(&client.credential);
    assert_eq!(client.last_heard(), r#"Close(4010, "channel_credential_revoked")"#);
    assert_eq!(client.connect(), 401);
}

#[test]
fn both_ways_to_a_token_open_the_socket() {
    let mut client = Session::new(Mode::SelfHosted, Config::default());
    let signup =
        client.post("/public/v1/agents/signup/start", json!({"agent_name": "Juno", "harness": "openclaw"}));
    assert_eq!(client.post("/public/v1/agents/signup/poll", signup.clone())["status"], "pending");
    client.credential = client.core.approve(signup["user_code"].as_str().unwrap());
    assert_eq!(
        client.post("/public/v1/agents/signup/poll", signup.clone())["runtime_token"],
        client.credential
    );
    client.post("/public/v1/agents/signup/ack", signup.clone());
    assert_eq!(
        client.post("/public/v1/agents/signup/poll", signup),
        json!({"status": "delivered", "poll_interval": 1})
    );
    assert_eq!(client.connect(), 101);

    let login = client.post("/public/v1/auth/device/start", json!({"client": "openclaw"}));
    client.core.approve(login["user_code"].as_str().unwrap());
    client.credential =
        client.post("/public/v1/auth/device/poll", login)["setup_token"].as_str().unwrap().into();
    assert_eq!(client.connect(), 401);
    let agent = client.call(Request::new("GET", "/sdk/v1/owner/agents")).json()["agents"][0].clone();
    client.credential =
        client.post("/sdk/v1/owner/external-agents/tokens", agent)["raw_token"].as_str().unwrap().into();
    assert_eq!(client.connect(), 101);
}

#[test]
fn the_server_redelivers_by_its_own_timer() {
    let backend =
        Backend::start(Config { lease: Duration::from_millis(5), greets: false, ..Config::default() });
    let id = backend.post(Post::new(OWNER_ID, "hello").without("/payload/context"));
    let url = format!("ws://localhost{}", Mode::SelfHosted.socket_path()).parse().unwrap();
    let bearer = format!("Bearer {}", backend.credential(Mode::SelfHosted));
    let request = ClientRequestBuilder::new(url).with_header("Authorization", bearer);
    let (mut ws, _) =
        tungstenite::client(request, TcpStream::connect(("127.0.0.1", backend.port())).unwrap()).unwrap();
    backend.wait_for_delivery(&id, "to run out", |delivery| delivery.stage == Stage::Exhausted);
    for attempt in 1..=5 {
        let frame: Value = serde_json::from_str(ws.read().unwrap().to_text().unwrap()).unwrap();
        assert_eq!(frame["delivery_attempt"]["attempt_count"], attempt);
        assert_eq!(frame["payload"].get("context"), None);
    }
}
