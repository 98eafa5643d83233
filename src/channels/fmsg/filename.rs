//! Filenames that every fmsg host takes, and that are harmless on any disk.

use std::collections::HashSet;

/// Hosts allow 255, and an older one hangs on a long name.
const LONGEST: usize = 180;
const LONGEST_EXTENSION: usize = 16;

/// Letters and digits, with single `-`, `_`, `.` or spaces between them. The extension survives a cut.
pub fn legal_filename(name: &str) -> String {
    let base = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let (stem, extension) = split(base);
    let (stem, extension) =
        (clean(stem, LONGEST - LONGEST_EXTENSION - 1), clean(extension, LONGEST_EXTENSION));
    let stem = if stem.is_empty() { "attachment" } else { &stem };
    if extension.is_empty() { stem.to_owned() } else { format!("{stem}.{extension}") }
}

/// Legal names that also differ from each other, ignoring case.
pub fn distinct_filenames<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |name| {
        let legal = legal_filename(name);
        let (stem, extension) = split(&legal);
        let numbered =
            (2..).map(|number| format!("{stem}-{number}.{extension}").trim_end_matches('.').to_owned());
        std::iter::once(legal.clone())
            .chain(numbered)
            .find(|name| taken.insert(name.to_uppercase().to_lowercase()))
    };
    names.filter_map(unique).collect()
}

fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|(_, extension)| extension.len() <= LONGEST_EXTENSION).unwrap_or((name, ""))
}

fn clean(text: &str, longest: usize) -> String {
    let (mut cleaned, mut gap) = (String::new(), None);
    for c in text.chars() {
        if !is_letter_or_digit(c) {
            gap = gap.or(Some(if "-_. ".contains(c) { c } else { '_' }));
        } else if cleaned.len() + 1 + c.len_utf8() <= longest {
            cleaned.extend(gap.take().filter(|_| !cleaned.is_empty()));
            cleaned.push(c);
        } else {
            break;
        }
    }
    cleaned
}

/// A host takes Unicode's letters and decimal digits. Rust's own test also passes vowel marks, circled
/// letters and fractions, so this keeps to ranges that hold none.
fn is_letter_or_digit(c: char) -> bool {
    let sure = matches!(c,
        '\u{c0}'..='\u{2af}' | '\u{370}'..='\u{52f}' | '\u{531}'..='\u{587}' | '\u{5d0}'..='\u{5ea}' | '\u{620}'..='\u{64a}'
        | '\u{904}'..='\u{939}' | '\u{e01}'..='\u{e30}' | '\u{10d0}'..='\u{10fa}' | '\u{1e00}'..='\u{1fff}'
        | '\u{3041}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}');
    c.is_ascii_alphanumeric() || (sure && c.is_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_kept_and_odd_ones_mended() {
        for name in ["notes.txt", "Q3 report-final_v2.tar.gz", "résumé.pdf", "日本語.png", "README"] {
            assert_eq!(legal_filename(name), name);
        }
        let mended = [
            ("../../etc/passwd", "passwd"),
            (".env", "attachment.env"),
            ("a (1).png", "a 1.png"),
            ("", "attachment"),
        ];
        mended.iter().for_each(|(odd, legal)| assert_eq!(legal_filename(odd), *legal));
        assert_eq!(
            distinct_filenames(["a.png", "A.PNG", "a!.png"].into_iter()),
            ["a.png", "A-2.PNG", "a-3.png"]
        );
    }

    #[test]
    fn any_name_becomes_legal() {
        let pieces = [
            "a",
            "É",
            "字",
            "😀",
            ".",
            "..",
            "-",
            "_",
            " ",
            "/",
            "\\",
            "\"",
            "\r\n",
            "\0",
            "½",
            "\u{301}",
            &"x".repeat(90),
        ];
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let name: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            for legal in distinct_filenames([&*name, &*name].into_iter()) {
                let words: Vec<_> = legal.split(['-', '_', '.', ' ']).collect();
                let is_word = |word: &&str| {
                    !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || c.is_ascii_digit())
                };
                assert!(
                    legal.len() < 200 && words.iter().all(is_word),
                    "seed {seed}: {name:?} became {legal:?}"
                );
            }
        }
    }
}
