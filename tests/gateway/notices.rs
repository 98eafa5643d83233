//! Notices that go through OpenClaw's hooks.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use fakes::wait::until;
use serde_json::json;

use crate::lab::{BLOCKED, HOOKS_TOKEN, Lab, OWNER, assert_holds};

pub fn a_notice_arrives_once_although_the_first_response_is_lost(lab: &mut Lab) {
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    add_route(lab, relay.local_addr().unwrap().port(), &[]);
    let gateway = lab.openclaw.port;
    let relaying = thread::spawn(move || {
        let connect = || {
            let (client, server) =
                (relay.accept().unwrap().0, TcpStream::connect(("127.0.0.1", gateway)).unwrap());
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            (client, server)
        };
        let (client, mut server) = connect();
        server.read_exact(&mut [0]).unwrap();
        client.shutdown(Shutdown::Both).unwrap();
        let (mut client, mut server) = connect();
        thread::spawn(move || io::copy(&mut server, &mut client));
    });

    notify(lab, "<<say The backup is done>>");
    assert_eq!(lab.wait_for_sent("The backup is done").addresses(), [OWNER]);
    lab.finish();
    assert!(relaying.is_finished(), "the request was not repeated");
    assert_eq!((lab.model.requests("The backup is done").len(), lab.sent().len()), (1, 1));
}

pub fn a_notice_runs_no_tool_but_the_operators_hook_does(lab: &mut Lab) {
    let (exec, proof) = lab.exec("by-a-hook");
    add_route(lab, lab.openclaw.port, &[]);
    notify(lab, &exec);
    lab.wait_for_sent(BLOCKED);

    lab.finish();
    let hook = |name, message: &str| json!({"name": name, "agentId": "main", "message": message, "deliver": true, "channel": "fmsg", "to": OWNER});
    lab.kill_daemon();
    lab.openclaw.hook("agent", hook("clawpost", &format!("while away {exec}")));
    lab.model.wait_for("while away", 2);
    assert_holds(&lab.model.requests("while away")[1].prompt, BLOCKED);
    assert!(!proof.exists());
    lab.start_daemon();
    until("the notice that waited for clawpost", || lab.sent().len() == 2);

    lab.openclaw.hook("agent", hook("backup", &format!("{exec}<<say The operator's own>>")));
    lab.wait_for_sent("The operator's own");
    std::fs::remove_file(&proof).expect("the gate must leave other hooks alone");

    add_route(lab, lab.openclaw.port, &["exec"]);
    notify(lab, &format!("{exec}<<say Allowed by config>>"));
    lab.wait_for_sent("Allowed by config");
    assert!(proof.exists());
}

/// OpenClaw passes what a hook said to the next heartbeat, which has the owner's tools.
pub fn a_notice_reaches_no_heartbeat(lab: &mut Lab) {
    add_route(lab, lab.openclaw.port, &[]);
    notify(lab, "<<say quoted by a notice>>");
    lab.wait_for_sent("quoted by a notice");
    lab.finish();

    let (prompt, message) = lab.heartbeat("after the notice");
    assert!(!prompt.contains("quoted by a notice"), "{prompt}");
    assert_eq!(message.addresses(), [OWNER]);
}

fn add_route(lab: &Lab, port: u16, tools: &[&str]) {
    lab.reconfigure(|config| {
        config["channels"]["hooks"] = json!({
            "baseUrl": format!("http://127.0.0.1:{port}"),
            "hooksToken": HOOKS_TOKEN,
            "deliver": {"channel": "fmsg", "to": OWNER},
            "tools": tools,
        });
    });
}

fn notify(lab: &Lab, text: &str) {
    lab.rig.run(&["notify", "--route", "hooks", text]).exits(0);
}
