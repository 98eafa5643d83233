//! A gateway's hooks token may be short, since the gateway slows those who guess it. So must we.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::exchange::Response;
use crate::api::settings::SHORTEST_TOKEN;
use crate::office::lock;

const MOST_WRONG: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);

/// When each recent wrong one came.
#[derive(Default)]
pub struct Guesses(Mutex<Vec<Instant>>);

impl Guesses {
    /// Passes on whether a token is right. Too many wrong short ones, and no short one is told. Long ones
    /// always are, so that guessing cannot shut them out.
    pub fn tell(&self, token: &str, is_right: bool) -> Result<bool, Response> {
        if (1..SHORTEST_TOKEN).contains(&token.len()) {
            let mut wrong = lock(&self.0);
            wrong.retain(|at| at.elapsed() < WINDOW);
            if wrong.len() >= MOST_WRONG {
                let why = format!(
                    "{MOST_WRONG} wrong tokens of under {SHORTEST_TOKEN} characters came within a minute"
                );
                return Err(Response::error(429, why).with("retry-after", WINDOW.as_secs()));
            }
            wrong.extend((!is_right).then(Instant::now));
        }
        Ok(is_right)
    }
}
