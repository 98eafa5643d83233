//! Mail on its way out: the letter, whom each part goes to, sending it exactly once, and how it fared.

mod audience;
mod deliveries;
mod filename;
mod letter;
mod sending;

pub use audience::Audience;
pub use deliveries::note_delivered;
pub use filename::legal_filename;
pub use letter::{Proactive, Route, Wish};
pub use sending::REPORTS;
