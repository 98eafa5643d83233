//! What takes hours or days on a real clock.

use std::time::Duration;

use clawpost::engine::{
    Accepted, Admission, Arrival, DAY, Ending, Engine, EntryId, HOUR, Letter, MINUTE, Mail, Outcome, Prior,
    Question, SECOND, Standing, TurnEnd,
};
use clawpost::failure::{Class, Failure};
use clawpost::office::send_key;

use crate::bench::{Bench, CHANNEL, letter, mail};
use crate::timeline::START;

#[test]
fn of_200_unsent_replies_the_old_expire_and_the_rest_leave_in_order_within_the_rate() {
    let mut bench = Bench::new(|limits| limits.channels.get_mut(CHANNEL).unwrap().turns_per_thread = 0);
    let mut replies = Vec::new();
    for id in 0..200 {
        if id == 80 {
            bench.restart_at(START + 36 * HOUR);
            bench.link();
        }
        let peer = (id % 10).to_string();
        bench.admit(mail(id, &peer));
        replies.push((bench.answer(&peer), peer));
    }
    let (old, fresh) = replies.split_at(80);
    bench.restart_at(START + 60 * HOUR);
    assert_eq!(bench.troubled(), Vec::from_iter(old.iter().map(|reply| reply.0)));
    assert!(old.iter().all(|(reply, _)| bench.outcome(*reply) == Some(Outcome::Expired)));

    // The peer takes 50 a minute.
    let mut taken = Vec::new();
    for minute in 1..=3 {
        let mut refused = 0;
        while let Some(entry) = bench.sends.pop_front() {
            let slow_down = Failure::new(Class::RetryRate, "slow down");
            if taken.len() < 50 * minute {
                taken.push(entry);
                deliver(&mut bench, entry, Ok(()));
            } else {
                refused += 1;
                deliver(
                    &mut bench,
                    entry,
                    Err(Failure { retry_after: Some(Duration::from_secs(60)), ..slow_down }),
                );
            }
        }
        bench.pass(MINUTE - 1);
        assert!(refused <= 10 && bench.sends.is_empty(), "it went on sending when told to wait");
        bench.pass(1);
    }
    assert_eq!(taken.len(), fresh.len());
    for peer in (0..10).map(|peer| peer.to_string()) {
        let theirs: Vec<_> = fresh.iter().filter(|reply| reply.1 == peer).map(|reply| reply.0).collect();
        assert!(taken.iter().filter(|entry| theirs.contains(entry)).eq(&theirs));
    }
}

#[test]
fn a_loop_just_under_the_minutes_budget_is_ended_by_the_hours() {
    let mut bench = Bench::new(|_| ());
    let (mut answered, mut last_turns) = (Vec::new(), Vec::new());
    // Seven a minute for three hours, from a peer that goes on whatever it is told.
    for id in 0..7 * 180 {
        if id % 100 == 99 {
            if id % 200 == 99 {
                bench.call(Engine::request_compaction);
            }
            bench.restart_at(bench.now());
            bench.link();
        }
        let entry = bench.admit(mail(id, "bot"));
        if let Some(turn) = bench.turns.front() {
            last_turns.extend(turn.last.then_some(id));
            answered.push((id, bench.now()));
            answer_and_deliver(&mut bench, "bot");
        } else {
            assert_eq!(bench.outcome(entry), Some(Outcome::Suppressed));
        }
        bench.pass(MINUTE / 7 + 1);
    }
    assert_eq!((last_turns[0], answered[119].0), (119, 119));
    assert!(answered.windows(121).all(|turns| turns[120].1 - turns[0].1 >= HOUR));
    assert_eq!(answered.len(), 3 * 120);
    bench.admit(mail(u64::MAX, "someone else"));
    assert_eq!(bench.turns.len(), 1);
}

#[test]
fn the_circuit_opens_probes_with_one_letter_and_closes() {
    let mut bench = Bench::new(|_| ());
    let is_open = |bench: &mut Bench| bench.call(|engine| engine.is_cooling_down(CHANNEL));
    let fail_next = |bench: &mut Bench| {
        let entry = bench.sends.pop_front().unwrap();
        deliver(bench, entry, Err(Failure::transient("down")));
    };
    post(&mut bench, "alone");
    for _ in 0..8 {
        fail_next(&mut bench);
        assert!(!is_open(&mut bench), "one bad letter opened it");
        while bench.sends.is_empty() {
            bench.pass(SECOND);
        }
    }
    (0..4).for_each(|lane| _ = post(&mut bench, &lane.to_string()));
    (0..5).for_each(|_| fail_next(&mut bench));
    post(&mut bench, "later");
    for probe_fails in [true, true, false] {
        bench.pass(30 * SECOND - 1);
        assert!(is_open(&mut bench) && bench.sends.is_empty());
        bench.pass(1);
        assert_eq!(bench.sends.len(), 1);
        probe_fails.then(|| fail_next(&mut bench));
    }
    let probe = bench.sends.pop_front().unwrap();
    deliver(&mut bench, probe, Ok(()));
    assert_eq!((is_open(&mut bench), bench.sends.len()), (false, 5));
}

#[test]
fn a_send_key_lasts_a_week_through_restarts_and_compaction() {
    let mut bench = Bench::new(|_| ());
    let send = |bench: &mut Bench, text: &str| {
        let key = Some(send_key("caller", "nightly", &[text]));
        bench.call(|engine| engine.post(Letter { key, ..letter("owner", text) }))
    };
    let first = send(&mut bench, "Done").unwrap().entry().unwrap();
    deliver(&mut bench, first, Ok(()));
    for day in 1..=7 {
        bench.restart_at(START + day * DAY);
        bench.call(Engine::request_compaction);
        assert_eq!(send(&mut bench, "Done"), Ok(Accepted::Repeat(Some(first))), "day {day}");
        assert_eq!(send(&mut bench, "Other").unwrap_err().class, Class::Validation);
    }
    bench.pass(DAY);
    assert!(matches!(send(&mut bench, "Other"), Ok(Accepted::New(_))));
}

#[test]
fn bodies_go_after_a_day_listings_after_a_week_and_ids_never() {
    let mut bench = Bench::new(|limits| limits.turn_attempts = 1);
    let answered = bench.admit(mail(1, "alice"));
    answer_and_deliver(&mut bench, "alice");
    let failed = bench.admit(mail(2, "alice"));
    end_turn(&mut bench, TurnEnd::Error("no model".into()));
    let bodies =
        |bench: &Bench| ["text of 1.", "an answer", "text of 2."].map(|it| bench.ledger().contains(it));

    bench.pass(DAY - MINUTE);
    assert_eq!(bodies(&bench), [true; 3]);
    bench.pass(HOUR + MINUTE);
    // What went wrong keeps its body, so that it can be retried.
    assert_eq!(bodies(&bench), [false, false, true]);
    bench.restart_at(START + 7 * DAY - MINUTE);
    assert_eq!(
        [answered, failed].map(|it| bench.outcome(it)),
        [Some(Outcome::Answered), Some(Outcome::Failed)]
    );
    bench.pass(2 * HOUR);
    assert_eq!((bodies(&bench), bench.outcome(answered), bench.outcome(failed)), ([false; 3], None, None));
    bench.restart_at(START + 1000 * DAY);
    for id in [1, 2] {
        let again = bench.call(|engine| engine.admit(mail(id, "alice"), Arrival::Live));
        assert_eq!(again, Admission::Repeat(Prior::Done));
    }
}

#[test]
fn dropped_mail_stays_open_and_keeps_its_body_while_a_reply_to_it_is_unsent() {
    let mut bench = Bench::new(|limits| limits.keep_bodies = 0);
    let entry = bench.admit(mail(1, "alice"));
    let turn = bench.turns.pop_front().unwrap().turn;
    let reply = bench.call(|engine| engine.reply(&turn, 0, letter("alice", "an answer"))).unwrap();
    bench.call(|engine| engine.discard(entry)).unwrap();
    bench.call(Engine::request_compaction);
    assert!(bench.office.mail(entry, None).unwrap().body.is_some());
    assert_eq!(bench.outcome(entry), None);
    deliver(&mut bench, reply.entry().unwrap(), Ok(()));
    bench.call(Engine::request_compaction);
    assert!(bench.office.mail(entry, None).unwrap().body.is_none());
    assert_eq!(bench.outcome(entry), Some(Outcome::Dropped));
}

#[test]
fn history_is_bounded_and_neither_answers_nor_denials_push_out_a_failure() {
    let mut bench =
        Bench::new(|limits| (limits.history, limits.compact_after, limits.turn_attempts) = (20, 20, 1));
    let failed = bench.admit(mail(0, "alice"));
    end_turn(&mut bench, TurnEnd::Error("no model".into()));
    let (mut entries, mut largest) = (Vec::new(), [0; 2]);
    for id in 1..=400 {
        entries.push(bench.admit(mail(2 * id, "bob")));
        entries.push(answer_and_deliver(&mut bench, "bob"));
        let ending = Some(Ending::new(Outcome::Denied, ""));
        entries.push(bench.admit(Mail { ending, ..mail(2 * id + 1, "stranger") }));
        bench.pass(MINUTE);
        let half = &mut largest[usize::from(id > 200)];
        *half = bench.ledger().len().max(*half);
    }
    bench.restart_at(bench.now());
    assert_eq!(entries.iter().filter_map(|entry| bench.outcome(*entry)).count(), 20 + 2);
    assert_eq!(bench.troubled(), [failed]);
    assert!(largest[1] < largest[0] + 400 * 16, "the ledger grows with the mail: {largest:?}");
}

#[test]
fn a_deadline_runs_only_while_an_agent_is_linked() {
    let mut bench = Bench::new(|limits| limits.turn_attempts = 1);
    let entry = bench.admit(mail(1, "alice"));
    bench.pass(29 * MINUTE);
    bench.call(Engine::unlink);
    bench.pass(5 * HOUR);
    bench.restart_at(bench.now() + DAY);
    bench.pass(5 * HOUR);
    bench.link();
    bench.pass(30 * MINUTE - 1);
    assert_eq!(bench.call(|engine| engine.standing(entry)), Some(Standing::Running));
    bench.pass(1);
    assert_eq!(bench.outcome(entry), Some(Outcome::Failed));
}

#[test]
fn mail_whose_turn_has_begun_does_not_expire_under_it() {
    let mut bench = Bench::new(|_| ());
    bench.call(Engine::unlink);
    let entry = bench.admit(mail(1, "alice"));
    bench.restart_at(START + 7 * DAY - MINUTE);
    bench.link();
    bench.pass(10 * MINUTE);
    answer_and_deliver(&mut bench, "alice");
    assert_eq!(bench.outcome(entry), Some(Outcome::Answered));
}

#[test]
fn a_letter_whose_file_was_refused_is_listed_although_a_crash_came_before_its_last_part() {
    let mut bench = Bench::new(|_| ());
    let mut letter = letter("owner", "a file");
    letter.parts.push(letter.parts[0].clone());
    let entry = bench.call(|engine| engine.post(letter)).unwrap().entry().unwrap();
    bench.call(|engine| engine.part_sent(entry, "1".into(), Some("the file was refused".into())));
    bench.restart_at(START);
    bench.call(|engine| engine.part_sent(entry, "2".into(), None));
    deliver(&mut bench, entry, Ok(()));
    assert_eq!(bench.troubled(), [entry]);
}

#[test]
fn failed_mail_is_tried_again_by_the_operator_or_by_its_network_and_never_by_both() {
    for operator_is_first in [true, false] {
        let mut bench = Bench::new(|limits| limits.turn_attempts = 1);
        let delivery = || Mail { redelivered: true, ..mail(1, "alice") };
        let failed = bench.admit(delivery());
        end_turn(&mut bench, TurnEnd::Error("no model".into()));
        let mut taken = Vec::new();
        for by_operator in [operator_is_first, !operator_is_first] {
            let original = bench.office.original(failed).unwrap();
            taken.push(bench.call(|engine| match by_operator {
                true => engine.retry(failed, original).is_ok(),
                false => matches!(engine.admit(delivery(), Arrival::Backlog), Admission::Queued(_)),
            }));
            bench.restart_at(START);
        }
        assert_eq!(taken, [true, false]);
    }
}

#[test]
fn a_clock_set_back_a_year_leaves_nothing_waiting_for_that_year() {
    let (mut bench, [waiting, unsent, approval]) = with_unfinished_work();
    bench.restart_at(START - 365 * DAY);
    assert_eq!(bench.sends.front(), Some(&unsent));
    bench.link();
    bench.pass(MINUTE);
    assert_eq!(bench.turns.front().map(|turn| turn.entry), Some(waiting), "its budget is back");
    bench.pass(HOUR);
    assert_eq!(bench.outcome(approval), Some(Outcome::Expired));
}

#[test]
fn a_clock_set_forward_a_year_lists_what_expires_and_answers_nothing_again() {
    let (mut bench, entries) = with_unfinished_work();
    bench.restart_at(START + 365 * DAY);
    bench.link();
    assert!(bench.turns.is_empty() && bench.sends.is_empty());
    assert_eq!(entries.map(|entry| bench.outcome(entry)), [Some(Outcome::Expired); 3]);

    bench.restart_at(START + MINUTE);
    bench.link();
    assert_eq!(
        bench.call(|engine| engine.admit(mail(0, "alice"), Arrival::Live)),
        Admission::Repeat(Prior::Done)
    );
    let original = bench.office.original(entries[0]).unwrap();
    let again = bench.call(|engine| engine.retry(entries[0], original)).unwrap();
    bench.pass(MINUTE);
    assert_eq!(bench.turns.front().map(|turn| turn.entry), Some(again));
}

/// Mail that waits for a spent budget, a letter that has not left, and an approval with an hour to go.
fn with_unfinished_work() -> (Bench, [EntryId; 3]) {
    let mut bench = Bench::new(|_| ());
    let waiting = (0..9).map(|id| bench.admit(mail(id, "alice"))).max().unwrap();
    (0..8).for_each(|_| _ = answer_and_deliver(&mut bench, "alice"));
    assert!(bench.turns.is_empty());
    let unsent = post(&mut bench, "owner");
    let question = Question { id: "q".into(), channel: CHANNEL.into(), timeout: HOUR, ..Question::default() };
    let approval = bench.call(|engine| engine.ask(question, letter("owner", "Deploy?"))).unwrap();
    (bench, [waiting, unsent, approval.entry().unwrap()])
}

fn post(bench: &mut Bench, lane: &str) -> EntryId {
    bench.call(|engine| engine.post(letter(lane, "a notice"))).unwrap().entry().unwrap()
}

fn deliver(bench: &mut Bench, entry: EntryId, result: Result<(), Failure>) {
    bench.sends.retain(|other| *other != entry);
    bench.call(|engine| engine.sent(entry, result.map(|()| Ending::new(Outcome::Sent, ""))));
}

fn answer_and_deliver(bench: &mut Bench, lane: &str) -> EntryId {
    let reply = bench.answer(lane);
    deliver(bench, reply, Ok(()));
    reply
}

fn end_turn(bench: &mut Bench, end: TurnEnd) {
    let turn = bench.turns.pop_front().unwrap().turn;
    bench.call(|engine| engine.end_turn(&turn, end));
}
