//! From a message leaving the server to its answer being stored there, with an agent that answers at once.
//!
//! The floor is a bare client on the same fake server. It makes the round trips that the protocol needs, and
//! the fsyncs that exactly-once needs: the message, the answer, and on fmsg the draft's id.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use fakes::ama2::{self, Backend, Mode, Post, Stage};
use fakes::fmsg::{Core, Generation, Host, Mail};
use fakes::http::Ca;
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use crate::fmsg::{PEER, US, settings, start};
use crate::hose::{ACCEPTED, COMPLETED, Hose, REPLIED, Sink, Until, deliver, delivery, frame, pour};
use crate::report::{self, Target, median_of, percentile, timed};

const SAMPLES: usize = 2000;
/// What follows an answer, such as the read mark, is done before the next message.
const PAUSE: Duration = Duration::from_millis(2);

pub fn against_the_floor() {
    let text = "A question of ordinary length. ".repeat(10);
    let ask_fmsg = |host: &Host| timed(|| _ = host.wait_for_reply(host.post(Mail::new(PEER, US, &text))));
    let (plain, bare, ca) = (Host::start(Generation::New), Host::start(Generation::New), Ca::loopback());
    let secure = Host::serve_tls(Core::new(Generation::New), &ca);
    let (rig, secure_rig) = (crate::rig(settings(&plain)), crate::rig(settings(&secure)));
    secure_rig.trust(&ca);
    let _running =
        [&rig, &secure_rig].map(|rig| (start(rig), rig.echo(&["--owner", &format!("fmsg:{PEER}")])));
    bare_fmsg_client(&bare);
    let [ours, floor, over_tls] = sample([&plain, &bare, &secure], ask_fmsg);
    compare("fmsg", &ours, &floor);
    report::times(
        "A message and its answer on fmsg over TLS, median",
        percentile(&over_tls, 50),
        ("plain", percentile(&ours, 50)),
        Target::None,
    );
    for size in [1, 10] {
        let [over_tls, in_plain] = [&secure, &plain].map(|host| {
            median_of(7, || {
                let mail = Mail::new(PEER, US, "file").attach("a.bin", vec![7; size << 20]);
                timed(|| _ = host.wait_for_reply(host.post(mail)))
            })
        });
        let what = format!("A file of {size} MiB to the agent and back, over TLS");
        report::times(&what, over_tls, ("plain", in_plain), Target::None);
    }

    let config = ama2::Config {
        rate_limit: None,
        keeps_frames: false,
        context_messages: 0,
        ..ama2::Config::default()
    };
    let [backend, bare] = [config.clone(), config].map(Backend::start);
    let rig = crate::rig(
        json!({"ama2": {"baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted)}}),
    );
    let _running = (rig.start(), rig.echo(&[]));
    bare_ama2_client(&bare);
    let [ours, floor] =
        sample([&backend, &bare].map(|backend| (backend, backend.user("Sender"))), |(backend, user)| {
            let mut id = String::new();
            let time = timed(|| {
                id = backend.post(Post::new(&user, &text));
                backend.wait_for_delivery(&id, "to be answered", |delivery| !delivery.replies.is_empty());
            });
            backend.wait_for_delivery(&id, "to be completed", |delivery| delivery.stage == Stage::Completed);
            time
        });
    compare("AMA2", &ours, &floor);
}

pub fn beside_stuck_conversations() {
    const STUCK: usize = 15;
    const BACKLOG: usize = 80_000;
    let hoses = [Hose::new(), Hose::new()];
    let [(_alone, alone), (_crowded, mut crowded)] = hoses.each_ref().map(Hose::start);
    deliver(Until(&mut crowded, ACCEPTED), 0..BACKLOG, STUCK, 256);
    for mut agent in hoses.each_ref().map(|hose| hose.rig.agent(json!({}))) {
        thread::spawn(move || {
            while let Some(turn) = agent.find(|frame| frame["type"] == "turn") {
                if turn["peer"].as_str().unwrap().ends_with(&format!("{STUCK:012x}")) {
                    agent.answer(&turn, "ok");
                }
            }
        });
    }
    let (mut sockets, mut times) = ([alone, crowded], [Vec::new(), Vec::new()]);
    for number in BACKLOG..BACKLOG + SAMPLES {
        for (socket, times) in sockets.iter_mut().zip(&mut times) {
            times.push(pour(&mut Until(socket, REPLIED), &[frame(&delivery(number, STUCK))], 1, 1));
            while Until(socket, COMPLETED).acknowledged() == 0 {}
            thread::sleep(PAUSE);
        }
    }
    for (name, percent) in [("median", 50), ("p99", 99)] {
        let what = format!("An answer beside {STUCK} stuck conversations and {BACKLOG} waiting, {name}");
        report::times(
            &what,
            percentile(&times[1], percent),
            ("alone", percentile(&times[0], percent)),
            Target::AtMost(2.0),
        );
    }
}

/// Takes turns between the subjects, so that they meet the same machine.
fn sample<S: Clone, const N: usize>(subjects: [S; N], ask: impl Fn(S) -> Duration) -> [Vec<Duration>; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..SAMPLES {
        for (subject, times) in subjects.iter().zip(&mut times) {
            times.push(ask(subject.clone()));
            thread::sleep(PAUSE);
        }
    }
    times
}

fn compare(network: &str, ours: &[Duration], floor: &[Duration]) {
    for (name, percent, bound) in [("median", 50, 2.0), ("p99", 99, 5.0)] {
        let what = format!("A message and its answer on {network}, {name}");
        report::times(
            &what,
            percentile(ours, percent),
            ("the floor", percentile(floor, percent)),
            Target::AtMost(bound),
        );
    }
}

/// The least that any relay must do: a log that it syncs, and a round trip to an agent.
struct Bare {
    log: File,
    agent: BufReader<UnixStream>,
}

impl Bare {
    fn new() -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        thread::spawn(move || std::io::copy(&mut &theirs, &mut &theirs));
        Self { log: tempfile::tempfile().unwrap(), agent: BufReader::new(ours) }
    }

    fn store(&mut self, text: &str) {
        self.log.write_all(text.as_bytes()).and_then(|()| self.log.sync_data()).unwrap();
    }

    fn answer(&mut self, text: &Value) -> String {
        let mut answer = String::new();
        self.agent.get_mut().write_all(format!("{text}\n").as_bytes()).unwrap();
        self.agent.read_line(&mut answer).unwrap();
        self.store(&answer);
        answer
    }
}

fn connect(port: u16, path: &str, bearer: &str) -> WebSocket<TcpStream> {
    let mut request = format!("ws://127.0.0.1:{port}{path}").into_client_request().unwrap();
    request.headers_mut().insert("authorization", bearer.parse().unwrap());
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_nodelay(true).unwrap();
    tungstenite::client(request, stream).unwrap().0
}

fn next_frame(socket: &mut WebSocket<TcpStream>, kind: &str) -> Option<Value> {
    loop {
        let frame: Value = serde_json::from_slice(&socket.read().ok()?.into_data()).unwrap_or_default();
        if frame["type"] == kind {
            return Some(frame);
        }
    }
}

fn bare_fmsg_client(host: &Host) {
    let (url, http) = (host.url(), ureq::Agent::from(ureq::config::Config::builder().proxy(None).build()));
    let ask = move |method: &str, path: &str, bearer: &str, body: String| -> Option<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{url}/fmsg{path}"))
            .header("authorization", bearer);
        let request = request.header("content-type", "application/json").body(body).unwrap();
        serde_json::from_slice(&http.run(request).ok()?.body_mut().read_to_vec().ok()?).ok()
    };
    let token = ask("POST", "/token", &format!("Bearer {}", host.account(US)), String::new()).unwrap();
    let bearer = format!("Bearer {}", token["access_token"].as_str().unwrap());
    let (mut socket, mut bare) = (connect(host.port(), "/fmsg/ws", &bearer), Bare::new());
    thread::spawn(move || -> Option<()> {
        loop {
            let message = next_frame(&mut socket, "new_msg")?["data"].take();
            bare.store(&message.to_string());
            let (id, text) = (&message["id"], bare.answer(&message["short_text"]));
            ask("GET", &format!("/{id}"), &bearer, String::new())?;
            let draft = json!({"version": 1, "from": US, "to": [PEER], "type": "text/plain", "data": text, "pid": id});
            let draft = ask("POST", "", &bearer, draft.to_string())?["id"].to_string();
            bare.store(&draft);
            ask("POST", &format!("/{draft}/send"), &bearer, String::new())?;
            ask("POST", &format!("/{id}/read"), &bearer, String::new())?;
        }
    });
}

fn bare_ama2_client(backend: &Backend) {
    let bearer = format!("Bearer {}", backend.credential(Mode::SelfHosted));
    let (mut socket, mut bare) =
        (connect(backend.port(), Mode::SelfHosted.socket_path(), &bearer), Bare::new());
    thread::spawn(move || -> Option<()> {
        loop {
            let delivery = next_frame(&mut socket, "delivery")?;
            let about = |kind: &str, payload: Value| {
                let mut frame = delivery.clone();
                (frame["type"], frame["request_id"], frame["payload"]) =
                    (json!(kind), delivery["delivery_id"].clone(), payload);
                Message::text(frame.to_string())
            };
            bare.store(&delivery.to_string());
            socket.send(about(ACCEPTED, json!({}))).ok()?;
            let text = bare.answer(&delivery["payload"]["message"]["message_text"]);
            let key = format!("{}:0", delivery["delivery_id"].as_str()?);
            socket
                .send(about(
                    REPLIED,
                    json!({"message_text": text, "client_message_id": key, "idempotency_key": key}),
                ))
                .ok()?;
            next_frame(&mut socket, "reply.ack")?;
            socket.send(about(COMPLETED, json!({}))).ok()?;
        }
    });
}
