//! One run: a storm of mail and faults, then calm, then the checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clawpost::config::{Env, Home, Source};
use clawpost::daemon::Settings;
use clawpost::engine::{DAY, Engine, HOUR, MINUTE, SECOND};
use clawpost::ledger::{Error, Millis};
use serde_json::json;

use crate::agent::Agent;
use crate::callers::{self, Callers};
use crate::disk::{Drive, Fault};
use crate::journal::{Journal, marks};
use crate::network::{LONGEST_DELAY, Remote, URL};
use crate::process::Process;
use crate::timeline::{Slot, Timeline};
use crate::{ama2, checks, fmsg};

pub type Tally = BTreeMap<String, u64>;

/// A fault that the daemon is not built to survive, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    AcknowledgeBeforeSync,
    ForgetDraftId,
}

/// What a message must come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// Whatever the agent and the faults make of it.
    Turn,
    Answer,
    Silence,
    Denial,
    /// It answers an approval, and no model sees it.
    Ruling,
}

pub struct World {
    pub time: Timeline,
    pub drive: Drive,
    pub home: Home,
    pub settings: Settings,
    pub sabotage: Option<Sabotage>,
    pub fmsg: fmsg::Host,
    pub ama2: ama2::Backend,
    pub hooks: Arc<Remote<fakes::hooks::Core>>,
    pub agent: Agent,
    pub callers: Callers,
    pub journal: Slot<Journal>,
    /// Each message, by channel and id.
    pub expected: Slot<Vec<(&'static str, String, Due)>>,
    /// The marks of all text that its writer was told is stored.
    pub promised: Slot<BTreeSet<u64>>,
    pub tally: Slot<Tally>,
    process: Slot<Option<Arc<Process>>>,
    numbers: Slot<u64>,
}

impl World {
    pub fn new(time: Timeline, sabotage: Option<Sabotage>) -> Arc<Self> {
        let (fmsg, ama2) = (fmsg::Host::new(&time), ama2::Backend::new(&time));
        let deliver = json!({"channel": "telegram", "to": "1"});
        let config = json!({
            "channels": {
                "fmsg": fmsg.config(&time), "ama2": ama2.config(),
                "hooks": {"baseUrl": URL, "hooksToken": fakes::hooks::TOKEN, "deliver": deliver},
            },
            "approvals": {"approvers": [format!("fmsg:{}", fmsg::OWNER)]},
            "maxConcurrentTurns": time.pick(&[1, 2, 16]), "maxQueue": time.pick(&[10, 100_000, 100_000]),
            "turnTimeoutMs": 40 * SECOND, "longTaskTimeoutMs": MINUTE, "maxTurnAttempts": time.pick(&[1, 3]),
            "ledger": {
                "history": time.pick(&[10, 10_000]), "compactAfter": time.pick(&[3, 20, 5000]),
                "keepBodiesHours": time.pick(&[0, 24]),
            },
        });
        let home = Home::find(Some("/nowhere".into())).unwrap();
        let settings =
            Settings::read(&Source::new(config, Env::default(), home.dir().into()), &home).unwrap();
        let drive = Drive::new(time.roll(0..=u64::MAX));
        if sabotage == Some(Sabotage::AcknowledgeBeforeSync) {
            drive.sync_late();
        }
        Arc::new(Self {
            hooks: Remote::new(&time, Default::default()),
            agent: Agent::default(),
            callers: Callers::default(),
            journal: Slot::default(),
            expected: Slot::default(),
            promised: Slot::default(),
            tally: Slot::default(),
            process: Slot::default(),
            numbers: Slot::default(),
            time,
            drive,
            home,
            settings,
            sabotage,
            fmsg,
            ama2,
        })
    }

    /// Lets go of all that points back at the world, or a long run would keep every world.
    pub fn end(&self) {
        self.process.set(None);
        self.agent.drop_link();
        self.fmsg.remote.drop_sockets();
        self.ama2.remote.drop_sockets();
    }

    /// Panics if a promise is broken.
    pub fn run(self: &Arc<Self>) {
        let time = &self.time;
        self.start_after(0);
        for _ in 0..time.roll(4..=time.pick(&[8, 12, 32])) {
            let longest = time.pick(&[3, 30, 300, 300, 5 * SECOND]);
            self.pass(time.roll(0..=longest));
            if time.chance(35) { self.strike() } else { self.bring_work() }
        }
        self.pass(5 * SECOND);
        time.note(format_args!("the storm is over"));
        time.end_storm();
        self.drive.heal();
        self.pass(LONGEST_DELAY);
        self.settle();
        fmsg::write_after_the_storm(self);
        ama2::write_after_the_storm(self);
        self.settle();
        checks::replay_equals_life(self);
        checks::at_the_end(self);
        self.drive.kill();
        self.bury();
        time.run_until(time.now() + LONGEST_DELAY, || false);
    }

    pub fn process(&self) -> Option<Arc<Process>> {
        self.process.get().clone().filter(|process| process.is_alive())
    }

    pub fn number(&self) -> u64 {
        *self.numbers.get() += 1;
        *self.numbers.get()
    }

    /// Marked paragraphs, each of which is a part of its own on fmsg.
    pub fn text(&self) -> String {
        let (paragraphs, words) = self.time.pick(&[(1, 1), (1, 1), (1, 1), (2, 50), (3, 50)]);
        let paragraph = |_| format!("[[{}]]{}", self.number(), " naïve".repeat(words));
        (0..paragraphs).map(paragraph).collect::<Vec<_>>().join("\n\n")
    }

    pub fn promise(&self, text: &str) {
        self.promised.get().extend(marks(text));
    }

    pub fn expect(&self, channel: &'static str, id: String, due: Due) {
        self.time.note(format_args!("{channel} has message {id}"));
        self.expected.get().push((channel, id, due));
    }

    pub fn count(&self, what: &str) {
        self.time.note(format_args!("one more of: {what}"));
        *self.tally.get().entry(what.into()).or_default() += 1;
    }

    fn bring_work(self: &Arc<Self>) {
        match (self.time.roll(0..=19), self.process()) {
            (0..=7, _) => fmsg::write(self),
            (8..=12, _) => ama2::write(self),
            (13..=14, _) => callers::notify(self),
            (15, _) => callers::ask(self),
            (16..=17, Some(process)) => process.after(0, callers::meddle),
            (_, Some(process)) => process.office.post(Engine::request_compaction),
            (_, None) => {}
        }
    }

    fn strike(self: &Arc<Self>) {
        let time = &self.time;
        let (away, calls) = (time.pick(&[1, 300, 5 * SECOND, 45 * SECOND]), time.pick(&[3, 12, 40]));
        let plan = |fault, name| {
            self.drive.plan(time.roll(0..=calls), fault);
            name
        };
        let name = match time.roll(0..=15) {
            0 => {
                checks::replay_equals_life(self);
                self.drive.kill();
                "kills between disk calls"
            }
            1..=5 => plan(Fault::Kill, "kills planned in a disk call"),
            6..=7 => plan(Fault::Error, "disk errors planned"),
            8 => plan(Fault::Full(time.pick(&[1, 4])), "full disks planned"),
            9..=10 => {
                self.agent.restart(away);
                "agent restarts"
            }
            11 => {
                self.agent.hang_up(away);
                "dropped links"
            }
            12 => {
                self.fmsg.remote.with(|core| core.expire_tokens());
                self.fmsg.remote.go_down(away);
                "fmsg outages"
            }
            13..=14 => {
                self.ama2.remote.go_down(away);
                "AMA2 outages"
            }
            _ => {
                self.hooks.go_down(away);
                "hooks outages"
            }
        };
        self.count(name);
    }

    /// Lets time pass, as the daemon's supervisor.
    fn pass(self: &Arc<Self>, time: Millis) {
        let deadline = self.time.now() + time;
        while self.time.run_until(deadline, || self.process.get().as_ref().is_some_and(|it| !it.is_alive())) {
            self.bury();
            let away = if self.time.mishap(2) { 3 * DAY } else { self.time.pick(&[1, 100, 3 * SECOND]) };
            self.start_after(away);
        }
    }

    fn bury(&self) {
        self.process.set(None);
        self.agent.hang_up(0);
        self.fmsg.remote.cut_sockets();
        self.ama2.remote.cut_sockets();
    }

    fn start_after(self: &Arc<Self>, delay: Millis) {
        let world = self.clone();
        self.time.after(delay, move || {
            let time = &world.time;
            if time.mishap(60) {
                world.count("power cuts");
                world.drive.cut_power();
            }
            if time.mishap(20) {
                world.drive.plan(time.roll(0..=14), time.pick(&[Fault::Kill, Fault::Error, Fault::Full(1)]));
            }
            match Process::start(&world) {
                Ok(process) => {
                    world.count("starts");
                    checks::acknowledged_is_stored(&world);
                    Agent::connect(&process, time.latency());
                    world.callers.repeat_all(&process);
                    world.process.set(Some(process));
                }
                Err(Error::Disk { .. }) => {
                    world.count("failed starts");
                    world.drive.kill();
                    world.start_after(time.latency());
                }
                Err(error) => panic!("the ledger cannot be opened: {error}"),
            }
        });
    }

    fn settle(self: &Arc<Self>) {
        while self.process().is_none() {
            self.pass(MINUTE);
        }
        let deadline = self.time.now() + HOUR;
        while let Some(what) = self.unfinished() {
            assert!(self.time.now() < deadline, "work did not resume after the storm: {what}");
            self.pass(2 * SECOND);
        }
    }

    fn unfinished(&self) -> Option<&'static str> {
        let is_done = |engine: &Engine| {
            engine.is_idle()
                && !engine.is_compacting()
                && engine.report().open + engine.pending_approvals().len() == 0
        };
        let waits = [
            (self.process().and_then(|process| process.at_rest(is_done)) == Some(true), "entries are open"),
            (self.callers.are_done(), "a caller has no answer"),
            (self.fmsg.is_all_read(), "fmsg mail is unread"),
            (self.ama2.holds_nothing_open(), "an AMA2 delivery is open"),
        ];
        waits.into_iter().find(|(done, _)| !done).map(|(_, what)| what)
    }
}
