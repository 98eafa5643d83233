//! fmsg: people who write to the agent, and the channel's socket and rounds, played without threads.

use std::sync::Arc;

use clawpost::channels::dialling::Session;
use clawpost::channels::fmsg::{CatchUp, Depth, Fmsg};
use clawpost::engine::SECOND;
use fakes::fmsg::{Core, Generation, Id, Mail};
use fakes::http::{Peer, Request};
use serde_json::{Value, json};

use crate::network::{Remote, URL};
use crate::process::Process;
use crate::timeline::{Slot, Timeline};
use crate::world::{Due, World};

pub const US: &str = "@agent@example.com";
pub const OWNER: &str = "@owner@example.com";
const GUESTS: [&str; 2] = ["@alice@example.com", "@bob@example.net"];
/// Writes only after the storm.
const LATECOMER: &str = "@carol@example.com";
const STRANGER: &str = "@mallory@example.org";

pub struct Host {
    pub remote: Arc<Remote<Core>>,
    key: String,
    /// All that was written to us, and by whom.
    posted: Slot<Vec<(Id, &'static str)>>,
    /// Until a first round has ended, mail that calls for no turn would count as history.
    surveyed: Slot<bool>,
}

impl Host {
    pub fn new(time: &Timeline) -> Self {
        let mut core = Core::new(time.pick(&Generation::BOTH));
        let (key, (posted, surveyed)) = (core.account(US), Default::default());
        Self { key, remote: Remote::new(time, core), posted, surveyed }
    }

    pub fn config(&self, time: &Timeline) -> Value {
        json!({
            "apiUrl": URL, "apiKey": self.key, "homeChannel": OWNER, "maxMessageBytes": 512,
            "allowedUsers": [OWNER, GUESTS[0], GUESTS[1], LATECOMER],
            "maxAgentTurnsPerThread": time.pick(&[2, 8]), "maxAgentTurnsPerSender": time.pick(&[3, 20, 20]),
        })
    }

    pub fn is_all_read(&self) -> bool {
        self.remote.with(|core| self.posted.get().iter().all(|(id, _)| core.is_read(*id, US)))
    }

    /// The texts that we have sent, in the order in which the host took them.
    pub fn received(&self) -> Vec<String> {
        let mut sent = self.remote.with(|core| core.sent_by(US));
        sent.sort_by_key(|message| message.time);
        sent.iter().map(|message| message.text()).collect()
    }
}

/// Someone starts a thread, or answers something in one of theirs, which may fork it.
pub fn write(world: &Arc<World>) {
    let (time, host) = (&world.time, &world.fmsg);
    let rarely = || *host.surveyed.get() && time.chance(10);
    let from = if rarely() { STRANGER } else { time.pick(&[OWNER, GUESTS[0], GUESTS[1]]) };
    let mut mail = Mail::new(from, US, &"Grüße. ".repeat(time.pick(&[1, 1, 1, 150])));
    let theirs = host.posted.get().iter().rev().find(|(_, sender)| *sender == from).map(|(id, _)| *id);
    let parent = theirs.filter(|_| time.chance(70)).map(|id| {
        let answers = host.remote.with(|core| core.replies_to(id));
        answers.first().filter(|_| time.chance(60)).map_or(id, |answer| answer.id)
    });
    mail = parent.into_iter().fold(mail, Mail::pid);
    let wants_none = rarely();
    mail = if wants_none { mail.no_reply() } else { mail };
    mail = if time.mishap(20) { mail.silently() } else { mail };
    let due = match (from, wants_none) {
        (STRANGER, _) => Due::Denial,
        (_, true) => Due::Silence,
        _ => Due::Turn,
    };
    if parent.is_none() && time.chance(10) {
        // Its id is taken now, so it turns up below newer mail.
        let (draft, world) = (host.remote.with(|core| core.draft(mail)), world.clone());
        return time.after(time.roll(0..=4 * SECOND), move || {
            world.fmsg.remote.with(|core| core.send_draft(draft));
            expect(&world, draft, from, due);
        });
    }
    let id = host.remote.with(|core| core.post(mail));
    expect(world, id, from, due);
    if time.mishap(10) {
        let remote = host.remote.clone();
        time.after(time.latency(), move || remote.with(|core| core.announce(id)));
    }
}

/// The owner replies to the request with this title, if it has arrived.
pub fn rule_on(world: &World, title: &str, word: &str) {
    let posted = world.fmsg.remote.with(|core| {
        let request = core.sent_by(US).into_iter().find(|message| message.text().contains(title))?;
        Some(core.post(Mail::new(OWNER, US, word).pid(request.id)))
    });
    posted.inspect(|id| expect(world, *id, OWNER, Due::Ruling));
}

pub fn write_after_the_storm(world: &World) {
    let id = world.fmsg.remote.with(|core| core.post(Mail::new(LATECOMER, US, "Still there?")));
    expect(world, id, LATECOMER, Due::Answer);
}

fn expect(world: &World, id: Id, from: &'static str, due: Due) {
    world.fmsg.posted.get().push((id, from));
    world.expect("fmsg", id.to_string(), due);
}

struct Threads {
    channel: Arc<Fmsg>,
    /// Taken while a round runs.
    catch_up: Slot<Option<CatchUp>>,
    owed: Slot<Depth>,
}

pub fn open(process: &Arc<Process>) {
    let http = process.world.fmsg.remote.client(&process.disk);
    let channel = Fmsg::new(process.settings("fmsg"), process.context(), http);
    process.switchboard.plug("fmsg", channel.clone());
    let catch_up = Slot::new(Some(CatchUp::new(channel.clone())));
    let threads = Arc::new(Threads { channel, catch_up, owed: Slot::new(Depth::Proof) });
    threads.clone().dial(process);
    threads.tick(process);
}

impl Threads {
    fn dial(self: Arc<Self>, process: &Arc<Process>) {
        let time = &process.world.time;
        process.after(time.pick(&[time.latency(), SECOND]), move |process| {
            let (host, threads, listener) = (&process.world.fmsg, self.clone(), process.clone());
            let exchange = Request::new("POST", "/fmsg/token").with_bearer(&host.key);
            let token = host.remote.with(|core| core.respond(&exchange)).json()["access_token"].take();
            let upgrade = Request::upgrade("/fmsg/ws").with_bearer(token.as_str().unwrap());
            let hear = move |frame: Option<&str>| match frame {
                Some(frame) if listener.is_alive() => {
                    threads.channel.frame(frame);
                    if listener.world.time.chance(30) {
                        threads.clone().read_soon(&listener, Depth::Head);
                    }
                }
                _ => threads.clone().dial(&listener),
            };
            if host.remote.dial(&upgrade, Box::new(hear)).is_none() {
                return self.dial(process);
            }
            self.channel.opened();
            process.office.post(|engine| engine.channel_up("fmsg"));
            self.read_soon(process, Depth::Proof);
        });
    }

    fn tick(self: Arc<Self>, process: &Arc<Process>) {
        process.after(process.world.time.roll(SECOND..=45 * SECOND), move |process| {
            let depth = process.world.time.pick(&[Depth::Head, Depth::Head, Depth::Proof, Depth::Whole]);
            self.clone().read_soon(process, depth);
            self.channel.follow_deliveries();
            self.tick(process);
        });
    }

    fn read_soon(self: Arc<Self>, process: &Arc<Process>, depth: Depth) {
        process.after(process.world.time.latency(), move |process| {
            let depth = self.owed.set(Depth::Head).max(depth);
            let mut catch_up = self.catch_up.set(None);
            if catch_up.as_mut().is_none_or(|catch_up| catch_up.round(depth) != Ok(true)) {
                let owed = self.owed.get().max(depth);
                self.owed.set(owed);
            } else {
                process.world.fmsg.surveyed.set(true);
            }
            catch_up.into_iter().for_each(|catch_up| _ = self.catch_up.set(Some(catch_up)));
        });
    }
}
