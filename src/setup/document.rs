//! Editing a JSON5 file in place: all but the edited member keeps its bytes, comments included.

use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use crate::config::{ConfigError, parse_json5, read_json5};

#[derive(Clone)]
pub struct Document {
    text: String,
    value: Value,
}

impl Document {
    /// A file that does not exist is an empty object.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_json5(path)?.map_or(Ok(String::new()), |_| std::fs::read_to_string(path));
        let text = text.map_err(|error| format!("cannot be read: {error}"));
        text.and_then(Self::parse).map_err(|why| ConfigError::new(path.display(), why))
    }

    pub fn parse(text: String) -> Result<Self, String> {
        Ok(Self { value: parse_json5(&text)?, text })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.value, |value, key| value.get(key)).filter(|value| !value.is_null())
    }

    /// Makes the objects on the way. What is written is plain JSON, so a file that `jq` could read stays so.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let value = value.into();
        if self.get(path) == Some(&value) {
            return;
        }
        if self.skip_blanks(0) == self.text.len() {
            let has_words = !self.text.trim_matches(is_blank).is_empty();
            let gap = if has_words && !self.text.ends_with('\n') { "\n" } else { "" };
            self.insert(self.text.len(), &format!("{gap}{{}}\n"));
        }
        let (object, depth) = self.descend(path);
        let value = path[depth + 1..].iter().rev().fold(value, |value, key| json!({*key: value}));
        match object.member(path[depth]) {
            Some(member) => {
                let text = self.render(&value, self.indent_of(member.start).filter(|_| value.is_object()));
                self.text.replace_range(member.value.clone(), "");
                self.insert(member.value.start, &text);
            }
            None => self.append(&object, path[depth], &value),
        }
        self.parse_again();
    }

    /// Comments around the member stay.
    pub fn remove(&mut self, path: &[&str]) {
        if self.get(path).is_none() {
            return;
        }
        let (object, depth) = self.descend(path);
        let Some(member) = object.member(path[depth]) else { return };
        let before = object.members.iter().rfind(|other| other.start < member.start);
        if let Some(comma) = member.comma {
            self.text.remove(comma);
        }
        let mut gone = member.start..member.value.end;
        let rest = self.text[gone.end..].trim_start_matches([' ', '\t']);
        gone.end = self.text.len() - rest.len();
        if let (Some(indent), Some(next)) = (self.indent_of(gone.start), rest.strip_prefix(self.line_end())) {
            gone = gone.start - indent.len()..self.text.len() - next.len();
        }
        self.text.replace_range(gone, "");
        if let (None, Some(comma)) = (member.comma, before.and_then(|member| member.comma)) {
            self.text.remove(comma);
        }
        self.parse_again();
    }

    fn parse_again(&mut self) {
        self.value = parse_json5(&self.text).expect("an edit keeps the text valid");
    }

    fn append(&mut self, object: &Object, key: &str, value: &Value) {
        let (key, last) = (json!(key), object.members.last());
        let outer =
            self.line_of(object.open).chars().take_while(|c| matches!(c, ' ' | '\t')).collect::<String>();
        let indent = match last {
            Some(last) => self.indent_of(last.start).map(String::from),
            None => Some(format!("{outer}{}", self.step())),
        };
        let text = format!("{key}: {}", self.render(value, indent.as_deref().filter(|_| value.is_object())));
        let Some(indent) = indent else {
            return self.insert(last.map_or(object.close, |last| last.value.end), &format!(", {text}"));
        };
        // After any comment that ends the last line.
        let end = self.text[..object.close].trim_end_matches(is_blank).len();
        let comma = if last.is_some_and(|last| last.comma.is_some()) { "," } else { "" };
        let closing = if end == object.close { format!("\n{outer}") } else { String::new() };
        self.insert(end, &format!("\n{indent}{text}{comma}{closing}"));
        if let Some(last) = last.filter(|last| last.comma.is_none()) {
            self.insert(last.value.end, ",");
        }
    }

    fn insert(&mut self, at: usize, text: &str) {
        let text = text.replace('\n', self.line_end());
        self.text.insert_str(at, &text);
    }

    /// On one line, unless there is an `indent` to go on from.
    fn render(&self, value: &Value, indent: Option<&str>) -> String {
        let Some(indent) = indent else { return value.to_string() };
        let (mut out, step) = (Vec::new(), self.step());
        let _ = value.serialize(&mut Serializer::with_formatter(
            &mut out,
            PrettyFormatter::with_indent(step.as_bytes()),
        ));
        String::from_utf8_lossy(&out).replace('\n', &format!("\n{indent}"))
    }

    fn line_end(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// One level of the file's indentation.
    fn step(&self) -> &str {
        let root = self.object(self.skip_blanks(0));
        let first = root.members.first().and_then(|member| self.indent_of(member.start));
        first.filter(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    /// The line up to `at`.
    fn line_of(&self, at: usize) -> &str {
        self.text[..at].rsplit('\n').next().unwrap_or_default()
    }

    /// `None` unless `at` begins its line.
    fn indent_of(&self, at: usize) -> Option<&str> {
        Some(self.line_of(at)).filter(|line| line.trim_matches([' ', '\t']).is_empty())
    }

    /// The deepest object on the way to `path`, and how many keys lead to it.
    fn descend(&self, path: &[&str]) -> (Object, usize) {
        let (mut object, mut depth) = (self.object(self.skip_blanks(0)), 0);
        while depth + 1 < path.len()
            && let Some(member) = object.member(path[depth])
            && self.text[member.value.start..].starts_with('{')
        {
            (object, depth) = (self.object(member.value.start), depth + 1);
        }
        (object, depth)
    }

    // What follows relies on the text being valid, which parsing it has shown.

    fn object(&self, open: usize) -> Object {
        let (mut members, mut start) = (Vec::new(), self.skip_blanks(open + 1));
        while !self.text[start..].starts_with('}') {
            let key_end = self.skip_value(start);
            let value_start = self.skip_blanks(self.skip_blanks(key_end) + 1);
            let value = value_start..self.skip_value(value_start);
            let after = self.skip_blanks(value.end);
            let comma = self.text[after..].starts_with(',').then_some(after);
            // The parser knows how a key's quotes and escapes read.
            let alone = parse_json5(&format!("{{{}:0}}", &self.text[start..key_end])).unwrap_or_default();
            let key = alone.as_object().and_then(|alone| alone.keys().next()).cloned().unwrap_or_default();
            members.push(Member { key, start, value, comma });
            start = comma.map_or(after, |comma| self.skip_blanks(comma + 1));
        }
        Object { open, close: start, members }
    }

    fn skip_value(&self, mut at: usize) -> usize {
        let mut depth = 0;
        loop {
            let rest = &self.text[at..];
            let first = rest.chars().next().unwrap_or('}');
            depth += i32::from(matches!(first, '{' | '[')) - i32::from(matches!(first, '}' | ']'));
            at += match first {
                '{' | '[' | '}' | ']' | ',' | ':' => 1,
                '"' | '\'' => {
                    let mut escaped = false;
                    let closes = |c: char| {
                        let is_plain = !escaped;
                        escaped = is_plain && c == '\\';
                        is_plain && c == first
                    };
                    rest[1..].find(closes).map_or(rest.len(), |end| end + 2)
                }
                _ => rest.find(|c| is_blank(c) || ",:}]/".contains(c)).unwrap_or(rest.len()),
            };
            if depth <= 0 {
                return at;
            }
            at = self.skip_blanks(at);
        }
    }

    /// Skips comments too.
    fn skip_blanks(&self, at: usize) -> usize {
        let mut rest = &self.text[at..];
        loop {
            rest = rest.trim_start_matches(is_blank);
            let after = match (rest.strip_prefix("//"), rest.strip_prefix("/*")) {
                (Some(comment), _) => comment.split_once(['\n', '\r', '\u{2028}', '\u{2029}']),
                (_, Some(comment)) => comment.split_once("*/"),
                _ => return self.text.len() - rest.len(),
            };
            rest = after.map_or("", |(_, after)| after);
        }
    }
}

struct Object {
    open: usize,
    close: usize,
    members: Vec<Member>,
}

struct Member {
    key: String,
    start: usize,
    value: Range<usize>,
    comma: Option<usize>,
}

impl Object {
    fn member(&self, key: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.key == key)
    }
}

/// As JSON5 has it.
fn is_blank(c: char) -> bool {
    (c.is_whitespace() && c != '\u{85}') || c == '\u{feff}'
}
