//! The promises, judged by what the peers hold and what the agent and the callers were told.

use std::collections::{BTreeMap, BTreeSet};

use clawpost::engine::{Engine, EntryId, Outcome, Standing};
use clawpost::ledger::{self, FILE};
use fakes::ama2::Stage;

use crate::disk::Drive;
use crate::fmsg::US;
use crate::journal::{Story, marks, marks_of};
use crate::world::{Due, World};

pub fn acknowledged_is_stored(world: &World) {
    let journal = world.journal.get();
    let (story, lost) = (journal.story(), "was acknowledged, and is lost");
    for (channel, id, _) in world.expected.get().iter() {
        let entries = story.entries_of(channel, id);
        let (taken, ended) = match *channel {
            "fmsg" => (false, world.fmsg.remote.with(|core| core.is_read(id.parse().unwrap(), US))),
            _ => {
                let delivery = world.ama2.remote.with(|core| core.delivery(id));
                (delivery.accepted_at.is_some(), delivery.completions > 0)
            }
        };
        let is_over = |entry: &EntryId| story.ending(*entry).is_some() || story.mail[entry].detached;
        assert!(!taken || !entries.is_empty(), "{channel} message {id} {lost}");
        assert!(!ended || entries.iter().any(is_over), "the end of {channel} message {id} {lost}");
    }
    let stored: BTreeSet<_> = story.letters.values().flat_map(|(letter, _)| marks_of(letter)).collect();
    if let Some(mark) = world.promised.get().difference(&stored).next() {
        panic!("text {mark} {lost}");
    }
    for id in world.callers.asked.get().iter() {
        assert!(story.approvals.contains_key(&**id), "request {id} {lost}");
    }
    for (id, outcome) in world.callers.decisions.get().iter() {
        assert_eq!(story.ending(story.approvals[&**id]), Some(*outcome), "the answer to {id} {lost}");
    }
    for (id, ticket) in world.callers.collections.get().iter() {
        let collectors = story.collectors.get(&story.approvals[&**id]);
        assert_eq!(collectors, Some(&vec![*ticket]), "the collection of {id} {lost}, or happened twice");
    }
}

/// Does nothing while some record is on its way to the disk.
pub fn replay_equals_life(world: &World) {
    let journal = world.journal.get();
    let (story, entries) = (journal.story(), journal.entries());
    let compare = |live: &Engine| {
        let mut replayed = Engine::new(world.settings.limits.clone(), live.now());
        let copy = Drive::holding(0, FILE, &world.drive.files()[FILE]);
        ledger::scan(&copy.mount(), |line| replayed.replay(line).map(drop)).unwrap();
        for &entry in &entries {
            // An ended entry that the daemon has forgotten can still be in the file.
            match (live.standing(entry), replayed.standing(entry)) {
                (None, Some(Standing::Ended { needs_attention: false, .. })) => {}
                (live, replayed) => assert_eq!(live, replayed, "entry {entry} differs after replay"),
            }
        }
        assert_eq!(memory(live, &story), memory(&replayed, &story), "the tables differ after replay");
        world.count("replays compared");
    };
    world.process().map(|process| process.at_rest(compare));
}

pub fn at_the_end(world: &World) {
    acknowledged_is_stored(world);
    let journal = world.journal.get();
    let story = journal.story();
    let hooks = world.hooks.with(|core| core.runs()).into_iter().map(|run| run.message().to_owned());
    let texts = world.fmsg.received().into_iter().chain(world.ama2.received()).chain(hooks);
    let arrived: Vec<_> = texts.flat_map(|text| marks(&text).collect::<Vec<_>>()).collect();

    each_entry_ends_once(world, &story, &journal.entries());
    each_text_arrives_once(&story, &arrived);
    world
        .expected
        .get()
        .iter()
        .for_each(|(channel, id, due)| has_one_answer(world, &story, channel, id, *due));
    order_holds(&story, &arrived);
    let decided: BTreeSet<_> = world.callers.decisions.get().iter().map(|(id, _)| id.clone()).collect();
    assert_eq!(decided.len(), world.callers.decisions.get().len(), "an approval was decided twice");
    assert_eq!(world.fmsg.remote.with(|core| core.violations()), [""; 0], "the fmsg host was misused");
    let mut violations = world.ama2.remote.with(|core| core.violations());
    // Both follow from a lost socket or a crash. The server takes such a frame, or calls it stale.
    violations.retain(|it| !it.contains(" names attempt ") && !it.ends_with("before delivery.accepted"));
    assert_eq!(violations, [""; 0], "the AMA2 backend was misused");
}

fn each_entry_ends_once(world: &World, story: &Story, entries: &[EntryId]) {
    let process = world.process().unwrap();
    for &entry in entries {
        let endings = story.endings.get(&entry).cloned().unwrap_or_default();
        let [outcome] = endings[..] else { panic!("entry {entry} has the endings {endings:?}") };
        match process.at_rest(|engine| engine.standing(entry)).unwrap() {
            Some(Standing::Ended { outcome: listed, .. }) => assert_eq!(listed, outcome, "entry {entry}"),
            None if world.settings.limits.history < entries.len() * 10 => {}
            other => panic!("entry {entry} ended {outcome}, and is listed as {other:?}"),
        }
        let kind = match (story.mail.get(&entry), story.letters.get(&entry)) {
            (Some(mail), _) => format!("{} mail", mail.channel),
            (_, Some((letter, _))) => format!("{} letters", letter.channel),
            _ => "approvals".into(),
        };
        world.count(&format!("{kind} {outcome}"));
    }
}

fn each_text_arrives_once(story: &Story, arrived: &[u64]) {
    let mut fates = BTreeMap::<u64, Vec<Outcome>>::new();
    for (entry, (letter, _)) in &story.letters {
        marks_of(letter).for_each(|mark| fates.entry(mark).or_default().extend(story.ending(*entry)));
    }
    assert!(arrived.iter().all(|mark| fates.contains_key(mark)), "a text left before it was stored");
    for (mark, fates) in fates {
        let copies = arrived.iter().filter(|other| **other == mark).count();
        assert!(copies <= 1, "text {mark} arrived {copies} times");
        assert!(copies == 1 || !fates.iter().any(|fate| fate.has_left()), "text {mark} never arrived");
    }
    for (entry, (letter, _)) in &story.letters {
        let was_retried = story.letters.values().any(|(other, _)| other.retry_of == Some(*entry));
        let certainly_stayed = matches!(story.ending(*entry), Some(Outcome::Failed | Outcome::Expired));
        let left = marks_of(letter).last().is_some_and(|mark| arrived.contains(&mark));
        assert!(
            !(certainly_stayed && left) || was_retried,
            "letter {entry} arrived, and is listed as unsent"
        );
    }
}

fn has_one_answer(world: &World, story: &Story, channel: &str, id: &str, due: Due) {
    let (entries, message) = (story.entries_of(channel, id), format!("{channel} message {id}"));
    let Some(outcome) = entries.last().and_then(|entry| story.ending(*entry)) else {
        let given_up =
            channel == "ama2" && world.ama2.remote.with(|it| it.delivery(id)).stage == Stage::Exhausted;
        assert!(given_up && due == Due::Turn, "{message} was never taken");
        return world.count("AMA2 deliveries that the server gave up before we stored them");
    };
    let turns: Vec<_> =
        story.turns.iter().filter(|(it, _)| entries.contains(it)).map(|(_, it)| *it).collect();
    let replies = |turn| story.letters.iter().filter(move |(_, (_, writer))| *writer == Some(turn));
    for &earlier in turns.iter().rev().skip(1) {
        assert!(replies(earlier).next().is_none(), "{message} was run again after it was answered");
        assert!(!world.agent.ran_tool.get().contains(earlier), "{message} was run again after a tool");
    }
    let fates: Vec<_> =
        turns.iter().flat_map(|turn| replies(turn)).map(|(it, _)| story.ending(*it)).collect();
    let is_right = match (due, outcome) {
        (Due::Turn | Due::Answer, Outcome::Answered) => {
            !fates.is_empty() && fates.iter().all(|fate| *fate == Some(Outcome::Sent))
        }
        (Due::Turn, Outcome::Silent) => {
            fates.is_empty() && turns.iter().any(|turn| world.agent.chose_silence.get().contains(*turn))
        }
        (Due::Turn, other) => other.is_trouble() || other == Outcome::Dropped,
        (Due::Silence, Outcome::Silent)
        | (Due::Denial, Outcome::Denied)
        | (Due::Ruling, Outcome::Answered) => turns.is_empty(),
        _ => false,
    };
    assert!(is_right, "{message} was due {due:?}, and ended {outcome} with the replies {fates:?}");
}

fn order_holds(story: &Story, arrived: &[u64]) {
    let (mut turns, mut ids, mut lanes) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (entry, _) in &story.turns {
        let mail = story.mail[entry];
        let earlier = turns.insert((&mail.conversation, mail.detached), entry);
        assert!(earlier <= Some(entry), "entry {entry} had its turn out of order");
        if mail.channel == "fmsg" && mail.retry_of.is_none() {
            let id: u64 = mail.reference.parse().unwrap();
            assert!(
                ids.insert(&mail.conversation, id) <= Some(id),
                "fmsg message {id} was taken out of order"
            );
        }
    }
    // A letter that we gave up on can still be on its way.
    for (entry, (letter, _)) in story.letters.iter().filter(|(it, _)| story.ending(**it).unwrap().has_left())
    {
        for mark in marks_of(letter).filter(|_| letter.retry_of.is_none()) {
            let place = arrived.iter().position(|other| *other == mark);
            let earlier = lanes.insert((&letter.channel, &letter.lane), place).flatten();
            assert!(earlier < place, "text {mark} of letter {entry} arrived out of order");
        }
    }
}

/// What the engine remembers beside its entries.
fn memory(engine: &Engine, story: &Story) -> Vec<String> {
    let report = engine.report();
    let channels = report.channels.iter().map(|(name, it)| {
        format!("{name} {:?} {:?}", (it.waiting, it.running, it.outbox, it.asking), it.totals)
    });
    let tables = story.tables.iter().map(|name| {
        let ids: Vec<_> = engine.ids(name).into_iter().flat_map(|set| set.iter()).collect();
        format!("{name} {ids:?} {:?}", engine.notes().all(name).collect::<Vec<_>>())
    });
    let priors = story.mail.values().flat_map(|mail| &mail.key).map(|key| format!("{:?}", engine.prior(key)));
    let pending = engine
        .pending_approvals()
        .map(|it| format!("{:?}", engine.approval(engine.approval_id(it).unwrap())));
    channels.chain(tables).chain(priors).chain(pending).chain(engine.owners().iter().cloned()).collect()
}
