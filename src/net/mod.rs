//! Reaching peers: one dialler under an HTTP client and a WebSocket pump. Nothing here knows what a message is.

mod backoff;
mod client;
mod dialler;
mod handshake;
mod http;
pub mod local;
mod outlet;
mod proxy;
mod pump;
mod socket;
mod stream;
mod trust;
mod url;

pub use backoff::Backoff;
pub use client::HttpClient;
pub use dialler::{Dialler, NetSettings, is_private};
pub use http::{Body, Http, Request, Response};
pub use outlet::{Inlet, Outlet, outlet};
pub use proxy::Proxy;
pub use socket::{Closed, Socket, SocketOptions};
pub use url::{Url, encode};
