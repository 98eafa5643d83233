//! Waiting for a condition, with a limit that only a real hang reaches.

use std::thread;
use std::time::{Duration, Instant};

/// How long any wait may take before the test fails.
pub const LIMIT: Duration = Duration::from_secs(60);

/// Polls until `check` gives `true` or `Some`, and panics naming `what` after [`LIMIT`].
#[track_caller]
pub fn until<C: Condition>(what: &str, check: impl FnMut() -> C) -> C::Value {
    within(LIMIT, what, check)
}

/// [`until`] with a limit of the caller's choice.
#[track_caller]
pub fn within<C: Condition>(limit: Duration, what: &str, mut check: impl FnMut() -> C) -> C::Value {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(value) = check().met() {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for: {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}

/// What a check may return: `bool` or `Option<T>`.
pub trait Condition {
    /// What the wait returns.
    type Value;
    /// The value, once the condition holds.
    fn met(self) -> Option<Self::Value>;
}

impl Condition for bool {
    type Value = ();
    fn met(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Condition for Option<T> {
    type Value = T;
    fn met(self) -> Option<T> {
        self
    }
}
