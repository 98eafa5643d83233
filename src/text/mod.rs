//! Text on its way to a peer, a model, a log or a person.

mod escape;
mod json;
mod span;
mod split;
mod token;

pub use escape::{one_line, untrusted, visible};
pub use json::{TooManyValues, count_values, json_len, well_formed};
pub use span::{parse_span, span};
pub use split::{Unit, split};
pub use token::{random_id, sha256_hex};
