//! Why work with a peer failed, in the terms that decide what happens next.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The six classes of error, the same on every channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// The credential is refused. Only another credential helps.
    TerminalAuth,
    /// The peer understood and said no.
    TerminalUser,
    /// The peer wants us to slow down.
    RetryRate,
    /// The network or the peer is having trouble. The request may or may not have taken effect.
    RetryTransient,
    /// The peer had already done it, which is a success.
    IdempotentReplay,
    /// The request is malformed or past a limit.
    Validation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: Class,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The request certainly never left this machine, so the peer cannot have acted on it.
    #[serde(skip)]
    pub unsent: bool,
}

impl Failure {
    pub fn new(class: Class, message: impl ToString) -> Self {
        Self { class, message: message.to_string(), retry_after: None, unsent: false }
    }

    pub fn transient(message: impl ToString) -> Self {
        Self::new(Class::RetryTransient, message)
    }

    pub fn refused(message: impl ToString) -> Self {
        Self::new(Class::TerminalUser, message)
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Class::Validation, message)
    }

    /// Whether the same request can never succeed. A refused credential can be replaced.
    pub fn is_final(&self) -> bool {
        matches!(self.class, Class::TerminalUser | Class::Validation)
    }
}

impl Class {
    /// The class of an HTTP status that is not a success.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 => Self::TerminalAuth,
            429 => Self::RetryRate,
            400 | 413 | 415 | 422 => Self::Validation,
            408 | 500.. => Self::RetryTransient,
            _ => Self::TerminalUser,
        }
    }
}
