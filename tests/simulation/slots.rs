//! Who gets a turn slot when there are too few.

use clawpost::engine::{EntryId, Mail, TurnEnd};

use crate::bench::{Bench, CHANNEL, mail};

const OWNER: &str = "owner";

#[test]
fn one_guest_leaves_a_quarter_of_the_slots_to_others_and_still_gets_all_its_turns() {
    for (slots, share) in [(1, 1), (2, 1), (3, 2), (16, 12)] {
        let mut bench = Bench::new(|limits| limits.concurrent_turns = slots);
        let flood: Vec<_> = (0..40).map(|id| open_thread(&mut bench, id, "greedy")).collect();
        assert_eq!(running(&bench), flood[..share]);
        bench.restart_at(bench.now());
        bench.link();
        assert_eq!(running(&bench), flood[..share]);
        let other = open_thread(&mut bench, 40, "other");
        assert_eq!(running(&bench).contains(&other), slots > 1);

        let mut ended = Vec::new();
        while !bench.turns.is_empty() {
            assert!(running(&bench).iter().filter(|entry| **entry != other).count() <= share);
            ended.push(end_oldest(&mut bench));
        }
        ended.sort_unstable();
        assert_eq!(ended, [flood, vec![other]].concat());
    }
}

#[test]
fn guests_leave_the_last_of_three_or_more_slots_to_an_owner_if_there_is_one() {
    for (slots, has_owner, for_guests) in
        [(1, true, 1), (2, true, 2), (3, true, 2), (16, true, 15), (16, false, 16)]
    {
        let mut bench = Bench::new(|limits| limits.concurrent_turns = slots);
        if has_owner {
            name_the_owner(&mut bench);
        }
        (0..20).for_each(|id| _ = open_thread(&mut bench, id, &format!("guest {id}")));
        assert_eq!(bench.turns.len(), for_guests);
        open_thread(&mut bench, 20, OWNER);
        assert_eq!(bench.turns.len(), slots);
    }
}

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
fn an_owner_can_have_every_slot() {
    let mut bench = Bench::new(|_| ());
    name_the_owner(&mut bench);
    (0..20).for_each(|id| _ = open_thread(&mut bench, id, OWNER));
    assert_eq!(bench.turns.len(), 16);
}

fn name_the_owner(bench: &mut Bench) {
    bench.call(|engine| engine.set_owners(vec![format!("{CHANNEL}:{OWNER}")]));
}

fn open_thread(bench: &mut Bench, id: u64, sender: &str) -> EntryId {
    bench.admit(Mail { conversation: id.to_string(), thread: None, ..mail(id, sender) })
}

fn running(bench: &Bench) -> Vec<EntryId> {
    bench.turns.iter().map(|turn| turn.entry).collect()
}

fn end_oldest(bench: &mut Bench) -> EntryId {
    let order = bench.turns.pop_front().unwrap();
    bench.call(|engine| engine.end_turn(&order.turn, TurnEnd::Silent));
    order.entry
}
