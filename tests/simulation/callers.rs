//! Programs that send, notify and ask; an owner who answers; and an operator who meddles.

use std::collections::BTreeMap;
use std::sync::Arc;

use clawpost::engine::{Answer, Engine, EntryId, HOUR, Letter, Outcome, Question, SECOND, Standing};
use clawpost::failure::Failure;
use clawpost::ledger::Millis;
use clawpost::office::{Asking, Notice, send_key};

use crate::fmsg;
use crate::process::Process;
use crate::timeline::Slot;
use crate::world::World;

#[derive(Default)]
pub struct Callers {
    /// Requests that are repeated until they get an answer, with when each was first made.
    unanswered: Slot<BTreeMap<u64, (Millis, Request)>>,
    /// By request id: each answer that was said to stand, and each ticket that got the decision.
    pub decisions: Slot<Vec<(String, Outcome)>>,
    pub collections: Slot<Vec<(String, u64)>>,
    pub asked: Slot<Vec<String>>,
}

/// False if it is to be tried again.
type Request = Arc<dyn Fn(&Arc<Process>) -> bool + Send + Sync>;

impl Callers {
    pub fn are_done(&self) -> bool {
        self.unanswered.get().is_empty()
    }

    /// Nobody waits longer than an hour.
    pub fn repeat_all(&self, process: &Arc<Process>) {
        self.unanswered.get().retain(|_, (since, _)| process.world.time.now() < *since + HOUR);
        self.unanswered.get().keys().for_each(|number| try_later(process, *number, 0));
    }
}

pub fn notify(world: &Arc<World>) {
    let (route, text, key) = (route(world), world.text(), world.number().to_string());
    insist(world, move |process| {
        let notice = Notice { body: text.clone(), key: Some(key.clone()), ..Notice::default() };
        let letter =
            Letter { key: Some(send_key("notice", &key, &[&text])), ..letter(process, route, &notice) };
        process.office.call(move |engine| engine.post(letter))??;
        process.world.promise(&text);
        Ok(())
    });
}

pub fn ask(world: &Arc<World>) {
    let (route, key) = (route(world), world.number());
    let (title, timeout) = (format!("Deploy [[{key}]]?"), world.time.pick(&[100, 5 * SECOND, 60 * SECOND]));
    insist(world, move |process| {
        let (world, id) = (&process.world, format!("q{}", process.world.number()));
        let asking = Some(Asking { id: id.clone(), ..Asking::default() });
        let letter = letter(process, route, &Notice { title: title.clone(), asking, ..Notice::default() });
        let (channel, key) = (route.into(), Some(key));
        let question = Question { id, channel, key, timeout, title: title.clone(), ..Question::default() };
        let id = process.office.call(move |engine| {
            let entry = engine.ask(question, letter)?.entry().unwrap();
            Ok::<_, Failure>(engine.approval_id(entry).unwrap().to_owned())
        })??;
        world.promise(&title);
        world.callers.asked.get().push(id.clone());
        for approved in [true, false, world.time.chance(50)] {
            let (world, id, title) = (world.clone(), id.clone(), title.clone());
            process.world.time.after(world.time.roll(0..=8 * SECOND), move || {
                if world.time.chance(60) {
                    fmsg::rule_on(&world, &title, if approved { "Approve" } else { "deny" });
                }
                world.time.clone().after(world.time.latency(), move || answer(&world, id, approved));
            });
        }
        Ok(())
    });
}

/// Whoever answers also tries to collect the decision, each under a ticket of their own.
fn answer(world: &Arc<World>, id: String, approved: bool) {
    let ticket = world.number();
    insist(world, move |process| {
        let (callers, one, other) = (&process.world.callers, id.clone(), id.clone());
        let answer = Answer { approved, by: "the owner".into(), ..Answer::default() };
        if let Ok(decision) = process.office.call(move |engine| engine.answer(&one, answer))? {
            callers.decisions.get().push((id.clone(), decision.outcome));
        }
        let record = process.office.call(move |engine| engine.collect(&other, ticket))??;
        callers.collections.get().push((id.clone(), ticket));
        let read = process.office.read(record).map(drop);
        assert!(!read.as_ref().is_err_and(Failure::is_final), "the decision on {id} is gone: {read:?}");
        read
    });
}

/// Retries or drops an entry. One that is `uncertain` may have had its effect, so it is left alone.
pub fn meddle(process: &Arc<Process>) {
    let (world, office) = (&process.world, &process.office);
    let entries = world.journal.get().entries();
    let Some(entry) = (!entries.is_empty()).then(|| world.time.pick(&entries)) else { return };
    if world.time.chance(25) {
        return office.post(move |engine| _ = engine.discard(entry));
    }
    let is_safe = |engine: &Engine, entry| {
        !matches!(engine.standing(entry), Some(Standing::Ended { outcome: Outcome::Uncertain, .. }))
    };
    let newest_troubled =
        move |engine: &mut Engine| entries.into_iter().filter(|it| needs_attention(engine, *it)).max();
    let Ok(entry) = office.call(newest_troubled).map(|troubled| troubled.unwrap_or(entry)) else { return };
    if let Ok(original) = office.original(entry) {
        office.post(move |engine| _ = is_safe(engine, entry).then(|| engine.retry(entry, original)));
    }
}

pub fn needs_attention(engine: &Engine, entry: EntryId) -> bool {
    matches!(engine.standing(entry), Some(Standing::Ended { needs_attention: true, .. }))
}

fn route(world: &World) -> &'static str {
    world.time.pick(&["fmsg", "hooks", if world.ama2.has_rest { "ama2" } else { "hooks" }])
}

fn letter(process: &Process, route: &str, notice: &Notice) -> Letter {
    process.switchboard.channel(route).unwrap().announce(None, None, notice).unwrap()
}

fn insist(world: &World, request: impl Fn(&Arc<Process>) -> Result<(), Failure> + Send + Sync + 'static) {
    let request =
        Arc::new(move |process: &Arc<Process>| request(process).err().is_none_or(|it| it.is_final()));
    let number = world.number();
    world.callers.unanswered.get().insert(number, (world.time.now(), request));
    world.process().inspect(|process| try_later(process, number, 0));
}

fn try_later(process: &Arc<Process>, number: u64, delay: Millis) {
    process.after(delay + process.world.time.latency(), move |process| {
        let unanswered = &process.world.callers.unanswered;
        let request = unanswered.get()[&number].1.clone();
        match request(process) {
            true => _ = unanswered.get().remove(&number),
            false => try_later(process, number, 5 * SECOND),
        }
    });
}
