//! Loopback stand-ins for the peers of clawpost.
//!
//! Each peer is a pure core (an [`http::Peer`]: no thread, socket or clock), which a simulation can drive
//! directly, and an [`http::Server`] around it, which adds real sockets, fault injection and waiting.

pub mod ama2;
pub mod fmsg;
pub mod hooks;
pub mod http;
mod listener;
pub mod proxy;
pub mod rig;
pub mod shim;
pub mod stall;
pub mod wait;
pub mod world;
