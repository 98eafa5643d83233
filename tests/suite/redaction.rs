//! Secrets are removed by value and by shape.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use clawpost::redact::{Secret, redact};
use fastrand::Rng;

use crate::seeded::{each_seed, jumble};

pub fn credential(rng: &mut Rng) -> String {
    let kind = rng.u8(..4);
    let mut bytes = |count| (0..count).map(|_| rng.u8(..)).collect::<Vec<_>>();
    let (standard, url) = (BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD);
    match kind {
        0 => format!("fmsgk_{}_{}", standard.encode(bytes(12)), standard.encode(bytes(32))),
        1 => format!("ama_eat_{}", url.encode(bytes(32))),
        2 => format!("ama_hrc_{}", url.encode(bytes(32))),
        _ => [br#"{"alg":"EdDSA"}"#.into(), br#"{"sub":"@a@example.com"}"#.into(), bytes(64)]
            .map(|part: Vec<u8>| url.encode(part))
            .join("."),
    }
}

#[test]
fn a_credential_goes_whole_and_its_surroundings_stay() {
    each_seed(3_000, |rng| {
        let before = jumble(rng, &["key=", " ", "é", "\n", "\"", "Bearer ", "word", "/"], 5);
        let after = ["", ".", ". Next", ", b", "\"}", "\n", "é"][rng.usize(..7)];
        assert_eq!(
            redact(&format!("{before}{}{after}", credential(rng))),
            format!("{before}[redacted]{after}")
        );
    });
}

#[test]
fn no_credential_survives_among_near_misses() {
    let noise = ["eyJ", "eyJhbGciOi", ".", "fmsgk_", "ama_eat_", " ", "a", "+", "é", "e30"];
    each_seed(5_000, |rng| {
        let secret = credential(rng);
        let text = format!("{}{secret}{}", jumble(rng, &noise, 8), jumble(rng, &noise, 8));
        let clean = redact(&text);
        assert!(!clean.contains(&secret[secret.len() - 12..]), "{text} became {clean}");
    });
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in
        ["keys look like fmsgk_...", "ama_eat_ is the prefix", "surveyJsonParser.parse.call()", "eyJ.a.b"]
    {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn overlapping_secrets_leave_nothing_between_them() {
    let secrets = [Secret::new("north-wind-north"), Secret::new("north-star-9")];
    assert_eq!(redact("a north-wind-north-star-9 b"), "a [redacted] b");
    assert_eq!(format!("{} {:?}", secrets[0], secrets[1]), "[redacted] [redacted]");
    assert_ne!(secrets[0], secrets[1]);
    assert_eq!(secrets[0], Secret::new("north-wind-north"));
}

#[test]
fn refreshed_secrets_fall_out_and_held_ones_never_do() {
    let held = Secret::new("held-for-good");
    (0..2_000).for_each(|round| drop(Secret::new(format!("refreshed-{round:04}"))));
    assert_eq!(redact(held.expose()), "[redacted]");
    assert_eq!(redact("refreshed-0000"), "refreshed-0000");
}

/// A scan that went back over its input would take hours here.
#[test]
fn a_mebibyte_of_near_misses_is_read_to_its_end() {
    for piece in
        ["eyJ", "eyJaaaaaaaa.", "eyJaaaaaaaa..", "xeyJaaaaaaaa.b.", "fmsgk_", "fmsgk_ ", "ama_eat_......"]
    {
        let text = piece.repeat((1 << 20) / piece.len()) + " ama_hrc_0123456789";
        assert!(redact(&text).ends_with(" [redacted]"), "{piece}");
    }
}
