//! An input is what a linked agent sends. `$F` and `$A` stand for a running turn on fmsg and on AMA2.
//! Afterwards the daemon must still answer, on that link or on a new one.

#![no_main]

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use fakes::rig::Agent;
use fakes::world::World;
use serde_json::{Value, json};

struct Session {
    world: World,
    agent: Option<Agent>,
    /// The newest turn of each channel.
    turns: BTreeMap<String, String>,
    inputs: u64,
}

static SESSION: LazyLock<Mutex<Session>> = LazyLock::new(|| {
    Mutex::new(Session { world: clawpost_fuzz::start().0, agent: None, turns: BTreeMap::new(), inputs: 0 })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Session { world, agent: linked, turns, inputs } = &mut *SESSION.lock().unwrap();
    let mut agent = linked.take().unwrap_or_else(|| world.agent());
    if *inputs % 50 == 0 {
        for turn in turns.values() {
            agent
                .write(format!("{}\n", json!({"type": "end", "turn": turn, "outcome": "silent"})).as_bytes());
        }
        world.mail("hello");
        world.deliver("hello");
    }
    *inputs += 1;

    let mut frames = Vec::new();
    for (place, piece) in input.split(|byte| *byte == b'$').enumerate() {
        let channel = match piece.first() {
            Some(b'F') if place > 0 => "fmsg",
            Some(b'A') if place > 0 => "ama2",
            _ => "",
        };
        frames.extend(
            turns.get(channel).map_or(piece.to_vec(), |turn| [turn.as_bytes(), &piece[1..]].concat()),
        );
    }
    let id = format!("after {inputs}");
    frames.extend(format!("\n{}\n", json!({"type": "end", "id": id, "turn": "", "outcome": "done"})).bytes());
    agent.write(&frames);
    let text = |member: &Value| member.as_str().unwrap().to_owned();
    while let Some(frame) = agent.find(|_| true) {
        if frame["type"] == "turn" {
            let newest = turns.insert(text(&frame["channel"]), text(&frame["turn"]));
            if let Some(older) = newest.filter(|older| frame["turn"] != **older) {
                agent.write(
                    format!("{}\n", json!({"type": "end", "turn": older, "outcome": "silent"})).as_bytes(),
                );
            }
        } else if frame["id"] == id {
            *linked = Some(agent);
            break;
        }
    }
});

// Most blind changes break the JSON, which only closes the link.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    clawpost_fuzz::mutate_json_lines(data, size, most, seed)
});
