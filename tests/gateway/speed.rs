//! The benchmark's row for the real gateway. It runs only when it is asked for by name.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use fakes::fmsg::Mail;
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::lab::{AGENT, GATEWAY_TOKEN, Lab, OWNER};

const WARM_UP: usize = 5;
const TURNS: usize = 40;

/// Both go on in one session each, with the owner's tools, and take turns.
pub fn a_turn_beside_the_gateways_own_call(lab: &mut Lab) {
    lab.reconfigure(|config| config["channels"]["fmsg"]["agentTurnWindowMs"] = json!(1));
    let address = format!("127.0.0.1:{}", lab.openclaw.port);
    let (mut socket, _) =
        tungstenite::client(format!("ws://{address}/"), TcpStream::connect(&address).unwrap()).unwrap();
    let client = json!({"id": "gateway-client", "version": "1", "platform": "linux", "mode": "backend"});
    let connect = json!({
        "minProtocol": 4,
        "maxProtocol": 4,
        "client": client,
        "role": "operator",
        "scopes": ["operator.admin"],
        "auth": {"token": GATEWAY_TOKEN},
    });
    socket.read().unwrap();
    call(&mut socket, "connect", connect);

    let (mut ours, mut theirs, mut parent) = (Vec::new(), Vec::new(), None);
    for turn in 0..WARM_UP + TURNS {
        let began = Instant::now();
        let id = lab.host.post(parent.into_iter().fold(Mail::new(OWNER, AGENT, "Hello"), Mail::pid));
        parent = Some(lab.host.wait_for_reply(id).id);
        ours.push(began.elapsed());
        lab.replies(id);

        let began = Instant::now();
        let params = json!({"idempotencyKey": format!("k{turn}"), "sessionKey": "agent:main:bench", "message": "Hello"});
        assert_eq!(call(&mut socket, "agent", params)["status"], "ok");
        theirs.push(began.elapsed());
    }
    let [ours, theirs] = [ours, theirs].map(|times| median(&times[WARM_UP..]).as_secs_f64() * 1e3);
    let verdict = if ours / theirs <= 1.15 { "met" } else { "**missed**" };
    println!(
        "\n| A turn on the real gateway, from fmsg and back | {ours:.0} ms | {theirs:.0} ms, its own `agent` call | {:.2}x | ≤ 1.15x: {verdict} |",
        ours / theirs
    );
}

/// Gives the final response's payload.
fn call(socket: &mut WebSocket<TcpStream>, method: &str, params: Value) -> Value {
    let request =
        json!({"type": "req", "id": fastrand::u64(..).to_string(), "method": method, "params": params});
    socket.send(Message::text(request.to_string())).unwrap();
    loop {
        let mut frame: Value =
            serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap_or_default();
        if frame["id"] == request["id"] && frame["payload"]["status"] != "accepted" {
            assert_eq!(frame["ok"], true, "{frame}");
            return frame["payload"].take();
        }
    }
}

fn median(times: &[Duration]) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2]
}
