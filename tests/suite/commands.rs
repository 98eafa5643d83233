//! The commands' fixed names and exit codes.

use std::process::{Command, Stdio};

use clawpost::api::control::{Client, Outgoing, Receipt, Request};
use clawpost::config::Home;
use fakes::rig::Process;
use rustix::process::Signal;
use serde_json::json;

use crate::fmsg::{ALICE, Post};
use crate::rig;

#[test]
fn without_a_daemon_nothing_is_claimed() {
    let rig = rig(json!({}));
    rig.run(&["status"]).exits(3).says("not running");
    assert_eq!(rig.status()["running"], false);
    rig.run(&["send", "--channel", "fmsg", "hi"]).exits(75).says("nothing was done");
    rig.run(&["reload"]).exits(75);
    rig.run(&["stop"]).exits(0).says("not running");
}

#[test]
fn bad_usage_is_64_and_bad_config_is_78() {
    rig(json!({})).run(&["sned"]).exits(64).says("send");
    rig(json!({})).run(&["run"]).exits(78).says("clawpost setup");
    rig(json!({"maxConcurentTurns": 4})).run(&["run"]).exits(78).says("did you mean maxConcurrentTurns");
}

#[test]
fn a_hold_that_comes_while_the_daemon_starts_is_obeyed() {
    let post = Post::newer();
    // A secret's program runs after the daemon has taken its lock, and before it listens.
    let script = format!(
        "{} --home {} stop --hold >/dev/null; echo fmsgk_example",
        env!("CARGO_BIN_EXE_clawpost"),
        post.rig.home().display()
    );
    let provider = json!({"source": "exec", "command": "/bin/sh", "args": ["-c", script], "jsonOnly": false, "timeoutMs": 60_000});
    post.rig.set("secrets.providers.slow", provider);
    post.rig.set("channels.fmsg.apiKey", json!({"source": "exec", "provider": "slow", "id": "key"}));
    assert_eq!(post.rig.spawn(&["run"]).wait(), 0);
    post.rig.run(&["status"]).exits(3).says("on hold");
}

#[test]
fn a_daemon_whose_binary_is_gone_runs_and_outlives_a_broken_pipe() {
    let post = Post::newer();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"cp "$0" "$1" && exec 3<"$1" && rm "$1" && exec /proc/self/fd/3 run"#]);
    shell.arg(env!("CARGO_BIN_EXE_clawpost")).arg(post.rig.scratch("copy"));
    let daemon = Process::start(shell.env("CLAWPOST_HOME", post.rig.home()).stderr(Stdio::null()));
    post.rig.until_status("it to run", |status| status["running"] == true);
    daemon.signal(Signal::PIPE);
    assert_eq!(daemon.terminate(), 0);
}

#[test]
fn a_file_that_shrinks_while_it_is_attached_is_refused() {
    let post = Post::newer();
    let _daemon = post.rig.start();
    let address = clawpost::office::Address { to: Some(ALICE.into()), ..Default::default() };
    let files = vec![("log.txt".into(), 100)];
    let request =
        Request::Send(Outgoing { channel: "fmsg".into(), address, key: None, text: "hi".into(), files });
    let mut daemon = Client::require(&Home::find(Some(post.rig.home())).unwrap()).unwrap();
    crate::assert_has(
        daemon.ask_with::<Receipt>(&request, &b"short"[..]).unwrap_err().message,
        "ended before",
    );
}

#[test]
fn every_command_has_help_with_an_example_of_itself() {
    let rig = rig(json!({}));
    let (mut commands, mut seen) = (vec![Vec::<String>::new()], 0);
    while let Some(command) = commands.pop() {
        let args: Vec<_> = command.iter().map(String::as_str).chain(["--help"]).collect();
        let help = rig.run(&args).exits(0).out;
        let example = help.split_once("\nExample").map(|(_, example)| example);
        assert!(example.is_some_and(|it| it.contains(&format!("clawpost {}", command.join(" ")))), "{help}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| [&command[..], &[name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 20, "only {seen} commands were found");
}

#[test]
fn the_example_config_is_valid() {
    let rig = rig(json!({}));
    std::fs::write(rig.home().join("config.json"), include_str!("../../examples/config.json5")).unwrap();
    rig.set_variable("FMSG_API_KEY", "fmsgk_example");
    rig.run(&["setup", "plugin", "--no-openclaw", "--dry-run"]).exits(0).says("Nothing to change");
}
