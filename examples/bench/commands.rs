//! Every command and HTTP route, beside a daemon with a short queue and with one ten times as long.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use fakes::ama2::{Backend, Mode};
use fakes::fmsg::{Generation, Host};
use fakes::hooks::{Gateway, TOKEN};
use fakes::rig::{Ran, Rig};
use fakes::world::{OWNER, REQUESTER, US, exchange};
use serde_json::{Value, json};

use crate::hose::{ACCEPTED, Hose, Until, deliver};
use crate::report::{self, Target, median_of, timed};

const RUNS: usize = 11;
/// For what must first start the daemon or damage the ledger.
const SLOW_RUNS: usize = 3;

pub fn commands_and_routes() {
    let [short, long] = [8_000, 80_000].map(with_waiting);
    for ((what, short), (_, long)) in short.into_iter().zip(long) {
        report::times(&format!("{what}, 80,000 waiting"), long, ("8,000", short), Target::None);
    }
}

fn with_waiting(waiting: usize) -> Vec<(String, Duration)> {
    let (hose, gateway, backend) = (Hose::new(), Gateway::start(), Backend::start(Default::default()));
    let (rig, (secret, hash)) = (&hose.rig, clawpost::api::generate_owner_secret());
    let chat = json!({"channel": "telegram", "to": "1"});
    rig.set("channels.hooks", json!({"baseUrl": gateway.url(), "hooksToken": TOKEN, "deliver": chat}));
    rig.set("http", json!({"listen": "127.0.0.1:0", "requesterToken": REQUESTER, "metrics": true}));
    rig.set("approvals.secretHash", hash);
    let (_daemon, mut socket) = hose.start();
    deliver(Until(&mut socket, ACCEPTED), 0..waiting, 500, 256);
    // The hose answers no HTTP, ping or close frame, so the strict fake takes its place.
    drop(socket);
    let credential = backend.credential(Mode::SelfHosted);
    rig.set(
        "channels.ama2",
        json!({"baseUrl": backend.url(), "credential": credential, "progressIntervalMs": 0}),
    );
    rig.run(&["reload"]).exits(0);
    rig.until_status("the fake to connect", |status| status["channels"]["ama2"]["connected"] == true);

    let mut bench = Bench { rig, address: rig.http_address(), secret, times: Vec::new() };
    bench.routes();
    bench.page();
    bench.approvals();
    bench.daily_commands();
    bench.set_up(&gateway, &backend);
    bench.echo();
    bench.stop_and_repair();
    bench.times
}

struct Bench<'a> {
    rig: &'a Rig,
    address: String,
    secret: String,
    times: Vec<(String, Duration)>,
}

impl Bench<'_> {
    fn routes(&mut self) {
        let routes = [
            ("GET /", "", "", 303),
            ("GET /ready", "", "", 200),
            ("GET /metrics", "", "", 200),
            ("POST /api/notices", REQUESTER, r#"{"body":"hello"}"#, 200),
            ("POST /hooks/agent", TOKEN, r#"{"message":"hello"}"#, 200),
            ("POST /api/approvals", REQUESTER, r#"{"title":"Deploy?"}"#, 201),
        ];
        for (route, token, body, status) in routes {
            self.time(&format!("`{route}`"), RUNS, |it| {
                timed(|| drop(it.http(route, &bearer(token), body, status)))
            });
        }
        self.time("`POST /api/approvals/ID/decision`", RUNS, |it| {
            let (id, decision) = it.question();
            it.answer("approve", &id);
            timed(|| drop(it.http(&format!("POST {decision}"), &bearer(REQUESTER), "", 200)))
        });
    }

    fn page(&mut self) {
        let (session, (id, _)) = (self.sign_in(), self.question());
        for (what, cookie, query) in [
            ("The page, signed out", "x: y", ""),
            ("The page, ten requests", &session.cookie, ""),
            ("The page, one request", &session.cookie, &*format!("?approval={id}")),
        ] {
            self.time(what, RUNS, |it| {
                timed(|| drop(it.http(&format!("GET /approvals{query}"), cookie, "", 200)))
            });
        }
        for verb in ["approve", "deny"] {
            self.time(&format!("The page's form to {verb}"), RUNS, |it| {
                let query = format!("?approval={}", it.question().0);
                timed(|| it.submit(&session, &query, verb))
            });
        }
        self.time("The page's form to sign in", RUNS, |it| timed(|| drop(it.cookie())));
        self.time("The page's form to sign out", RUNS, |it| {
            let session = it.sign_in();
            timed(|| it.submit(&session, "", "sign-out"))
        });
    }

    fn approvals(&mut self) {
        for verb in ["approve", "deny"] {
            self.time(&format!("`{verb} ID`"), RUNS, |it| {
                let (id, _) = it.question();
                timed(|| it.answer(verb, &id))
            });
        }
        self.time("`ask`, to its exit, approved at once with `approve`", RUNS, |it| {
            timed(|| {
                let mut ask = it.spawn(&["ask", "--title", "Deploy?"]);
                let mut remarks = BufReader::new(ask.stderr.take().unwrap());
                it.answer("approve", first_line(&mut remarks).split(' ').nth(1).unwrap());
                assert!(ask.wait().unwrap().success());
            })
        });
    }

    fn daily_commands(&mut self) {
        let waiting = self.rig.run(&["queue", "--json", "--state", "waiting", "--limit", "100"]).json();
        let mut entries = waiting.as_array().unwrap().iter().map(|row| row["entry"].to_string());
        let entry = entries.next_back().unwrap();
        let commands = [
            "--version",
            "run",
            "status",
            "check",
            "reload",
            "notify TEXT",
            "send --channel hooks TEXT",
            "queue",
            "queue --json",
            "queue retry ID",
            "trace ID",
            "ledger verify",
            "ledger compact",
        ];
        for command in commands {
            // Only `status` finds fault, since no agent is linked.
            let (line, code) = (command.replace("ID", &entry), (command == "status").into());
            self.time(&format!("`{command}`"), RUNS, |it| timed(|| drop(it.run(&line, "").exits(code))));
        }
        self.time("`queue drop ID`", RUNS, |it| {
            let line = format!("queue drop {}", entries.next().unwrap());
            timed(|| drop(it.run(&line, "").exits(0)))
        });
    }

    /// Each run changes the config, has the server check the credential, and reloads the daemon.
    /// OpenClaw's own commands, which take seconds, are left out.
    fn set_up(&mut self, gateway: &Gateway, backend: &Backend) {
        let host = Host::start(Generation::New);
        let channels = [
            ("fmsg", format!("--url {} --home-channel {OWNER}", host.url()), host.account(US)),
            ("hooks", format!("--url {} --channel telegram --to 1", gateway.url()), TOKEN.into()),
            ("ama2", format!("--url {}", backend.url()), backend.credential(Mode::SelfHosted)),
        ];
        let time = |it: &Self, line: &str, input: &str| {
            timed(|| drop(it.run(&format!("{line} --no-openclaw"), input).exits(0)))
        };
        for (channel, flags, key) in channels {
            let (add, remove) = (format!("setup {channel} {flags} --key-stdin"), format!("remove {channel}"));
            self.time(&format!("`setup {channel}`"), RUNS, |it| {
                time(it, &remove, "");
                time(it, &add, &key)
            });
            self.time(&format!("`{remove}`"), RUNS, |it| {
                let taken = time(it, &remove, "");
                time(it, &add, &key);
                taken
            });
        }
        // Its host ends here.
        time(self, "remove fmsg", "");
        self.time("`setup approvals`", RUNS, |it| time(it, "setup approvals --new-secret", ""));
        self.time("`setup plugin`", RUNS, |it| time(it, "setup plugin", ""));
    }

    /// Its turns never finish, so the queue stays as long as it is.
    fn echo(&mut self) {
        self.time("`echo`, from its start to being linked and given a turn", RUNS, |it| {
            let mut echo = None;
            let taken = timed(|| {
                let echo = echo.insert(it.spawn(&["echo", "--delay", "3600000"]));
                assert!(first_line(echo.stdout.as_mut().unwrap()).starts_with(r#"{"type":"turn""#));
            });
            echo.map(|mut echo| echo.kill().and_then(|()| echo.wait())).unwrap().unwrap();
            it.rig.until_status("the agent to go", |status| status["agent"]["linked"] == false);
            taken
        });
    }

    fn stop_and_repair(&mut self) {
        self.run("stop", "").exits(0);
        self.time("`stop`", SLOW_RUNS, |it| {
            let _daemon = it.rig.start();
            it.rig.until_status("the fake to connect", |status| {
                status["channels"]["ama2"]["connected"] == true
            });
            timed(|| drop(it.run("stop", "").exits(0).says("stopped")))
        });
        self.time("`ledger repair`, of one damaged line", SLOW_RUNS, |it| {
            let ledger = File::options().write(true).open(it.rig.ledger_path()).unwrap();
            ledger.write_all_at(b"\0", ledger.metadata().unwrap().len() / 2).unwrap();
            let mut said = String::new();
            let taken = timed(|| said = it.run("ledger repair", "").exits(0).out);
            fs::remove_file(
                said.lines().find_map(|line| line.strip_prefix("the original is saved as ")).unwrap(),
            )
            .unwrap();
            taken
        });
    }

    /// `run` gives the time of the part of it that counts.
    fn time(&mut self, what: &str, runs: usize, mut run: impl FnMut(&Self) -> Duration) {
        let median = median_of(runs, || run(self));
        self.times.push((what.into(), median));
    }

    fn run(&self, line: &str, input: &str) -> Ran {
        self.rig.run_with_input(&line.split(' ').collect::<Vec<_>>(), input.as_bytes())
    }

    fn spawn(&self, args: &[&str]) -> Child {
        self.rig.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Gives the whole response.
    fn http(&self, route: &str, header: &str, body: &str, status: u16) -> String {
        let head = format!("{route} HTTP/1.1\r\nhost: bench\r\n{header}\r\ncontent-length: {}", body.len());
        let response = exchange(&self.address, format!("{head}\r\n\r\n{body}").as_bytes());
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{route}: {response}");
        response
    }

    /// Gives a new request's id, and the path to its decision.
    fn question(&self) -> (String, String) {
        let response = self.http("POST /api/approvals", &bearer(REQUESTER), r#"{"title":"Go?"}"#, 201);
        let asked: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        ["id", "decision"].map(|member| asked[member].as_str().unwrap().to_owned()).into()
    }

    fn answer(&self, verb: &str, id: &str) {
        self.run(&format!("{verb} {id}"), &self.secret).exits(0);
    }

    /// Signs in, and gives the header that says so.
    fn cookie(&self) -> String {
        let response =
            self.http("POST /approvals", "x: y", &format!("do=sign-in&secret={}", self.secret), 303);
        format!("cookie: {}", between(&response, "set-cookie: ", ';'))
    }

    fn sign_in(&self) -> Session {
        let cookie = self.cookie();
        let page = self.http("GET /approvals", &cookie, "", 200);
        Session { token: between(&page, r#"name="token" value=""#, '"').into(), cookie }
    }

    fn submit(&self, Session { cookie, token }: &Session, query: &str, verb: &str) {
        self.http(&format!("POST /approvals{query}"), cookie, &format!("do={verb}&token={token}"), 303);
    }
}

struct Session {
    cookie: String,
    token: String,
}

fn bearer(token: &str) -> String {
    format!("authorization: Bearer {token}")
}

fn between<'a>(text: &'a str, before: &str, after: char) -> &'a str {
    text.split_once(before).and_then(|(_, rest)| rest.split_once(after)).unwrap().0
}

fn first_line(output: impl Read) -> String {
    BufReader::new(output).lines().next().unwrap().unwrap()
}
