//! Reaching peers: one dialler under an HTTP client and a WebSocket pump. Nothing here knows what a message is.

mod backoff;
mod url;

pub use backoff::Backoff;
pub use url::{Url, encode};
