//! Who can use the owner's page. `browser.rs` uses it as the owner does.

use clawpost::api::generate_owner_secret;
use fakes::hooks::TOKEN;
use fakes::http::{Request, Response};
use fakes::wait::until;
use serde_json::json;

use super::{Desk, REQUESTER, assert_has, text};

fn form(target: &str, fields: &str) -> Request {
    Request::new("POST", target).with_body("application/x-www-form-urlencoded", fields)
}

fn sign_in(secret: &str) -> Request {
    form("/approvals", &format!("do=sign-in&secret={secret}"))
}

struct Session<'a> {
    desk: &'a Desk,
    cookie: String,
    token: String,
}

impl<'a> Session<'a> {
    fn open(desk: &'a Desk) -> Self {
        let cookie = desk.http(sign_in(&desk.secret)).header("set-cookie").unwrap().to_owned();
        assert_has(&cookie, "HttpOnly; SameSite=Lax");
        let session = Self { desk, cookie: cookie.split(';').next().unwrap().into(), token: String::new() };
        let token =
            session.get("/approvals").split_once(r#"name="token" value=""#).unwrap().1[..64].to_owned();
        Self { token, ..session }
    }

    fn send(&self, request: Request) -> Response {
        self.desk.http(request.with_header("Cookie", &format!("other=1; {}", self.cookie)))
    }

    fn get(&self, target: &str) -> String {
        text(&self.send(Request::new("GET", target)))
    }
}

#[test]
fn only_a_signed_in_post_with_its_token_decides() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let id = desk.question(json!({"title": "Private title"}));
    let (target, session, other) =
        (format!("/approvals?approval={id}"), Session::open(&desk), Session::open(&desk));
    let approve = |token: &str| form(&target, &format!("do=approve&token={token}"));
    assert!(!text(&desk.http(Request::new("GET", &target))).contains("Private"));
    assert_has(session.get(&format!("{target}&do=approve&token={}", session.token)), "Private title");
    let refused = [
        desk.http(approve(&session.token)),
        desk.http(approve(&session.token).with_bearer(REQUESTER)),
        desk.http(approve(&session.token).with_bearer(TOKEN)),
        desk.http(sign_in(REQUESTER)),
        desk.http(sign_in(&desk.secret).with_header("Sec-Fetch-Site", "cross-site")),
        session.send(approve("")),
        session.send(approve(&other.token)),
        session.send(approve(&session.token).with_header("Sec-Fetch-Site", "same-site")),
    ];
    assert_eq!(refused.map(|response| response.status), [403; 8]);
    assert!(desk.decisions().is_empty());
    assert_eq!(
        [session.send(approve(&session.token)).status, other.send(approve(&other.token)).status],
        [303, 409]
    );
    assert_eq!(desk.decisions(), [json!({"outcome": "approved", "by": "the owner, on the web page"})]);
}

#[test]
fn a_session_ends_on_sign_out_and_with_its_secret() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let (left, stayed) = (Session::open(&desk), Session::open(&desk));
    left.send(form("/approvals", &format!("do=sign-out&token={}", left.token)));
    assert_has(left.get("/approvals"), "<h1>Sign in");
    assert_has(stayed.get("/approvals"), "Nothing is waiting");
    desk.rig.configure(|config| config["approvals"]["secretHash"] = json!(generate_owner_secret().1));
    desk.rig.run(&["reload"]).exits(0);
    assert_has(stayed.get("/approvals"), "<h1>Sign in");
}

#[test]
fn a_guesser_is_slowed_and_the_owner_is_not() {
    let desk = Desk::new().with("http.publicUrl", json!("https://post.example"));
    let _daemon = desk.rig.start();
    let id = desk.question(json!({"title": "Deploy?"}));
    let from = |client: &str, secret: &str| desk.http(sign_in(secret).with_header("X-Forwarded-For", client));
    let mut tries = 0;
    let slowed = until("a try to be turned away", || {
        tries += 1;
        Some(from(&format!("192.0.2.{tries}, 2001:db8::{tries}"), "guess"))
            .filter(|response| response.status == 429)
    });
    assert!(slowed.header("retry-after").is_some());
    assert_has(from("192.0.2.1", &desk.secret).header("set-cookie").unwrap(), "; Secure");
    desk.answer(&["deny", &id]).exits(0);
}

#[test]
fn a_long_list_comes_in_pages() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let ids: Vec<_> = (0..11).map(|_| desk.question(json!({"title": "Deploy?"}))).collect();
    let session = Session::open(&desk);
    let (newest, oldest) = (session.get("/approvals"), session.get("/approvals?skip=10"));
    assert_has(&newest, "approvals?skip=10");
    assert!(newest.contains(&ids[10]) && !newest.contains(&ids[0]));
    assert!(oldest.contains(&ids[0]) && !oldest.contains("skip="));
}
