//! Cutting long text to fit a peer's limit.

/// What a peer counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    /// As JavaScript's `length` does.
    Utf16,
}

/// Parts of at most `max` units that concatenate to `text`, cut at the most natural break in reach.
///
/// There is always one part, even of an empty text. A character larger than `max` is a part by itself.
pub fn split(text: &str, max: usize, unit: Unit) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let fits = unit.fitting(rest, max).max(rest.ceil_char_boundary(1));
        if fits == rest.len() {
            parts.push(rest);
            return parts;
        }
        let (part, after) = rest.split_at(best_break(&rest[..fits]));
        parts.push(part);
        rest = after;
    }
}

impl Unit {
    pub fn count(self, text: &str) -> usize {
        match self {
            Self::Bytes => text.len(),
            Self::Utf16 => text.encode_utf16().count(),
        }
    }

    /// The length in bytes of the longest start of `text` that has at most `max` units.
    pub fn fitting(self, text: &str, max: usize) -> usize {
        if self == Self::Bytes {
            return text.floor_char_boundary(max);
        }
        let mut units = 0;
        let past = text.char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > max
        });
        past.map_or(text.len(), |(at, _)| at)
    }
}

/// Paragraph, line and sentence ends, best first.
const BREAKS: [&[&str]; 3] = [&["\n\n", "\n\r\n"], &["\n"], &[". ", "! ", "? ", "。", "！", "？"]];

/// Only a word break may leave a part less than half full: it can save a long URL from being cut.
fn best_break(window: &str) -> usize {
    let half = window.floor_char_boundary(window.len() / 2);
    let after = |mark: &&str| {
        memchr::memmem::rfind(&window.as_bytes()[half..], mark.as_bytes()).map(|at| half + at + mark.len())
    };
    let after_word = || {
        let end = window.trim_end_matches(|c: char| !c.is_whitespace()).len();
        (!window[..end].trim().is_empty()).then_some(end)
    };
    let natural = BREAKS.iter().find_map(|marks| marks.iter().filter_map(after).max());
    natural.or_else(after_word).unwrap_or(window.len())
}
