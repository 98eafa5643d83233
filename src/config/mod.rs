//! Reading settings from the config file, the environment and secret references.
//!
//! Each part of the program reads its own settings from a [`Block`].

mod block;
mod file;
mod home;
mod save;
mod secret;
mod source;
mod values;

pub use block::Block;
pub use file::{parse_json5, read_json5, read_json5_value, read_text_file, refuse_utf16};
pub use home::Home;
pub use save::write_private;
pub use secret::Credential;
pub use source::{Env, Source};

/// What is wrong and how to mend it. It never holds a setting's value, which may be a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    /// The file and key, or the variable.
    pub place: String,
    pub problem: String,
}

impl ConfigError {
    pub fn new(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}
