//! The seeded runs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::timeline::Timeline;
use crate::world::{Sabotage, Tally, World};

const USUAL_SEEDS: u64 = 300;

#[test]
fn every_promise_holds() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    if let Some(seed) = number("SIM_SEED") {
        let (result, trace) = run(seed, None, true);
        println!("{}", trace.join("\n"));
        return drop(result.unwrap());
    }
    let (mut total, mut failures) = (Tally::new(), Vec::new());
    let first = number("SIM_FROM").unwrap_or(0);
    for seed in first..first + number("SIM_SEEDS").unwrap_or(USUAL_SEEDS) {
        match run(seed, None, false).0 {
            Ok(tally) => tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count),
            Err(why) => failures.push(format!("SIM_SEED={seed}: {why}")),
        }
    }
    total.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
    // A listed failure keeps the promises too, so make sure that they are not kept by failing.
    for channel in ["fmsg", "ama2"] {
        let all: u64 =
            total.iter().filter(|(it, _)| it.starts_with(&format!("{channel} mail"))).map(|it| it.1).sum();
        assert!(total[&format!("{channel} mail answered")] > all / 2, "most {channel} mail went unanswered");
    }
    for what in ["power cuts", "failed starts", "compactions", "failed compactions", "approvals approved"] {
        assert!(total.contains_key(what), "the runs had no {what}");
    }
}

#[test]
fn a_seed_replays_to_the_same_trace() {
    let traces = |_| (0..8).map(|seed| run(seed, None, true).1).collect::<Vec<_>>();
    let [first, second] = [(); 2].map(traces);
    first.iter().flatten().zip(second.iter().flatten()).for_each(|(one, other)| assert_eq!(one, other));
    assert!(first == second && first[0] != first[1]);
}

#[test]
fn acknowledging_before_the_fsync_is_caught() {
    assert_caught(Sabotage::AcknowledgeBeforeSync, "was acknowledged, and is lost");
}

#[test]
fn forgetting_a_draft_id_is_caught() {
    assert_caught(Sabotage::ForgetDraftId, "arrived 2 times");
}

fn assert_caught(sabotage: Sabotage, complaint: &str) {
    let caught = |seed: &u64| run(*seed, Some(sabotage), false).0.is_err_and(|why| why.contains(complaint));
    let seed = (0..USUAL_SEEDS).find(caught).expect("some seed shows it");
    println!("caught by seed {seed}");
    run(seed, None, false).0.expect("the same seed passes without the sabotage");
}

fn run(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> (Result<Tally, String>, Vec<String>) {
    let time = Timeline::new(seed, traced);
    let result = catch_unwind(AssertUnwindSafe(|| {
        let world = World::new(time.clone(), sabotage);
        world.run();
        world.end();
        world.tally.set(Tally::new())
    }));
    let why = |panic: Box<dyn std::any::Any + Send>| {
        panic.downcast_ref::<&str>().map(|why| why.to_string()).or(panic.downcast_ref().cloned()).unwrap()
    };
    (result.map_err(why), time.finish())
}
