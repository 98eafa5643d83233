//! Reading a JSON5 file as people and their editors save it.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::ConfigError;
use crate::redact::redact;
use crate::text::one_line;

const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 64;

/// The object in the file, or `None` if there is no file. One with only blanks or comments is an empty object.
pub fn read_json5(path: &Path) -> Result<Option<Value>, ConfigError> {
    read_with(path, parse_json5)
}

/// As [`read_json5`], for a file that may hold any value.
pub fn read_json5_value(path: &Path) -> Result<Option<Value>, ConfigError> {
    read_with(path, parse)
}

pub fn read_text_file(path: &Path) -> Result<Option<String>, ConfigError> {
    read_with(path, |text| Ok(text.to_owned()))
}

pub fn parse_json5(text: &str) -> Result<Value, String> {
    Some(parse(text)?).filter(Value::is_object).ok_or_else(|| "must hold one object: { … }".into())
}

pub fn refuse_utf16(file: &[u8]) -> Result<(), String> {
    match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=255, ..] | [1..=255, 0, ..] => {
            Err("is saved as UTF-16; save it as UTF-8".into())
        }
        _ => Ok(()),
    }
}

fn read_with<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, ConfigError> {
    let fail = |problem| ConfigError::new(path.display(), problem);
    match File::open(path) {
        Ok(file) => read_text(file, MAX_BYTES).and_then(|text| parse(&text)).map(Some).map_err(fail),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(fail(format!("cannot be read: {error}"))),
    }
}

/// UTF-8 text without its byte order mark.
pub(super) fn read_text(from: impl Read, limit: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    from.take(limit + 1).read_to_end(&mut bytes).map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("is larger than the limit of {limit} bytes"));
    }
    refuse_utf16(&bytes)?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        format!("is not UTF-8 at line {line}; save it as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn parse(text: &str) -> Result<Value, String> {
    match json5::from_str(text) {
        Ok(Document(value)) => Ok(value),
        Err(error) if error.code() == Some(json5::ErrorCode::EofParsingValue) && is_blank(text) => {
            Ok(Map::new().into())
        }
        Err(error) => Err(format!("is not valid JSON5: {error}{}", hint(text, &error))),
    }
}

/// Blanks and comments are all that may come before a value.
fn is_blank(text: &str) -> bool {
    json5::from_str::<Document>(&format!("{text}\n0")).is_ok()
}

fn hint(text: &str, error: &json5::Error) -> &'static str {
    let found = error.position().and_then(|at| text.lines().nth(at.line)?.chars().nth(at.column));
    match found {
        Some('“' | '”' | '‘' | '’') => "; use straight quotes, not curly ones",
        Some('#') => "; a comment starts with //",
        _ => "",
    }
}

struct Document(Value);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Strict { depth: 0 }.deserialize(from).map(Self)
    }
}

/// Builds a value as `serde_json` would, but refuses deep nesting and a repeated key.
#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom(format!("nested deeper than the limit of {MAX_DEPTH}")));
        }
        from.deserialize_any(Self { depth: self.depth + 1 })
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    /// Infinity and NaN stay as text. As `null` they would pass for an absent setting.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if value.is_finite() { value.into() } else { value.to_string().into() })
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            if object.contains_key(&key) {
                let key = one_line(&redact(&key), 60);
                return Err(A::Error::custom(format!("the key {key} appears twice in the object")));
            }
            object.insert(key, members.next_value_seed(self)?);
        }
        Ok(object.into())
    }
}
