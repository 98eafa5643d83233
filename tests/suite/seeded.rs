//! Random cases that can be run again.

use fastrand::Rng;

/// Runs `check` once for each seed. A failure prints its seed.
pub fn each_seed(seeds: u64, check: impl Fn(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }
    for seed in (0..seeds).map(Seed) {
        check(&mut Rng::with_seed(seed.0));
    }
}

/// Up to `most` pieces, drawn at random and joined.
pub fn jumble(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}
