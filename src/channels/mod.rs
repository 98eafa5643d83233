//! The networks, a folder each. None knows another, or OpenClaw.

pub mod dialling;

use crate::office::Kind;

pub const KINDS: &[Kind] = &[];
