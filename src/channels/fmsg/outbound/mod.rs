//! Mail on its way out: the letter, whom each part goes to, sending it exactly once, and how it fared.

mod deliveries;
mod destination;
mod letter;
mod sending;

pub use deliveries::note_delivered;
pub use letter::{Proactive, Route, Wish};
pub use sending::REPORTS;
