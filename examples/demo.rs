//! `cargo run --example demo`: the real daemon between loopback stand-ins for fmsg and AMA2 and the echo
//! agent. It is killed in the middle of its turns, and still each message gets one answer.

use std::io::{self, IsTerminal, Write};

use fakes::ama2::{self, Backend, Mode, Post};
use fakes::fmsg::{Generation, Host, Mail};
use fakes::rig::{Rig, debug_binary};
use fakes::wait::until;
use serde_json::{Value, json};

const AGENT: &str = "@agent@example.com";
const YOU: &str = "@you@example.com";
const ON_FMSG: [&str; 2] = ["Is the build green?", "And the backups?"];
const ON_AMA2: &str = "Anything new?";

fn main() {
    let binary = debug_binary();
    let (host, backend) = (Host::start(Generation::New), Backend::start(ama2::Config::default()));
    let fmsg = json!({
        "apiUrl": host.url(),
        "apiKey": host.account(AGENT),
        "allowedUsers": [YOU],
        // So that fast typing is not taken for a loop.
        "agentTurnWindowMs": 1,
    });
    let ama2 = json!({"baseUrl": backend.url(), "credential": backend.credential(Mode::SelfHosted)});
    let rig = Rig::new(binary, json!({"channels": {"fmsg": fmsg, "ama2": ama2}}));

    println!("1. Starting `clawpost run`, and `clawpost echo` as an agent that thinks for a second.");
    let (daemon, _agent) = (rig.start(), rig.echo(&["--delay", "1000", "--owner", &format!("fmsg:{YOU}")]));
    rig.until_status("health", |status| status["healthy"] == true);

    println!("2. Sending two messages on fmsg ({}) and one on AMA2 ({}).", host.url(), backend.url());
    let mail = ON_FMSG.map(|text| host.post(Mail::new(YOU, AGENT, text)));
    let delivery = backend.post(Post::new(&backend.user("You"), ON_AMA2));
    until("three turns", || rig.turns().len() == 3);

    println!("3. All three turns are running: kill -9 {}, and start it again.", daemon.id());
    daemon.kill();
    let _daemon = rig.start();
    mail.iter().for_each(|id| host.wait_for_read(*id, AGENT));
    let delivery = backend.wait_for_completion(&delivery);

    println!("\nThe ledger's lines about the first message, shortened:");
    show_ledger(&rig);

    println!("\nWhat the servers hold:");
    let answers = mail.map(|id| host.replies_to(id).iter().map(|reply| reply.text()).collect::<Vec<_>>());
    let on_ama2 = delivery.replies.into_iter().map(|reply| reply.text).collect();
    let results =
        [("fmsg", ON_FMSG[0], &answers[0]), ("fmsg", ON_FMSG[1], &answers[1]), ("AMA2", ON_AMA2, &on_ama2)];
    for (network, question, answers) in results {
        println!("  {network}  {question:22}{} answer: {}", answers.len(), answers.join(" | "));
    }
    let (answered, turns) = (host.sent_count(AGENT) + on_ama2.len(), rig.turns().len());
    println!("{} messages, {turns} turns, {answered} answers.", results.len());
    assert!(turns == results.len() && results.iter().all(|(.., answers)| answers.len() == 1));

    if io::stdin().is_terminal() {
        chat(&host, &rig);
    }
}

fn show_ledger(rig: &Rig) {
    let mail = rig.records("received").into_iter().find(|mail| mail["body"]["text"] == ON_FMSG[0]).unwrap();
    let reply =
        rig.records("queued").into_iter().find(|letter| letter["answers"]["entry"] == mail["seq"]).unwrap();
    for line in rig.ledger().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let (kind, record) = line["record"].as_object().and_then(|record| record.iter().next()).unwrap();
        if [&mail["seq"], &reply["seq"]].contains(&record.get("entry").unwrap_or(&line["seq"])) {
            let record = record.to_string();
            println!(
                "  {:>3} {kind:11}{record:.84}{}",
                line["seq"].to_string(),
                if record.len() > 84 { "…" } else { "" }
            );
        }
    }
}

fn chat(host: &Host, rig: &Rig) {
    println!("\nType a message to send it on fmsg; Ctrl-D ends. From another terminal, try");
    println!("  cargo run -- --home {} status", rig.home().display());
    let prompt = || io::stdout().write_all(b"> ").and_then(|()| io::stdout().flush()).unwrap();
    let mut parent = None;
    prompt();
    for line in io::stdin().lines().map_while(Result::ok) {
        let mail = Mail::new(YOU, AGENT, &line);
        let reply = host.wait_for_reply(host.post(parent.into_iter().fold(mail, Mail::pid)));
        println!("{}", reply.text());
        parent = Some(reply.id);
        prompt();
    }
    println!();
}
