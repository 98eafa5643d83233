//! A scripted agent that keeps to `docs/link.md`, with the few steps of the link that join it to the engine.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use clawpost::engine::{Effect, Outcome, SECOND, TurnEnd, TurnOrder};
use clawpost::failure::Failure;
use clawpost::ledger::Millis;
use clawpost::office::{Message, Turn};

use crate::process::Process;
use crate::timeline::{Pipe, Slot};
use crate::world::World;

#[derive(Default)]
pub struct Agent {
    boot: Slot<u64>,
    links: Slot<u64>,
    link: Slot<Option<Arc<Link>>>,
    /// What each of its turns has yet to get answered.
    turns: Slot<BTreeMap<String, VecDeque<Act>>>,
    /// What it really did, by turn, over all its lives.
    pub began: Slot<BTreeSet<String>>,
    pub ran_tool: Slot<BTreeSet<String>>,
    pub chose_silence: Slot<BTreeSet<String>>,
}

#[derive(Clone)]
enum Act {
    Tool,
    Reply(u32, String),
    End(TurnEnd),
}

struct Link {
    number: u64,
    process: Arc<Process>,
    open: Slot<bool>,
    /// The turns that the daemon's end has told of.
    told: Slot<BTreeMap<String, Arc<Turn>>>,
    up: Pipe,
    down: Pipe,
}

impl Agent {
    pub fn drop_link(&self) {
        self.link.set(None);
    }

    pub fn connect(process: &Arc<Process>, delay: Millis) {
        process.after(delay, |process| {
            let agent = &process.world.agent;
            *agent.links.get() += 1;
            let (number, boot, (told, up, down)) = (*agent.links.get(), agent.boot(), Default::default());
            let link =
                Arc::new(Link { number, process: process.clone(), open: Slot::new(true), told, up, down });
            agent.link.set(Some(link.clone()));
            process.world.time.note(format_args!("link {number} is opened by {boot}"));
            process.office.post(|engine| engine.set_owners(vec![format!("fmsg:{}", crate::fmsg::OWNER)]));
            let (permit, weak) = (process.office.reserve(0), Arc::downgrade(&link));
            let attach = move |running| weak.upgrade().into_iter().zip([running]).for_each(Link::attach);
            process.office.post_then(permit, move |engine| engine.link(number, &boot), attach);
        });
    }

    /// The daemon still reads what was written before.
    pub fn hang_up(&self, away_for: Millis) {
        let Some(link) = self.link.set(None) else { return };
        link.open.set(false);
        link.clone().up.send(&link.process.clone().world.time, move || {
            if link.process.is_alive() {
                link.process.office.post(|engine| engine.unlink());
                let told: Vec<_> = link.told.get().keys().cloned().collect();
                told.iter().for_each(|turn| link.forget(turn, None));
                Self::connect(&link.process, away_for);
            }
        });
    }

    pub fn restart(&self, away_for: Millis) {
        *self.boot.get() += 1;
        self.turns.get().clear();
        self.hang_up(away_for);
    }

    pub fn carry_out(&self, effect: Effect) {
        let Some(link) = self.link.get().clone() else { return };
        match effect {
            Effect::Turn(order) if order.link == link.number => link.tell(|link| link.offer(order)),
            Effect::TurnOver { turn, outcome, cancelled } => link.tell(move |link| {
                link.forget(&turn, outcome);
                if cancelled {
                    link.world().agent.turns.get().remove(&turn);
                }
            }),
            _ => {}
        }
    }

    fn boot(&self) -> String {
        format!("boot {}", self.boot.get())
    }
}

impl Link {
    fn world(&self) -> &World {
        &self.process.world
    }

    fn is_open(&self) -> bool {
        *self.open.get() && self.process.is_alive()
    }

    fn tell(self: &Arc<Self>, arrive: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let link = self.clone();
        self.down.send(&self.world().time, move || _ = link.is_open().then(|| arrive(&link)));
    }

    fn attach((link, running): (Arc<Self>, Vec<TurnOrder>)) {
        link.tell(|link| {
            link.world().agent.turns.get().retain(|turn, _| running.iter().any(|order| order.turn == *turn));
            running.into_iter().for_each(|order| link.offer(order));
        });
    }

    fn offer(self: &Arc<Self>, order: TurnOrder) {
        let (Process { office, switchboard, .. }, agent) = (&*self.process, &self.world().agent);
        let (name, given_to) = (order.turn.clone(), order.given_to.clone());
        let begin = || {
            let turn = Arc::new(Turn { mail: office.mail(order.entry, order.fetched)?, order });
            let channel = switchboard.channel(&turn.mail.channel)?;
            channel.brief(&turn)?;
            self.told.get().insert(name.clone(), turn.clone());
            channel.turn_began(&turn);
            Ok::<_, Failure>(())
        };
        if let Err(failure) = begin() {
            agent.turns.get().entry(name.clone()).and_modify(|acts| *acts = [Act::End(TurnEnd::Lost)].into());
            return office.post(move |engine| engine.end_turn(&name, TurnEnd::Error(failure.message)));
        }
        agent.turns.get().entry(name.clone()).or_insert_with(|| {
            if given_to.is_some_and(|boot| boot != agent.boot()) {
                return [Act::End(TurnEnd::Lost)].into();
            }
            assert!(agent.began.get().insert(name.clone()), "turn {name} was run twice");
            script(self.world(), &name)
        });
        self.go_on(name);
    }

    fn forget(&self, turn: &str, outcome: Option<Outcome>) {
        if let Some(turn) = self.told.get().remove(turn) {
            self.process.switchboard.channel(&turn.mail.channel).unwrap().turn_ended(&turn, outcome);
        }
    }

    /// Sends the turn's first unanswered request, after some thought.
    fn go_on(self: &Arc<Self>, turn: String) {
        let (link, time) = (self.clone(), &self.world().time);
        time.after(time.pick(&[0, time.latency(), time.roll(0..=3 * SECOND)]), move || {
            let act = link.world().agent.turns.get().get(&turn).and_then(|acts| acts.front().cloned());
            if let Some(act) = act.filter(|_| link.is_open()) {
                link.clone().up.send(&link.process.clone().world.time, move || link.request(turn, act));
            }
        });
    }

    fn request(self: &Arc<Self>, turn: String, act: Act) {
        let (office, name, asked) = (&self.process.office, turn.clone(), act.clone());
        let link = Arc::downgrade(self);
        let answer = move |taken: bool| {
            link.upgrade().into_iter().for_each(|link| {
                let (turn, act) = (turn.clone(), asked.clone());
                link.tell(move |link| link.answered(turn, act, taken));
            });
        };
        let permit = office.reserve(0);
        match act {
            Act::Tool => office.post_then(permit, move |engine| engine.tool_ran(&name).is_ok(), answer),
            Act::End(end) => {
                office.post_then(permit, move |engine| engine.end_turn(&name, end), move |()| answer(true))
            }
            Act::Reply(index, text) => {
                let Some(turn) = self.told.get().get(&name).cloned() else { return answer(false) };
                let channel = self.process.switchboard.channel(&turn.mail.channel).unwrap();
                let letter = channel.reply(&turn, Message::new(&text).unwrap()).unwrap();
                office.post_then(permit, move |engine| engine.reply(&name, index, letter).is_ok(), answer);
            }
        }
    }

    fn answered(self: &Arc<Self>, turn: String, act: Act, taken: bool) {
        let agent = &self.world().agent;
        match (act, taken) {
            (Act::End(_), _) | (_, false) => return drop(agent.turns.get().remove(&turn)),
            (Act::Tool, true) => _ = agent.ran_tool.get().insert(turn.clone()),
            (Act::Reply(_, text), true) => self.world().promise(&text),
        }
        agent.turns.get().get_mut(&turn).map(VecDeque::pop_front);
        self.go_on(turn);
    }
}

/// Only in the storm does a turn fail, or never end.
fn script(world: &World, turn: &str) -> VecDeque<Act> {
    let time = &world.time;
    let mut acts: VecDeque<_> = time.chance(20).then_some(Act::Tool).into_iter().collect();
    let end = if time.mishap(25) { time.pick(&["error", "error", "silent", "hang"]) } else { "done" };
    let replies = time.pick(if end == "done" { &[1, 1, 2, 3] } else { &[0, 0, 0, 1] });
    acts.extend((0..replies).map(|index| Act::Reply(index, world.text())));
    match end {
        "done" => acts.push_back(Act::End(TurnEnd::Done)),
        "error" => acts.push_back(Act::End(TurnEnd::Error("the model failed".into()))),
        "silent" => {
            world.agent.chose_silence.get().insert(turn.into());
            acts.push_back(Act::End(TurnEnd::Silent));
        }
        _ => {}
    }
    acts
}
