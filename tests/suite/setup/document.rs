//! Editing a config in place.

use clawpost::setup::Document;
use fastrand::Rng;
use serde_json::{Value, json};

use super::merge;
use crate::seeded::{each_seed, jumble};

const KEYS: [&str; 4] = ["a", "b", "c", "é"];

#[test]
fn edits_give_the_right_value_and_keep_the_comments_around_them() {
    each_seed(3000, |rng| {
        let text = format!("{}{}{}", blanks(rng), object(rng, 3), blanks(rng));
        let mut document = Document::parse(text).unwrap();
        for _ in 0..4 {
            let path: Vec<_> = (0..rng.usize(1..4)).map(|_| KEYS[rng.usize(..KEYS.len())]).collect();
            let (before, mut expected) = (document.clone(), document.value().clone());
            let nested = |value: Value| path.iter().rev().fold(value, |value, key| json!({*key: value}));
            if before.get(&path).is_some() {
                merge(&mut expected, nested(Value::Null));
            }
            if rng.bool() {
                document.remove(&path);
            } else {
                let value =
                    [json!("x\"\n//"), json!([1, {"k": 2}]), json!({"a": {"b": 1}})][rng.usize(..3)].clone();
                document.set(&path, value.clone());
                merge(&mut expected, nested(value));
            }
            assert_eq!(document.value(), &expected, "{path:?} in {}", before.text());
            if !before.get(&path).is_some_and(Value::is_object) {
                assert_eq!(document.text().matches("note").count(), before.text().matches("note").count());
            }
        }
    });
}

#[test]
fn new_members_follow_the_files_own_layout() {
    let edited = |text: &str| {
        let mut document = Document::parse(text.into()).unwrap();
        document.set(&["a", "b"], 1);
        document.text().to_owned()
    };
    assert_eq!(edited(""), "{\n  \"a\": {\n    \"b\": 1\n  }\n}\n");
    assert_eq!(edited("// empty"), "// empty\n{\n  \"a\": {\n    \"b\": 1\n  }\n}\n");
    assert_eq!(edited("{a: {c: 2}}"), "{a: {c: 2, \"b\": 1}}");
    assert_eq!(
        edited("{\n    x: 0 // why\n}"),
        "{\n    x: 0, // why\n    \"a\": {\n        \"b\": 1\n    }\n}"
    );
    assert_eq!(edited("{a: {b: /* was */ 0x1}}"), "{a: {b: /* was */ 0x1}}");
}

fn blanks(rng: &mut Rng) -> String {
    jumble(rng, &[" ", "\n", "\r\n", "\n\t", "\u{a0}", "// note } '\n", "/* note , \" */"], 3)
}

fn object(rng: &mut Rng, depth: usize) -> String {
    let mut members = Vec::new();
    for key in KEYS {
        let value = match rng.usize(..9) {
            0..3 => continue,
            3..6 if depth > 0 => object(rng, depth - 1),
            _ => ["-1.5e3", "true", r"'}\'/*\\'", r#""a,\"b""#, "[1, ']', {x: []},]"][rng.usize(..5)].into(),
        };
        let quote = ["", "'", "\""][rng.usize(..3)];
        let [a, b, c, d] = [(); 4].map(|()| blanks(rng));
        // A comment between a key and its value is part of the member, and goes with it.
        let [b, c] = [b, c].map(|inner| inner.replace("note", "inner"));
        members.push(format!("{a}{quote}{key}{quote}{b}:{c}{value}{d}"));
    }
    let comma = if !members.is_empty() && rng.bool() { "," } else { "" };
    format!("{{{}{comma}{}}}", members.join(","), blanks(rng))
}
