//! An input is what a linked agent sends. `$F` and `$A` stand for a running turn on fmsg and on AMA2.
//! Afterwards the daemon must still answer, on that link or on a new one, and new mail must still get its turn.

#![no_main]

use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use fakes::rig::Agent;
use fakes::wait::LIMIT;
use fakes::world::World;
use libfuzzer_sys::Corpus;
use serde_json::{Value, json};

const CHANNELS: [&str; 2] = ["fmsg", "ama2"];

static SESSION: LazyLock<Mutex<Session>> = LazyLock::new(|| {
    let world = clawpost_fuzz::start().0;
    Mutex::new(Session { agent: world.agent(), world, turns: Default::default(), inputs: 0 })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| -> Corpus {
    let session = &mut *SESSION.lock().unwrap();
    session.send(input);
    if session.read_answers() {
        return Corpus::Keep;
    }
    // Linking again reaches much code, for which this input deserves no credit.
    session.agent = session.world.agent();
    Corpus::Reject
});

// Most blind changes break the JSON, which only closes the link.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    clawpost_fuzz::mutate_json_lines(data, size, most, seed)
});

struct Session {
    world: World,
    agent: Agent,
    turns: [Turn; 2],
    inputs: u64,
}

/// One channel's newest turn.
#[derive(Default)]
struct Turn {
    name: String,
    /// When mail was sent to get the next one.
    asked: Option<Instant>,
}

impl Session {
    /// Follows the input with a blank reply to each turn, which fails if that is over, and with a
    /// request that is answered after the commit.
    fn send(&mut self, input: &[u8]) {
        let mut pieces = input.split(|byte| *byte == b'$');
        let mut frames = pieces.next().unwrap().to_vec();
        for piece in pieces {
            let (name, rest) = match piece {
                [b'F', rest @ ..] => (&*self.turns[0].name, rest),
                [b'A', rest @ ..] => (&*self.turns[1].name, rest),
                _ => ("$", piece),
            };
            frames.extend(name.as_bytes().iter().chain(rest));
        }
        if !frames.ends_with(b"\n") {
            frames.push(b'\n');
        }
        self.inputs += 1;
        let probe = |place: usize| json!({"type": "reply", "id": [self.inputs, place], "turn": self.turns[place].name, "index": 0});
        let last = json!({"type": "end", "id": [self.inputs, 2], "turn": "", "outcome": "done"});
        frames.extend(format!("{}\n{}\n{last}\n", probe(0), probe(1)).bytes());
        self.agent.write(&frames);
    }

    /// False if the link closes first.
    fn read_answers(&mut self) -> bool {
        let (began, probed) = (Instant::now(), self.turns.each_ref().map(|turn| turn.name.clone()));
        while let Some(frame) = self.agent.find(|_| true) {
            match frame["id"][1].as_u64().filter(|_| frame["id"][0] == self.inputs) {
                Some(2) => return true,
                Some(place @ 0..2) if frame["type"] == "error" => {
                    self.replace(place as usize, &probed[place as usize])
                }
                _ if frame["type"] == "turn" => self.take(&frame),
                _ => {}
            }
        }
        assert!(began.elapsed() < LIMIT, "the link is open and gives no answer");
        false
    }

    fn replace(&mut self, place: usize, over: &str) {
        let turn = &mut self.turns[place];
        if let Some(asked) = turn.asked {
            assert!(asked.elapsed() < LIMIT, "mail on {} gets no turn", CHANNELS[place]);
        } else if turn.name == over {
            turn.asked = Some(Instant::now());
            match CHANNELS[place] {
                "fmsg" => _ = self.world.mail("hello"),
                _ => _ = self.world.deliver("hello"),
            }
        }
    }

    /// Ends the turn before it, since each new link is sent all that are running.
    fn take(&mut self, frame: &Value) {
        let place = CHANNELS.iter().position(|channel| frame["channel"] == *channel).unwrap();
        let name = frame["turn"].as_str().unwrap().to_owned();
        if name != self.turns[place].name {
            let older = std::mem::replace(&mut self.turns[place], Turn { name, asked: None }).name;
            self.agent.write(
                format!("{}\n", json!({"type": "end", "turn": older, "outcome": "silent"})).as_bytes(),
            );
        }
    }
}
