//! Mail on its way in: from a frame or a list, through the ledger, to the agent's prompt.

mod answers;
mod backlog;
mod catch_up;
mod download;
mod first_run;
mod intake;
mod prompt;
mod reactions;
mod walk;

pub use catch_up::{CatchUp, Depth};
pub use first_run::Handover;
pub use prompt::brief;
pub use reactions::seed_reaction;
