//! The owner's secret: making it, checking it, and slowing those who guess.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;

use crate::failure::{Class, Failure};
use crate::office::lock;
use crate::text::{random_id, sha256_hex};

const FREE_FAILURES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const FORGIVE_AFTER: Duration = Duration::from_secs(15 * 60);
const SOURCES_KEPT: usize = 1024;

/// A new secret to show once, and the value for `approvals.secretHash`.
/// With 120 random bits it needs no slow hash.
pub fn generate_owner_secret() -> (String, String) {
    let secret = [(); 6].map(|()| random_id(4)).join("-");
    let hash = format!("sha256:{}", digest(&secret));
    (secret, hash)
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecretHash(String);

impl SecretHash {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let hex = text.strip_prefix("sha256:").filter(|hex| hex.len() == 64);
        let hex = hex.filter(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        hex.map(|hex| Self(hex.into()))
            .ok_or_else(|| "must be the hash that `clawpost setup approvals` writes, never the secret".into())
    }

    pub fn fits(&self, secret: &str) -> bool {
        verify_slices_are_equal(self.0.as_bytes(), digest(secret).as_bytes()).is_ok()
    }
}

/// Letter case, hyphens and spaces are not part of the secret.
fn digest(secret: &str) -> String {
    sha256_hex(&secret.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""))
}

/// Where a try comes from. Each source is slowed alone, so that a stranger's guesses do not shut the owner out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    ControlSocket,
    Network(IpAddr),
}

#[derive(Default)]
pub struct Doorkeeper {
    /// How often each source has failed, and when it last did.
    failures: Mutex<HashMap<Source, (u32, Instant)>>,
}

impl Doorkeeper {
    /// A try that comes too soon is refused unseen, and does not lengthen the wait.
    pub fn admit(&self, hash: Option<&SecretHash>, source: Source, secret: &str) -> Result<(), Failure> {
        let hash = hash.ok_or_else(|| {
            Failure::new(Class::TerminalAuth, "no owner's secret is set; run `clawpost setup approvals`")
        })?;
        let mut failures = lock(&self.failures);
        failures.retain(|_, (_, last)| last.elapsed() < FORGIVE_AFTER);
        let (count, last) = failures.get(&source).copied().unwrap_or((0, Instant::now()));
        let left = wait_after(count).saturating_sub(last.elapsed());
        if !left.is_zero() {
            let seconds = left.as_secs() + 1;
            let failure =
                Failure::new(Class::RetryRate, format!("too many wrong secrets; try again in {seconds} s"));
            return Err(Failure { retry_after: Some(Duration::from_secs(seconds)), ..failure });
        }
        if hash.fits(secret) {
            failures.remove(&source);
            return Ok(());
        }
        if failures.len() >= SOURCES_KEPT
            && let Some((oldest, _)) = failures.iter().min_by_key(|(_, (_, last))| *last)
        {
            let oldest = *oldest;
            failures.remove(&oldest);
        }
        failures.insert(source, (count + 1, Instant::now()));
        if count + 1 == FREE_FAILURES {
            log::warn!("{FREE_FAILURES} wrong owner's secrets were given; further tries are slowed");
        }
        Err(Failure::new(Class::TerminalAuth, "that is not the owner's secret"))
    }
}

fn wait_after(failures: u32) -> Duration {
    let doublings = failures.checked_sub(FREE_FAILURES);
    doublings.map_or(Duration::ZERO, |doublings| Duration::from_secs(1 << doublings.min(8)).min(LONGEST_WAIT))
}
