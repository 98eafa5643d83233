//! The fake fmsg host behaves as each generation of the server does.

use std::time::Duration;

use serde_json::{Value, json};

use super::Generation::{New, Old};
use super::*;
use crate::http::{Peer, Request, Response, SocketAction};

const AGENT: &str = "@Agent@example.com";
const ALICE: &str = "@alice@example.com";
const BOB: &str = "@bob@example.com";
const REMOTE: &str = "@zoe@remote.example.com";
const START: Duration = Duration::from_secs(1_800_000_000);

/// A host, with the agent signed in and listening.
struct Session {
    core: Core,
    key: String,
    token: String,
}

impl Session {
    fn new(config: impl Into<Config>) -> Self {
        let mut core = Core::new(config);
        let key = core.account(AGENT);
        let answer = core.handle(&Request::new("POST", "/fmsg/token").with_bearer(&key), START).json();
        let mut session = Self { core, key, token: answer["access_token"].as_str().unwrap().into() };
        assert_eq!(session.call(Request::upgrade("/fmsg/ws")).status, 101);
        session
    }

    fn call(&mut self, request: Request) -> Response {
        self.core.respond(&request.with_bearer(&self.token))
    }

    fn get(&mut self, target: &str) -> Response {
        self.call(Request::new("GET", target))
    }

    fn post(&mut self, target: &str, body: Value) -> Response {
        self.call(Request::new("POST", target).with_json(&body))
    }

    fn draft(&mut self, to: &[&str], pid: Value) -> Response {
        self.post("/fmsg", json!({"version": 1, "from": AGENT, "to": to, "type": "text/plain", "pid": pid}))
    }

    fn upload(&mut self, id: Id, name: &str, text: &str) -> u16 {
        let disposition = format!("Content-Disposition: form-data; name=\"file\"; filename=\"{name}\"");
        let body = format!("--b\r\n{disposition}\r\n\r\n{text}\r\n--b--\r\n");
        let request = Request::new("POST", &format!("/fmsg/{id}/attach"));
        self.call(request.with_body("multipart/form-data; boundary=b", body)).status
    }

    fn listed(&mut self, target: &str) -> Vec<Id> {
        self.get(target).json().as_array().unwrap().iter().map(|item| item["id"].as_u64().unwrap()).collect()
    }

    /// The type and id of each frame since the last call.
    fn frames(&mut self) -> Vec<String> {
        let describe = |action| {
            let SocketAction::Text(text) = action else { panic!("not text: {action:?}") };
            let frame: Value = serde_json::from_str(&text).unwrap();
            format!("{} {}", frame["type"].as_str().unwrap(), frame["data"]["id"])
        };
        self.core.take_pushes().into_iter().map(|push| describe(push.action)).collect()
    }
}

fn hello() -> Mail {
    Mail::new(ALICE, AGENT, "hello")
}

#[test]
fn a_fetched_message_has_no_id_null_arrays_and_a_cut_text() {
    let mut old = Session::new(Config { first_id: i64::MAX as Id, ..Config::new(Old) });
    let id = old.core.post(Mail::new(ALICE, AGENT, &format!("{}é", "a".repeat(767))).topic("Long"));
    let expected = json!({
        "version": 1, "has_pid": false, "has_add_to": false, "important": false, "no_reply": false,
        "deflate": false, "pid": null, "from": ALICE, "to": [AGENT], "add_to": null, "attachments": null,
        "to_delivery": [{"addr": AGENT, "time_delivered": "2027-01-15T08:00:00Z", "response_code": 200}],
        "time": 1.8e9, "topic": "Long", "type": "text/plain; charset=utf-8", "size": 769,
        "short_text": "a".repeat(767), "read": false, "time_read": null,
    });
    assert_eq!(old.get("/fmsg/9223372036854775807").json(), expected);
    assert_eq!(old.get("/fmsg/9223372036854775808").status, 400);
    assert_eq!(old.listed("/fmsg"), [id]);
}

#[test]
fn only_the_old_inbox_shows_drafts_and_buries_late_mail() {
    for (generation, before, after, frames) in [
        (Old, vec![3, 1], [3, 2, 1], &["new_msg 3", "new_msg 1"][..]),
        (New, vec![3], [2, 1, 3], &["new_msg 3", "new_msg 1", "recipients_added 2"]),
    ] {
        let mut host = Session::new(generation);
        let draft = host.core.draft(hello());
        let elsewhere = host.core.post(Mail::new(ALICE, BOB, "hello"));
        host.core.post(hello());
        assert_eq!(host.listed("/fmsg"), before);
        host.core.advance(START + Duration::from_secs(1));
        host.core.send_draft(draft);
        host.core.add_to(elsewhere, BOB, &[AGENT]);
        assert_eq!(host.listed("/fmsg"), after);
        assert_eq!(host.listed("/fmsg?limit=2&offset=2"), after[2..]);
        assert_eq!(host.frames(), frames);
    }
}

#[test]
fn only_the_old_host_minds_case() {
    for (generation, listed, data, read) in [(Old, 0, 403, 404), (New, 1, 200, 200)] {
        let mut host = Session::new(generation);
        host.core.post(Mail::new(ALICE, &AGENT.to_lowercase(), "hello"));
        assert_eq!(host.frames(), ["new_msg 1"]);
        assert_eq!(host.listed("/fmsg").len(), listed);
        assert_eq!(host.get("/fmsg/1/data").status, data);
        assert_eq!(host.post("/fmsg/1/read", json!({})).status, read);
    }
}

#[test]
fn a_draft_is_sent_once_and_other_hosts_judge_it_afterwards() {
    for (name, size, code) in [("a b.txt", 10_240, 200), ("a.txt", 10_241, 4), ("a..txt", 1, 1)] {
        let mut host = Session::new(New);
        assert_eq!(host.draft(&[ALICE, REMOTE], Value::Null).status, 201);
        assert_eq!([host.upload(1, name, "replaced"), host.upload(1, name, &"x".repeat(size))], [201, 201]);
        assert_eq!([(); 2].map(|()| host.post("/fmsg/1/send", json!({})).status), [200, 409]);
        assert_eq!(host.get(&format!("/fmsg/1/attach/{}", name.replace(' ', "%20"))).body.len(), size);
        let sent = host.core.sent_by(AGENT);
        assert_eq!(sent[0].to.iter().map(|copy| copy.code).collect::<Vec<_>>(), [Some(200), Some(code)]);
    }
}

#[test]
fn an_added_recipient_must_name_the_batch_on_a_new_host() {
    let mut host = Session::new(New);
    let id = host.core.post(Mail::new(ALICE, BOB, "hello"));
    host.core.add_to(id, BOB, &[AGENT]);
    host.core.add_to(id, BOB, &[REMOTE]);
    let batch = host.get("/fmsg/1").json()["add_to"][0]["sha256"].clone();
    assert_eq!(host.draft(&[ALICE], json!(id)).status, 403);
    assert_eq!(host.draft(&[ALICE], json!("1")).status, 400);
    assert_eq!(host.draft(&[ALICE, REMOTE], batch.clone()).status, 409);
    assert_eq!(host.draft(&[ALICE, BOB], batch).status, 201);
}

#[test]
fn a_reaction_is_a_terminal_message_and_only_new_hosts_have_it() {
    assert_eq!(Session::new(Old).post("/fmsg/1/react", json!({})).body, b"404 page not found");
    let mut host = Session::new(New);
    let id = host.core.post(hello());
    let statuses =
        ["", "ok", "👍👍", "👍🏽", "👍🏽", ""].map(|e| host.post("/fmsg/1/react", json!({"emoji": e})).status);
    assert_eq!(statuses, [200, 400, 400, 201, 200, 201]);
    host.frames();
    let carrier = host.core.react(id, ALICE, "🎉");
    assert_eq!(host.frames(), ["reaction 1"]);
    assert_eq!(host.listed("/fmsg"), [carrier, id]);
    assert_eq!(host.get("/fmsg/1").json()["reactions"], json!([{"emoji": "🎉", "from": [ALICE]}]));
    assert_eq!(host.draft(&[ALICE], json!(carrier)).status, 409);
    assert_eq!(host.core.replies_to(id), []);
}

#[test]
fn trash_hides_and_a_purge_takes_the_replies_too() {
    let mut host = Session::new(New);
    let root = host.core.post(hello());
    let (reply, other) = (host.core.post(hello().pid(root)), host.core.post(hello()));
    assert_eq!(host.call(Request::new("DELETE", "/fmsg/3")).json(), json!({"id": 3, "trash": "message"}));
    assert_eq!(host.listed("/fmsg"), [reply, root]);
    host.core.purge(root, AGENT);
    assert_eq!(host.listed("/fmsg?trash=include"), [other]);
    assert_eq!(host.get("/fmsg/2").status, 404);
}

#[test]
fn a_thread_hides_what_the_caller_may_not_read_and_has_a_depth_limit() {
    let mut host = Session::new(New);
    let root = host.core.post(Mail::new(ALICE, BOB, "private"));
    (0..100).fold(root, |parent, _| host.core.post(hello().pid(parent).silently()));
    host.core.edit(2, "edited");
    assert_eq!(host.frames(), ["edit 2"]);
    let thread = host.get("/fmsg/2/thread/messages").json();
    assert_eq!(
        (&thread["complete"], &thread["messages"][0]),
        (&json!(false), &json!({"id": 1, "visible": false}))
    );
    assert_eq!(thread["messages"][1]["body"]["text"], "edited");
    assert_eq!(host.get("/fmsg/100/thread/messages").status, 200);
    assert_eq!(host.get("/fmsg/101/thread/messages").json()["code"], "thread_too_deep");
}

#[test]
fn a_token_ends_with_its_key_or_its_life_but_the_socket_stays() {
    let mut host = Session::new(Old);
    host.core.set_standing(&host.key, Standing::Revoked);
    assert_eq!(host.get("/fmsg").json()["error"], "api key revoked");
    host.core.set_standing(&host.key, Standing::Good);
    for (age, status) in [(43_210, 200), (43_211, 401)] {
        host.core.advance(START + Duration::from_secs(age));
        assert_eq!(host.get("/fmsg").status, status);
    }
    host.core.post(hello());
    assert_eq!(host.frames(), ["new_msg 1"]);
}
