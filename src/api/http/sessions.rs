//! Who is signed in to the page. Only memory knows, so a restart signs everyone out.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::api::owner::SecretHash;
use crate::office::lock;
use crate::text::{random_id, sha256_hex};

pub const LIFETIME: Duration = Duration::from_secs(3600);
const MOST_SESSIONS: usize = 32;

#[derive(Default)]
pub struct Sessions(Mutex<VecDeque<Session>>);

struct Session {
    cookie_digest: String,
    began: Instant,
    /// A new secret ends the sessions of the old one.
    secret: Option<SecretHash>,
}

impl Sessions {
    /// Gives the cookie.
    pub fn open(&self, secret: Option<SecretHash>) -> String {
        let (cookie, mut sessions) = (random_id(32), lock(&self.0));
        sessions.push_front(Session { cookie_digest: sha256_hex(&cookie), began: Instant::now(), secret });
        sessions.truncate(MOST_SESSIONS);
        cookie
    }

    pub fn is_open(&self, cookie: &str, secret: &Option<SecretHash>) -> bool {
        let digest = sha256_hex(cookie);
        let is_live = |session: &Session| session.began.elapsed() < LIFETIME && session.secret == *secret;
        lock(&self.0).iter().any(|session| session.cookie_digest == digest && is_live(session))
    }

    pub fn close(&self, cookie: &str) {
        let digest = sha256_hex(cookie);
        lock(&self.0).retain(|session| session.cookie_digest != digest);
    }
}

/// What a session's forms must send back. Another site can make the browser send the cookie, but cannot read it.
pub fn form_token(cookie: &str) -> String {
    sha256_hex(&format!("form {cookie}"))
}
