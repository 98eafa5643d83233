//! The block in `AGENTS.md`, in whatever form the file comes.

use std::fs;

use clawpost::setup::identity::{Edit, statement, with_block, without_block};

use super::{mode, set_mode};
use crate::seeded::{each_seed, jumble};

const START: &str = "<!-- ama2:start -->";
const END: &str = "<!-- ama2:end -->";
const PIECES: [&str; 11] =
    ["# Rules", "é ✓", " ", "\t", "\n", "\n", "\r\n", "\r", "\u{feff}", "<!-- x -->", "`<!-- ama2:end -->`"];

#[test]
fn every_other_byte_is_kept_through_writing_rewriting_and_removal() {
    each_seed(3000, |rng| {
        let mut file = jumble(rng, &PIECES, 8).into_bytes();
        // A byte of Latin-1.
        file.splice(0..0, rng.bool().then_some(0xe9));
        let once = with_block(&file, "one\ntwo").unwrap();
        assert!(once.starts_with(&file));
        assert_eq!(with_block(&once, "one\ntwo").unwrap(), once);
        let rewritten = with_block(&once, "three").unwrap();
        assert_eq!(rewritten, with_block(&file, "three").unwrap());
        assert_eq!(
            without_block(&rewritten).unwrap().escape_ascii().to_string(),
            file.escape_ascii().to_string()
        );
        assert_eq!(without_block(&file).unwrap(), file);
    });
}

#[test]
fn only_one_pair_of_markers_in_order_is_touched() {
    each_seed(2000, |rng| {
        let markers: Vec<_> = (0..rng.usize(1..5)).map(|_| [START, END][rng.usize(..2)]).collect();
        let texts: Vec<_> = (0..=markers.len()).map(|_| jumble(rng, &PIECES[..10], 4)).collect();
        let file: String = texts
            .iter()
            .zip(markers.iter().chain([&""]))
            .flat_map(|(text, marker)| [text, *marker])
            .collect();
        let (written, removed) = (with_block(file.as_bytes(), "new"), without_block(file.as_bytes()));
        if markers != [START, END] {
            assert!(written.unwrap_err().contains("unbalanced") && removed.is_err());
            return;
        }
        let [written, removed] = [written, removed].map(|bytes| String::from_utf8(bytes.unwrap()).unwrap());
        let inside = written.strip_prefix(&format!("{}{START}", texts[0])).unwrap();
        assert_eq!(inside.strip_suffix(&format!("{END}{}", texts[2])).unwrap().trim(), "new");
        assert_eq!(
            removed.replace(['\r', '\n'], ""),
            [&*texts[0], &texts[2]].concat().replace(['\r', '\n'], "")
        );
    });
}

#[test]
fn no_name_can_end_the_block_or_swell_it() {
    each_seed(300, |rng| {
        let name = jumble(rng, &[END, START, "\n", "\u{e0041}", "\u{e0041}\u{e0041}\u{e0041}", "<"], 200);
        for name in [name, "\u{e0041}".repeat(500)] {
            let block = with_block(b"\r\n", &statement(&name)).unwrap();
            assert!(block.len() <= 2048 && without_block(&block).unwrap() == b"\r\n");
        }
    });
}

#[test]
fn a_symlink_and_the_mode_stay_and_utf16_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (link, real) = (dir.path().join("AGENTS.md"), dir.path().join("real.md"));
    std::os::unix::fs::symlink("real.md", &link).unwrap();
    assert!(Edit::plan(dir.path(), Some("x")).is_err(), "the link leads nowhere");
    fs::write(&real, "rules").unwrap();
    set_mode(&real, 0o664);
    Edit::plan(dir.path(), Some("x")).unwrap().unwrap().apply().unwrap();
    assert!(link.is_symlink() && mode(&real) == 0o664);
    assert_eq!(fs::read_to_string(&real).unwrap(), format!("rules\n\n{START}\nx\n{END}"));
    fs::write(&real, b"\xff\xfea\0").unwrap();
    assert!(Edit::plan(dir.path(), Some("x")).err().unwrap().contains("UTF-16"));
}
