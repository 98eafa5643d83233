//! A crash-safe post office for an OpenClaw agent. `docs/architecture.md` is the map.

#![forbid(unsafe_code)]

pub mod config;
pub mod failure;
pub mod logging;
pub mod net;
pub mod redact;
pub mod text;
