//! Who gets a turn slot when there are too few.

use clawpost::engine::{EntryId, Mail, TurnEnd};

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
