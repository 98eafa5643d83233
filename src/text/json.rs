//! A peer's JSON before it is parsed: what it costs in memory, and escapes that stand for no character.

use std::borrow::Cow;

/// A value of two bytes takes about seventy once it is read.
const MOST_VALUES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("has more than {MOST_VALUES} values, which is the limit")]
pub struct TooManyValues;

/// Call this on what a peer wrote, before building anything from it.
pub fn count_values(json: &[u8]) -> Result<(), TooManyValues> {
    if json.len() <= MOST_VALUES {
        return Ok(());
    }
    let (mut bytes, mut values) = (json.iter(), 1);
    while let Some(byte) = bytes.next() {
        match byte {
            b',' | b'[' | b'{' => values += 1,
            b'"' => bytes = after_string(bytes.as_slice()).iter(),
            _ => {}
        }
    }
    if values > MOST_VALUES { Err(TooManyValues) } else { Ok(()) }
}

/// About how long `text` is as JSON, where a control character takes six bytes.
pub fn json_len(text: &str) -> usize {
    text.len() + 5 * text.bytes().filter(|byte| *byte < b' ' && !b"\t\n\r".contains(byte)).count()
}

/// Puts U+FFFD for each escape of half a surrogate pair, which JSON allows and a Rust string cannot hold.
pub fn well_formed(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit(at) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => next = at + 12,
            Some(0xd800..=0xdfff) => mended.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => {}
        }
    }
    mended
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let list = |items| serde_json::to_vec(&vec![r#",[{\",\"#; items]).unwrap();
        assert_eq!(count_values(&list(MOST_VALUES - 1)), Ok(()));
        assert_eq!(count_values(&list(MOST_VALUES)), Err(TooManyValues));
    }

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let json = r#""\ud83d\uD83D\ude00\ude00 \\ud83d \u00e9\ud83d""#;
        let text: String = serde_json::from_str(&well_formed(json)).unwrap();
        assert_eq!(text, "\u{fffd}😀\u{fffd} \\ud83d é\u{fffd}");
    }
}
