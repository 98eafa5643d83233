//! A crash-safe post office for an OpenClaw agent. `docs/architecture.md` is the map.

#![forbid(unsafe_code)]

pub mod agent;
pub mod api;
pub mod channels;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod engine;
pub mod exit;
pub mod failure;
pub mod ledger;
pub mod logging;
pub mod net;
pub mod office;
pub mod redact;
pub mod setup;
pub mod text;
