//! AMA2: people who write to the agent, and the channel's socket and timers, played without threads.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use clawpost::channels::ama2::{Ama2, Answer, Host};
use clawpost::engine::SECOND;
use clawpost::failure::Failure;
use clawpost::ledger::Millis;
use clawpost::net::Closed;
use clawpost::office::Health;
use crossbeam_channel::{Receiver, TryRecvError};
use fakes::ama2::{Config, Core, Mode, OWNER_ID, Post, RUNTIME_ID, Stage};
use fakes::http::Request;
use serde_json::{Value, json};

use crate::network::{Remote, Socket, URL};
use crate::process::Process;
use crate::timeline::{Slot, Timeline};
use crate::world::{Due, World};

pub struct Backend {
    pub remote: Arc<Remote<Core>>,
    /// Whether it can be sent to without a delivery.
    pub has_rest: bool,
    mode: Mode,
    credential: String,
    senders: [String; 3],
}

impl Backend {
    pub fn new(time: &Timeline) -> Self {
        let (mode, max_attempts) = (time.pick(&Mode::BOTH), time.pick(&[3, 5, 50]));
        let mut core =
            Core::new(Config { max_attempts, context_messages: 1, keeps_frames: false, ..Config::default() });
        let senders = [OWNER_ID.into(), core.user("Alice"), core.agent("Bot")];
        let (credential, has_rest) = (core.credential(mode), mode == Mode::SelfHosted || time.chance(50));
        Self { remote: Remote::new(time, core), has_rest, mode, credential, senders }
    }

    pub fn config(&self) -> Value {
        let mut config = json!({
            "baseUrl": URL, "credential": self.credential, "ackTimeoutMs": 2000, "maxAgentTurnsPerThread": 3,
            "homeChannel": self.remote.with(|core| core.dm(OWNER_ID)),
            "longTask": {"phrases": ["slowly"]}, "dispatch": {"maxPendingDeliveries": 2},
        });
        if self.mode == Mode::Hosted {
            (config["mode"], config["runtimeId"]) = ("hosted".into(), RUNTIME_ID.into());
            if self.has_rest {
                config["agentToken"] = self.remote.with(|core| core.credential(Mode::SelfHosted)).into();
            }
        }
        config
    }

    pub fn holds_nothing_open(&self) -> bool {
        let open = [Stage::Waiting, Stage::Sent, Stage::Accepted];
        self.remote.with(|core| open.into_iter().all(|stage| core.count(stage) == 0))
    }

    /// The texts that we have sent, each thread's in the order in which the backend took them.
    pub fn received(&self) -> Vec<String> {
        let sent = |core: &mut Core| core.threads().iter().flat_map(|it| core.sent_in(&it.id)).collect();
        self.remote.with::<Vec<_>>(sent).into_iter().map(|message| message.text).collect()
    }
}

pub fn write(world: &Arc<World>) {
    let (time, backend) = (&world.time, &world.ama2);
    let post =
        Post::new(&time.pick(&backend.senders), if time.chance(15) { "Do it slowly" } else { "Hello" });
    let id = backend.remote.with(|core| core.post(post));
    world.expect("ama2", id.clone(), Due::Turn);
    if time.mishap(15) {
        let remote = backend.remote.clone();
        time.after(time.roll(0..=2 * SECOND), move || remote.with(|core| core.redeliver(&id)));
    }
}

pub fn write_after_the_storm(world: &World) {
    let id = world.ama2.remote.with(|core| {
        let latecomer = core.user("Carol");
        core.post(Post::new(&latecomer, "Still there?"))
    });
    world.expect("ama2", id, Due::Answer);
}

pub fn open(process: &Arc<Process>) {
    let (office, switchboard) = (process.office.clone(), process.switchboard.clone());
    let http = process.world.ama2.remote.client(&process.disk);
    let channel = Arc::new_cyclic(|channel| {
        let (process_again, channel) = (Arc::downgrade(process), channel.clone());
        let threads = Threads(Arc::new(Shared { process: process_again, channel, ..Shared::default() }));
        threads.dial(process);
        Ama2::new(process.settings("ama2"), office, switchboard, http, Arc::new(threads))
    });
    process.switchboard.plug("ama2", channel);
}

#[derive(Clone)]
struct Threads(Arc<Shared>);

#[derive(Default)]
struct Shared {
    process: Weak<Process>,
    channel: Weak<Ama2>,
    socket: Slot<Weak<Socket>>,
    /// Only the newest of the scheduled ticks counts.
    ticks: Slot<u64>,
}

impl Threads {
    fn parts(&self) -> (Arc<Process>, Arc<Ama2>) {
        self.0.process.upgrade().zip(self.0.channel.upgrade()).expect("only its own events run its code")
    }

    fn socket(&self) -> Option<Arc<Socket>> {
        self.0.socket.get().upgrade().filter(|socket| socket.is_open() && self.parts().0.is_alive())
    }

    fn dial(&self, process: &Arc<Process>) {
        let (threads, time) = (self.clone(), &process.world.time);
        process.after(time.pick(&[time.latency(), SECOND]), move |process| {
            let (backend, channel) = (&process.world.ama2, threads.parts().1);
            let upgrade = Request::upgrade(backend.mode.socket_path())
                .with_bearer(channel.credential_to_dial().unwrap().expose())
                .with_header("X-AMA2-Runtime-ID", RUNTIME_ID);
            let (again, listener, rules) = (threads.clone(), process.clone(), channel.clone());
            let hear = move |frame: Option<&str>| match frame {
                _ if !listener.is_alive() => {}
                Some(frame) => {
                    listener.world.time.note(format_args!("ama2 < {frame:.260}"));
                    rules.receive(frame);
                }
                None => {
                    rules.lost(&Closed::Failed(Failure::transient("connection reset")));
                    again.dial(&listener);
                }
            };
            let Some(socket) = backend.remote.dial(&upgrade, Box::new(hear)) else {
                return threads.dial(process);
            };
            threads.0.socket.set(Arc::downgrade(&socket));
            channel.opened();
            process.office.post(|engine| engine.channel_up("ama2"));
        });
    }

    fn tick_after(&self, delay: Millis) {
        *self.0.ticks.get() += 1;
        let (threads, number) = (self.clone(), *self.0.ticks.get());
        self.parts().0.after(delay, move |_| {
            let is_newest = || *threads.0.ticks.get() == number;
            if let Some(wait) =
                is_newest().then(|| threads.parts().1.tick()).flatten().filter(|_| is_newest())
            {
                threads.tick_after(wait);
            }
        });
    }
}

impl Host for Threads {
    fn write(&self, frame: String) -> bool {
        let (Some(socket), world) = (self.socket(), &self.parts().0.world) else { return false };
        world.time.note(format_args!("ama2 > {frame:.260}"));
        world.ama2.remote.write(&socket, frame);
        true
    }

    fn is_open(&self) -> bool {
        self.socket().is_some()
    }

    fn close(&self, code: u16, reason: &str) {
        panic!("nothing here calls for closing the socket: {code} {reason}");
    }

    fn redial(&self) {
        panic!("the credential never changes here");
    }

    fn wait(&self, answer: &Receiver<Answer>, timeout: Duration) -> Option<Answer> {
        let (process, mut heard) = (self.parts().0, Err(TryRecvError::Empty));
        process.world.time.run_until(self.now() + timeout.as_millis() as Millis, || {
            heard = answer.try_recv();
            !matches!(heard, Err(TryRecvError::Empty)) || !process.is_alive()
        });
        heard.ok()
    }

    fn now(&self) -> Millis {
        self.parts().0.world.time.now()
    }

    fn wake(&self) {
        self.tick_after(0);
    }

    fn health(&self) -> Health {
        Health { connected: self.is_open(), ..Health::default() }
    }

    fn stop(&self, _deadline: Instant) {}
}
