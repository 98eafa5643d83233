//! For the examples, which cargo does not hand the binary to.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Runs `cargo build`, and gives the binary's path.
pub fn debug_binary() -> PathBuf {
    build(&["build", "--bin", "clawpost"], "debug")
}

/// Runs `cargo static`, and gives the binary's path.
pub fn static_binary() -> PathBuf {
    build(&["static"], "release")
}

fn build(command: &[&str], profile: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).args(command);
    // What `cargo run` sets for the example would make the build scripts that watch it run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    assert!(cargo.status().unwrap().success());
    // The example is TARGET/PROFILE/examples/NAME.
    env::current_exe().unwrap().ancestors().nth(3).unwrap().join(profile).join("clawpost")
}
