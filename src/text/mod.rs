//! Text on its way to a peer, a model, a log or a person.

mod escape;
mod span;
mod split;

pub use escape::{one_line, untrusted};
pub use span::{parse_span, span};
pub use split::{Unit, split};
