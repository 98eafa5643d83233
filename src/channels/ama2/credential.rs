//! The credential in use: refreshing it in band, saving what that gives, and giving up on it.

use std::fs;

use serde::{Deserialize, Serialize};

use super::settings::Server;
use super::wire::frames::{self, CREDENTIAL_CLOSE, REFRESH_FAILED};
use super::{Ama2, remaining};
use crate::config::write_private;
use crate::engine::{MINUTE, SECOND, tag};
use crate::failure::{Class, Failure};
use crate::ledger::Millis;
use crate::net::Backoff;
use crate::office::lock;
use crate::redact::Secret;

const REFRESH_ATTEMPTS: u32 = 3;
/// How often a credential file is looked at, while the credential is refused.
const WATCH_EVERY: Millis = 2 * SECOND;

#[derive(Default)]
pub struct Keyring {
    /// What the operator gave.
    given: Option<Secret>,
    /// That, or what refreshing has made of it.
    pub current: Option<Secret>,
    /// What `given` was when the socket was dialled.
    dialled: Option<Secret>,
    life: Option<Life>,
    refresh: Option<Refresh>,
    /// Why the credential is of no more use.
    pub refused: Option<Failure>,
    pub refreshes: u64,
}

/// From when we first had a credential until it expires.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Life {
    since: Millis,
    expires: Millis,
}

struct Refresh {
    attempts: u32,
    /// The request that waits for its answer.
    request: Option<String>,
    /// When that request times out, or the next may go; and how far ahead that was set.
    due: (Millis, Millis),
    backoff: Backoff,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    /// A hash of the given credential and the server. The rest counts only while those stay the same.
    origin: String,
    credential: String,
    life: Option<Life>,
}

impl Keyring {
    pub fn new(server: &Server, given: Option<Secret>) -> Self {
        let saved = given.as_ref().and_then(|given| load(server, given));
        let current = saved.as_ref().map(|saved| Secret::new(&saved.credential)).or(given.clone());
        Self { given, current, life: saved.and_then(|saved| saved.life), ..Self::default() }
    }

    pub fn is_armed(&self) -> bool {
        self.life.is_some() && self.refused.is_none()
    }

    pub fn usable(&self) -> Result<Secret, Failure> {
        let missing = || {
            Failure::transient(
                "the credential is in OpenClaw's store, and the plugin has yet to hand it over",
            )
        };
        self.refused.clone().map_or_else(|| self.current.clone().ok_or_else(missing), Err)
    }
}

impl Ama2 {
    /// The credential to open the next socket with.
    pub fn credential_to_dial(&self) -> Result<Secret, Failure> {
        self.notice_rotation();
        let mut keyring = lock(&self.keyring);
        (keyring.dialled, keyring.refresh) = (keyring.given.clone(), None);
        keyring.usable()
    }

    /// Whether that is another credential than the one before.
    pub(super) fn replace_credential(&self, given: Secret) -> bool {
        let mut keyring = lock(&self.keyring);
        let is_new = keyring.given.as_ref() != Some(&given);
        if is_new {
            *keyring = Keyring::new(&self.config().server, Some(given));
        }
        is_new
    }

    /// Stops using the credential that the socket was dialled with.
    pub(super) fn give_up(&self, why: &str) {
        let mut keyring = lock(&self.keyring);
        if keyring.dialled == keyring.given && keyring.refused.is_none() {
            let message = format!("{why}; AMA2 stays disconnected until the credential changes");
            let failure = Failure::new(Class::TerminalAuth, message);
            log::error!("{failure}");
            self.note_error(&failure);
            (keyring.refused, keyring.refresh) = (Some(failure), None);
            self.host.wake();
        }
    }

    pub(super) fn learn_expiry(&self, expires: Option<Millis>) {
        let mut keyring = lock(&self.keyring);
        if let Some(expires) =
            expires.filter(|expires| keyring.life.is_none_or(|life| life.expires != *expires))
        {
            keyring.life = Some(Life { since: self.host.now(), expires });
            self.host.wake();
        }
    }

    /// The new credential is on the disk before anything uses it.
    pub(super) fn refreshed(&self, credential: Secret, expires: Option<Millis>) {
        let (config, since, mut keyring) = (self.config(), self.host.now(), lock(&self.keyring));
        let Some(given) = keyring.given.as_ref().filter(|_| keyring.dialled == keyring.given) else { return };
        // If our clock is so far ahead that it has expired already, refreshing at once would never end.
        let life = expires
            .map(|expires| Life { since, expires: if expires > since { expires } else { since + MINUTE } });
        let saved =
            Saved { origin: origin(&config.server, given), credential: credential.expose().into(), life };
        let file = &config.server.credential_file;
        match serde_json::to_vec(&saved).map_err(Into::into).and_then(|json| write_private(file, &json)) {
            Ok(()) => {
                (keyring.current, keyring.life, keyring.refresh) = (Some(credential), life, None);
                keyring.refreshes += 1;
                log::info!(event = "credentialRefreshed"; "the AMA2 credential was refreshed");
            }
            Err(error) => self.refresh_failed(
                &mut keyring,
                Failure::transient(format!("cannot write {}: {error}", file.display())),
            ),
        }
        self.host.wake();
    }

    /// Whether the error answers a refresh.
    pub(super) fn refresh_refused(&self, request: &str, failure: &Failure) -> bool {
        let mut keyring = lock(&self.keyring);
        let ours =
            keyring.refresh.as_ref().is_some_and(|refresh| refresh.request.as_deref() == Some(request));
        if ours {
            self.refresh_failed(&mut keyring, failure.clone());
            self.host.wake();
        }
        ours
    }

    /// Does what is due, and says how long it is until something else will be.
    pub(super) fn tend_credential(&self) -> Option<Millis> {
        let config = self.config();
        if lock(&self.keyring).refused.is_some() {
            if self.notice_rotation() {
                self.host.redial();
            }
            return config.server.credential.file.as_ref().map(|_| WATCH_EVERY);
        }
        let (now, mut keyring) = (self.host.now(), lock(&self.keyring));
        let life = keyring.life.filter(|_| self.host.is_open())?;
        let lead = (life.expires.saturating_sub(life.since) as f64 * config.refresh_ratio) as Millis;
        let wait = match &keyring.refresh {
            Some(refresh) => remaining(refresh.due.0, now, refresh.due.1),
            None => (life.expires - lead).saturating_sub(now),
        };
        if wait > 0 {
            // The time of day can jump while we sleep.
            return Some(wait.min(MINUTE));
        }
        let first = config.server.reconnect_delay;
        let refresh = keyring.refresh.get_or_insert_with(|| Refresh {
            attempts: 0,
            request: None,
            due: (now, 0),
            backoff: Backoff::new(first, first * 8),
        });
        if refresh.request.is_some() {
            self.refresh_failed(&mut keyring, Failure::transient("no answer came"));
        } else if refresh.attempts < REFRESH_ATTEMPTS {
            let (request, patience) = (self.new_request(), config.answer_time.as_millis() as Millis);
            self.write(frames::refresh(&request));
            (refresh.attempts, refresh.request, refresh.due) =
                (refresh.attempts + 1, Some(request), (now + patience, patience));
        } else {
            drop(keyring);
            self.give_up(&format!("{REFRESH_FAILED} after {REFRESH_ATTEMPTS} attempts"));
            self.host.close(CREDENTIAL_CLOSE, REFRESH_FAILED);
        }
        Some(0)
    }

    fn refresh_failed(&self, keyring: &mut Keyring, failure: Failure) {
        log::warn!("the AMA2 credential was not refreshed: {failure}");
        self.note_error(&failure);
        let Some(refresh) = &mut keyring.refresh else { return };
        let pause = refresh.backoff.next().max(failure.retry_after.unwrap_or_default()).as_millis() as Millis;
        let pause = if refresh.attempts < REFRESH_ATTEMPTS { pause.min(MINUTE) } else { 0 };
        (refresh.request, refresh.due) = (None, (self.host.now() + pause, pause));
    }

    fn notice_rotation(&self) -> bool {
        self.config().server.credential.read_again().is_some_and(|given| self.replace_credential(given))
    }
}

fn origin(server: &Server, given: &Secret) -> String {
    format!("{:016x}", tag(&[&server.socket_url, given.expose()]))
}

fn load(server: &Server, given: &Secret) -> Option<Saved> {
    let file = &server.credential_file;
    let read = || Ok::<Saved, std::io::Error>(serde_json::from_slice(&fs::read(file)?)?);
    match read() {
        Ok(saved) => (saved.origin == origin(server, given)).then_some(saved),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => {
            log::error!(
                "{} cannot be read ({}), so the configured credential is used",
                file.display(),
                error.kind()
            );
            None
        }
    }
}
