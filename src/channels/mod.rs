//! The networks, a folder each. None knows another, or OpenClaw.

use crate::office::Kind;

pub const KINDS: &[Kind] = &[];
