//! Base URLs from the config, and the pieces that are joined to them.

use std::fmt;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// An absolute `http`, `https`, `ws` or `wss` URL with no credentials, query, fragment or final slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url {
    secure: bool,
    socket: bool,
    /// All that follows `://`.
    rest: String,
}

impl Url {
    /// The error says what the URL must be, without repeating it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        let (secure, socket) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (false, false),
            "https" => (true, false),
            "ws" => (false, true),
            "wss" => (true, true),
            _ => return Err("must be a full URL that starts with https:// (or http, wss or ws)".into()),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if rest.contains(['?', '#']) {
            return Err("must have no query (?) or fragment (#)".into());
        }
        if authority.contains('@') {
            return Err("must not hold a user name or password".into());
        }
        let url = Self { secure, socket, rest: authority.to_ascii_lowercase() + path.trim_end_matches('/') };
        let uri = url.to_string().parse::<Uri>().ok().filter(|_| url.rest.is_ascii());
        match uri.as_ref().and_then(|uri| Some((uri.host().filter(|host| !host.is_empty())?, uri.port_u16())))
        {
            None => Err("must have a host, and no spaces or non-ASCII letters (use the xn-- form)".into()),
            Some((host, None | Some(0))) if host.len() < authority.len() => {
                Err("must have a port from 1 to 65535, or none".into())
            }
            Some(_) => Ok(url),
        }
    }

    /// This URL followed by `path`, which may end in a query. Put whatever a peer supplied through [`encode`].
    pub fn join(&self, path: &str) -> String {
        match path {
            "" => self.to_string(),
            _ if path.starts_with(['/', '?']) => format!("{self}{path}"),
            _ => format!("{self}/{path}"),
        }
    }

    /// The same place under `ws` or `wss`.
    pub fn for_socket(&self) -> Self {
        Self { socket: true, ..self.clone() }
    }

    /// The same place under `http` or `https`.
    pub fn for_http(&self) -> Self {
        Self { socket: false, ..self.clone() }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.socket { "ws" } else { "http" };
        write!(f, "{scheme}{}://{}", if self.secure { "s" } else { "" }, self.rest)
    }
}

/// Makes any text one path segment or one query value.
pub fn encode(segment: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    // A server reads a bare `..` as a step up the path.
    let escaped = if matches!(segment, "." | "..") { NON_ALPHANUMERIC } else { RESERVED };
    utf8_percent_encode(segment, escaped).to_string()
}
