//! The networks, a folder each. None knows another, or OpenClaw.

pub mod dialling;
pub mod fmsg;
pub mod hooks;

use crate::office::Kind;

pub const KINDS: &[Kind] = &[fmsg::KIND, hooks::KIND];
