//! Keeping other people's text as text.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// At most `max_chars` characters that can neither start a new line nor steer a terminal. A cut ends in `…`.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    let (mut chars, mut cut) = (0, 0);
    for c in text.chars() {
        if is_hidden(c) {
            chars += c.escape_default().len();
            line.extend(c.escape_default());
        } else {
            chars += 1;
            line.push(c);
        }
        if chars < max_chars {
            cut = line.len();
        } else if chars > max_chars {
            line.truncate(cut);
            line.extend((max_chars > 0).then_some('…'));
            break;
        }
    }
    line
}

/// A whole line with its tabs, and with what [`one_line`] escapes made visible.
pub fn visible(line: &str) -> String {
    line.split('\t').map(|piece| one_line(piece, usize::MAX)).collect::<Vec<_>>().join("\t")
}

/// One line, `[untrusted LABEL: JSON]`, that marks a peer's data for the model.
///
/// Brackets and line breaks inside the data become JSON escapes, so it can neither end the label nor forge one.
pub fn untrusted(label: &str, data: &impl Serialize) -> String {
    let mut json = Vec::new();
    // Going through a value parses raw JSON, which would otherwise pass unescaped.
    let written = serde_json::to_value(data)
        .and_then(|value| value.serialize(&mut Serializer::with_formatter(&mut json, Fenced)));
    let json = written.map_or("null".into(), |()| String::from_utf8_lossy(&json));
    format!("[untrusted {label}: {json}]")
}

/// Controls, line separators, direction overrides, and the invisible characters that can carry a hidden message.
fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

struct Fenced;

impl Formatter for Fenced {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        fragment.chars().try_for_each(|c| {
            if is_hidden(c) || "[]<>［］＜＞【】⟦⟧".contains(c) {
                c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))
            } else {
                out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes())
            }
        })
    }
}
