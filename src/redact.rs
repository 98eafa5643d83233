//! Secrets, and the one redactor that keeps them out of messages, logs and errors.

use std::borrow::Cow;
use std::fmt;
use std::iter::successors;
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use memchr::memmem::Finder;

pub const REDACTED: &str = "[redacted]";

/// A shorter value is not searched for, since that would blank out ordinary words.
pub const SHORTEST_SECRET: usize = 6;

/// A credential. It prints as `[redacted]`, and [`redact`] removes its value from any text.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        let value = Arc::from(value.into());
        Self(KNOWN.write().unwrap_or_else(PoisonError::into_inner).add(value))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(self.0.as_bytes(), other.0.as_bytes()).is_ok()
    }
}

impl Eq for Secret {}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// Replaces each known secret, and all that has the shape of a credential. Redact before cutting or splitting.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut found = shaped(text.as_bytes());
    for (_, finder) in &KNOWN.read().unwrap_or_else(PoisonError::into_inner).0 {
        found.extend(finder.find_iter(text.as_bytes()).map(|at| at..at + finder.needle().len()));
    }
    if found.is_empty() {
        return Cow::Borrowed(text);
    }
    found.sort_by_key(|range| range.start);
    let mut clean = String::with_capacity(text.len());
    let mut done = 0;
    for range in found {
        if range.start >= done {
            clean.push_str(&text[done..range.start]);
            clean.push_str(REDACTED);
        }
        done = done.max(range.end);
    }
    clean.push_str(&text[done..]);
    Cow::Owned(clean)
}

/// How many values are still redacted once no `Secret` holds them. One that is held never falls out.
const RETIRED_KEPT: usize = 32;

static KNOWN: RwLock<Known> = RwLock::new(Known(Vec::new()));

/// The values that no shape covers, oldest first.
struct Known(Vec<(Arc<str>, Finder<'static>)>);

impl Known {
    /// Returns the shared copy, whose reference count tells whether the value is still in use.
    fn add(&mut self, value: Arc<str>) -> Arc<str> {
        if value.len() < SHORTEST_SECRET || shaped(value.as_bytes()).contains(&(0..value.len())) {
            return value;
        }
        if let Some((known, _)) = self.0.iter().find(|(known, _)| *known == value) {
            return known.clone();
        }
        let retired = |value: &Arc<str>| Arc::strong_count(value) == 1;
        let excess = self.0.iter().filter(|(known, _)| retired(known)).count().saturating_sub(RETIRED_KEPT);
        self.0.extract_if(.., |(known, _)| retired(known)).take(excess).for_each(drop);
        self.0.push((value.clone(), Finder::new(value.as_bytes()).into_owned()));
        value
    }
}

/// Given a text and where a prefix lies in it: where the candidate ends, and whether it is a credential.
type Shape = fn(&[u8], Range<usize>) -> (usize, bool);

static SHAPES: LazyLock<[(Finder<'static>, Shape); 4]> = LazyLock::new(|| {
    [("fmsgk_", key as Shape), ("ama_eat_", key), ("ama_hrc_", key), ("eyJ", jwt)]
        .map(|(prefix, shape)| (Finder::new(prefix), shape))
});

/// Each search resumes where its last candidate ended, which keeps the time linear.
fn shaped(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (prefix, shape) in SHAPES.iter() {
        let mut from = 0;
        while let Some(start) = prefix.find(&text[from..]).map(|at| from + at) {
            let (end, matched) = shape(text, start..start + prefix.needle().len());
            if matched {
                found.push(start..end);
            }
            from = end;
        }
    }
    found
}

fn key(text: &[u8], prefix: Range<usize>) -> (usize, bool) {
    let mut end = run_end(text, prefix.end, b"+/=._~-");
    // A full stop after a key belongs to the sentence.
    while text[end - 1] == b'.' {
        end -= 1;
    }
    (end, end - prefix.end >= SHORTEST_SECRET)
}

fn jwt(text: &[u8], prefix: Range<usize>) -> (usize, bool) {
    let next_segment = |at: usize| (text.get(at) == Some(&b'.')).then(|| run_end(text, at + 1, b"_-"));
    let header = run_end(text, prefix.end, b"_-");
    let signature = next_segment(header).filter(|payload| *payload > header + 1).and_then(next_segment);
    // Inside a word, as in `surveyJsonParser.parse.call`, the payload must look like JSON too.
    let in_word = text[..prefix.start].last().is_some_and(u8::is_ascii_alphanumeric);
    let likely = header - prefix.start >= 8 && (!in_word || text[header..].starts_with(b".eyJ"));
    // Further segments go too: an encrypted token has five, and a near miss may run into a real one.
    let more = |at: &usize| next_segment(*at).filter(|end| *end > at + 1);
    successors(signature.filter(|_| likely), more).last().map_or((header, false), |end| (end, true))
}

fn run_end(text: &[u8], from: usize, also: &[u8]) -> usize {
    from + text[from..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || also.contains(byte)).count()
}
