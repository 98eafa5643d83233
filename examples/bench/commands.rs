//! Every command and HTTP route, beside a daemon with a short queue and with one ten times as long.

use std::time::Duration;

use fakes::hooks::{Gateway, TOKEN};
use fakes::rig::Rig;
use serde_json::{Value, json};

use crate::hose::{ACCEPTED, Hose, Until, deliver};
use crate::report::{self, Target, median_of, timed};

const REQUESTER: &str = "requester-token-0123456789";
const RUNS: usize = 11;

pub fn commands_and_routes() {
    let [short, long] = [8_000, 80_000].map(|waiting| {
        let (hose, gateway, (secret, hash)) =
            (Hose::new(), Gateway::start(), clawpost::api::generate_owner_secret());
        hose.rig.configure(|config| {
            let deliver = json!({"channel": "telegram", "to": "1"});
            config["channels"]["hooks"] =
                json!({"baseUrl": gateway.url(), "hooksToken": TOKEN, "deliver": deliver});
            config["http"] = json!({"listen": "127.0.0.1:0", "requesterToken": REQUESTER, "metrics": true});
            config["approvals"] = json!({"secretHash": hash});
        });
        let (_daemon, mut socket) = hose.start();
        deliver(Until(&mut socket, ACCEPTED), 0..waiting, 500, 256);
        let mut times = routes(&hose.rig, &secret);
        times.extend(commands(&hose.rig));
        // The hose would leave the close frame unanswered.
        drop(socket);
        times.push(("stop".into(), timed(|| drop(hose.rig.run(&["stop"]).exits(0)))));
        times
    });
    for ((what, short), (_, long)) in short.into_iter().zip(long) {
        report::times(&format!("`{what}`, 80,000 waiting"), long, ("8,000", short), Target::None);
    }
}

fn commands(rig: &Rig) -> Vec<(String, Duration)> {
    let entry = rig.records("received")[4000]["seq"].to_string();
    let commands: [&[&str]; _] = [
        &["--version"],
        &["run"],
        &["status"],
        &["reload"],
        &["notify", "hello"],
        &["send", "--channel", "hooks", "hello"],
        &["queue", "retry", &entry],
        &["queue"],
        &["trace", &entry],
        &["ledger", "verify"],
        &["ledger", "compact"],
    ];
    let time = |args: &[&str]| {
        // Only `status` finds fault, since no agent is linked.
        let time = median_of(RUNS, || timed(|| drop(rig.run(args).exits((args == ["status"]).into()))));
        (args.join(" ").replace(&entry, "ID").replace(" hello", ""), time)
    };
    commands.map(time).to_vec()
}

fn routes(rig: &Rig, secret: &str) -> Vec<(String, Duration)> {
    rig.status();
    let log = rig.log();
    let address = log.split_once("serving http://").unwrap().1.split_whitespace().next().unwrap();
    let client = ureq::Agent::from(ureq::config::Config::builder().proxy(None).build());
    let ask = |method: &str, path: &str, token: &str, body: Value| {
        let request = http::Request::builder().method(method).uri(format!("http://{address}{path}"));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = request
            .header("authorization", format!("Bearer {token}"))
            .header("content-type", "application/json");
        client.run(request.body(body).unwrap()).unwrap().body_mut().read_to_string().unwrap()
    };
    let routes = [
        ("GET", "/ready", "", Value::Null),
        ("GET", "/metrics", "", Value::Null),
        ("GET", "/approvals", "", Value::Null),
        ("POST", "/api/notices", REQUESTER, json!({"body": "hello"})),
        ("POST", "/hooks/agent", TOKEN, json!({"message": "hello"})),
        ("POST", "/api/approvals", REQUESTER, json!({"title": "Deploy?"})),
    ];
    let time = |(method, path, token, body): (_, _, _, Value)| {
        (
            format!("{method} {path}"),
            median_of(RUNS, || timed(|| drop(ask(method, path, token, body.clone())))),
        )
    };
    let mut times = routes.map(time).to_vec();
    let decide = || {
        let request: Value =
            serde_json::from_str(&ask("POST", "/api/approvals", REQUESTER, json!({"title": "Go?"}))).unwrap();
        timed(|| {
            rig.run_with_input(&["approve", request["id"].as_str().unwrap()], secret.as_bytes()).exits(0);
            assert!(
                ask("POST", request["decision"].as_str().unwrap(), REQUESTER, Value::Null)
                    .contains(r#""approved":true"#)
            );
        })
    };
    times.push(("approve`, then `POST …/decision".into(), median_of(RUNS, decide)));
    times
}
