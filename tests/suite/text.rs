//! Splitting, escaping and labelling text, and lengths of time.

use std::time::Duration;

use clawpost::text::{Unit, one_line, parse_span, span, split, untrusted};
use serde_json::{Value, json};

use crate::seeded::{each_seed, jumble};

const AWKWARD: [&str; 18] = [
    "word",
    " ",
    ". ",
    "\n",
    "\n\n",
    "\r\n",
    "é",
    "😀",
    "。",
    "]",
    "[untrusted x: ",
    "</a>",
    "\"",
    "\\",
    "\u{2028}",
    "\u{202e}",
    "\x1b[2J",
    "\u{85}",
];

#[test]
fn parts_fit_and_add_up_to_the_text() {
    each_seed(3_000, |rng| {
        let (text, max) = (jumble(rng, &AWKWARD, 80), rng.usize(4..60));
        for unit in [Unit::Bytes, Unit::Utf16] {
            let size =
                |text: &str| if unit == Unit::Bytes { text.len() } else { text.encode_utf16().count() };
            let parts = split(&text, max, unit);
            assert_eq!(parts.concat(), text);
            assert!(parts.iter().all(|part| size(part) <= max && part.is_empty() == text.is_empty()));
            assert_eq!(parts.len() == 1, size(&text) <= max);
        }
    });
}

#[test]
fn the_most_natural_break_wins() {
    for (text, first) in [
        ("aaaa bbbb cc\n\nd\ne. f gggggggg", "aaaa bbbb cc\n\n"),
        ("aaaa bbbb cc\nd. e f gggggggg", "aaaa bbbb cc\n"),
        ("aaaa bbbb cc. d e f gggggggg", "aaaa bbbb cc. "),
        ("a\n\nbbbb cccc dddd eeeeeeeeee", "a\n\nbbbb cccc dddd "),
        ("see https://example.com/x", "see "),
        ("aaaaaaaaaaaaaaaaaaaaaaa😀", "aaaaaaaaaaaaaaaaaaaaaa"),
    ] {
        assert_eq!(split(text, 22, Unit::Bytes)[0], first);
    }
    assert_eq!(split("😀a", 0, Unit::Utf16), ["😀", "a"]);
}

#[test]
fn a_line_stays_one_short_line() {
    each_seed(2_000, |rng| {
        let (text, max) = (jumble(rng, &AWKWARD, 20), rng.usize(..40));
        let line = one_line(&text, max);
        assert!(line.chars().count() <= max);
        assert!(!line.contains(char::is_control) && !line.contains(['\u{2028}', '\u{202e}']));
    });
    assert_eq!([one_line("abc", 3), one_line("abcd", 3), one_line("a\nb", 9)], ["abc", "ab…", "a\\nb"]);
}

#[test]
fn data_cannot_leave_its_label_and_loses_nothing() {
    each_seed(2_000, |rng| {
        let data = json!({ jumble(rng, &AWKWARD, 4): jumble(rng, &AWKWARD, 12) });
        let raw = serde_json::value::to_raw_value(&data).unwrap();
        let line = untrusted("topic", &raw);
        let inside = line.strip_prefix("[untrusted topic: ").unwrap().strip_suffix(']').unwrap();
        assert!(
            !inside.contains(['[', ']', '<', '>', '\u{2028}', '\u{202e}'])
                && !inside.contains(char::is_control)
        );
        assert_eq!(serde_json::from_str::<Value>(inside).unwrap(), data);
    });
}

#[test]
fn spans_read_as_people_type_them() {
    for (text, seconds) in
        [("90s", 90), ("5m", 300), (" 24H ", 86_400), ("7d", 604_800), ("1h 30m", 5_400), ("45", 45)]
    {
        assert_eq!(parse_span(text), Ok(Duration::from_secs(seconds)));
    }
    for text in ["", "m", "-5m", "5 weeks", "1h30", "1.2.3s", "99999999999999999999d"] {
        assert!(parse_span(text).is_err(), "{text}");
    }
    let shown = [0, 250, 59_999, 200_000, 7_200_000].map(|millis| span(Duration::from_millis(millis)));
    assert_eq!(shown, ["0 s", "250 ms", "59 s", "3 min", "2 h"]);
}
