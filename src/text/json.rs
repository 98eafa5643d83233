//! What JSON costs in memory.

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
}
