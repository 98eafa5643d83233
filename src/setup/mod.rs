//! The work behind `setup`, `remove` and `check`: our config file, OpenClaw's side, and what joins them.
//! It asks no questions and prints nothing.

mod catalog;
pub mod check;
mod document;
mod draft;
pub mod identity;
pub mod migration;
mod openclaw;
mod wiring;

pub use document::Document;
pub use draft::{Draft, differences};
pub use openclaw::OpenClaw;
pub use wiring::{Rewiring, Wiring, Wishes, plugin_dir};
