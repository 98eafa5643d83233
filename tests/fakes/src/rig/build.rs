//! For the examples, which cargo does not hand the binary to.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Builds `clawpost` in the running example's own profile, and gives its path.
pub fn build_binary() -> PathBuf {
    let example = env::current_exe().unwrap();
    let profile = example.parent().and_then(|examples| examples.parent()).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).args(["build", "--bin", "clawpost"]);
    // What `cargo run` sets for the example would make the build scripts that watch it run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    assert!(cargo.args(profile.ends_with("release").then_some("--release")).status().unwrap().success());
    profile.join("clawpost")
}
