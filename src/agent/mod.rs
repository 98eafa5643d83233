//! The agent's side: the link that it dials, the plugin that speaks the link inside OpenClaw, and a
//! stand-in agent. Nothing here knows a network.

pub mod echo;
pub mod link;
pub mod plugin;
mod wire;
