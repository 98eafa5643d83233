//! A crash-safe post office for an OpenClaw agent. `docs/architecture.md` is the map.

#![forbid(unsafe_code)]

pub mod config;
pub mod engine;
pub mod failure;
pub mod ledger;
pub mod logging;
pub mod net;
pub mod redact;
pub mod text;
