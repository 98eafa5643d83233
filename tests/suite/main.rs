//! The integration tests, in one binary with a module for each topic.

mod ama2;
mod commands;
mod config_reading;
mod fmsg;
mod ledger;
mod link;
mod logging;
mod net;
mod notices;
mod promise;
mod queue;
mod redaction;
mod reload;
mod seeded;
mod setup;
mod text;

use fakes::rig::Rig;

/// The real binary, with this config.
fn rig(config: serde_json::Value) -> Rig {
    Rig::new(env!("CARGO_BIN_EXE_clawpost"), config)
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in {text:.2000}");
}
