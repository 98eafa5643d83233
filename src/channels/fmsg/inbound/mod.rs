//! Mail on its way in: from a frame or a list, through the ledger, to the agent's prompt.

mod answers;
mod backlog;
mod catch_up;
mod detail;
mod download;
mod first_run;
mod intake;
mod reactions;
mod rounds;
mod walk;

pub use catch_up::{CatchUp, Depth};
pub use detail::{Detail, brief};
pub use first_run::Handover;
pub use reactions::seed_reaction;
pub use rounds::Rounds;
