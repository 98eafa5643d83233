//! The networks, a folder each. None knows another, or the agent.

pub mod ama2;
pub mod dialling;
pub mod fmsg;
pub mod hooks;

use crate::office::Kind;

pub const KINDS: &[Kind] = &[fmsg::KIND, ama2::KIND, hooks::KIND];
