//! The containers that the engine's state is made of. None of them decides anything.

mod approvals;
mod history;
mod ids;
mod lanes;
mod meters;
mod names;
mod notes;
mod owners;
mod timers;

pub use approvals::{Approval, Approvals};
pub use history::{History, Past, Sent};
pub use ids::{IdBlock, IdSet};
pub use lanes::Lanes;
pub use meters::{Budget, Meters, SavedMeter};
pub use names::{Name, Names, Person, Tag, tag};
pub use notes::Notes;
pub use owners::{Credited, Owners};
pub use timers::{Timer, Timers};
