//! Who gets a turn slot when there are too few.

use clawpost::engine::{Admission, Arrival, EntryId, HOUR, Mail, TurnEnd};

use crate::bench::{Bench, CHANNEL, mail};

const OWNER: &str = "owner";

#[test]
fn an_owners_waiting_mail_goes_first_also_if_it_came_before_the_owner_was_known() {
    let mut bench = Bench::new(|limits| limits.concurrent_turns = 1);
    let [first, guest, early] =
        [(0, "a"), (1, "b"), (2, OWNER)].map(|(id, from)| open_thread(&mut bench, id, from));
    name_the_owner(&mut bench);
    let [later_guest, late] = [(3, "c"), (4, OWNER)].map(|(id, from)| open_thread(&mut bench, id, from));
    assert_eq!([(); 5].map(|()| end_oldest(&mut bench)), [first, early, late, guest, later_guest]);
}

#[test]
fn no_slot_stays_free_while_mail_waits() {
    for sender in [OWNER, "guest"] {
        let mut bench = Bench::new(|_| ());
        name_the_owner(&mut bench);
        (0..20).for_each(|id| _ = open_thread(&mut bench, id, sender));
        assert_eq!(bench.turns.len(), 16);
    }
}

#[test]
fn mail_behind_a_budget_gets_its_turn_although_the_mail_before_it_was_dropped() {
    let mut bench = Bench::new(|limits| limits.guest_turns_per_hour = 1);
    let held = |bench: &mut Bench, id: u64| {
        let mail = Mail { conversation: id.to_string(), thread: None, ..mail(id, "guest") };
        let Admission::Queued(entry) = bench.call(|engine| engine.admit(mail, Arrival::Backlog)) else {
            panic!()
        };
        entry
    };
    let [_, dropped, behind] = [0, 1, 2].map(|id| held(&mut bench, id));
    end_oldest(&mut bench);
    bench.call(|engine| engine.unlink());
    bench.pass(2 * HOUR);
    // So many that the round is cleared of those that have gone.
    let flood: Vec<_> = (3..100).map(|id| open_thread(&mut bench, id, "stranger")).collect();
    bench.call(|engine| [dropped].iter().chain(&flood).for_each(|entry| engine.discard(*entry).unwrap()));
    bench.link();
    assert_eq!(bench.turns.pop_front().map(|order| order.entry), Some(behind));
}

fn name_the_owner(bench: &mut Bench) {
    bench.call(|engine| engine.set_owners(vec![format!("{CHANNEL}:{OWNER}")]));
}

fn open_thread(bench: &mut Bench, id: u64, sender: &str) -> EntryId {
    bench.admit(Mail { conversation: id.to_string(), thread: None, ..mail(id, sender) })
}

fn end_oldest(bench: &mut Bench) -> EntryId {
    let order = bench.turns.pop_front().unwrap();
    bench.call(|engine| engine.end_turn(&order.turn, TurnEnd::Silent));
    order.entry
}
