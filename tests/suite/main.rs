//! The integration tests, in one binary with a module for each topic.

mod config_reading;
mod logging;
mod net;
mod redaction;
mod seeded;
mod text;
