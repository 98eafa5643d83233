//! A library to preload into the real binary, which makes its disk or its clock behave otherwise.

use std::fs;
use std::process::Command;

use crate::rig::Rig;

/// Has the rig's commands preload `shim.c`, which says what each variable does.
pub fn preload(rig: &Rig, variables: &[(&str, &str)]) {
    let (source, library) = (rig.scratch("shim.c"), rig.scratch("shim.so"));
    fs::write(&source, include_str!("shim.c")).unwrap();
    let built = Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
    assert!(built.expect("a C compiler").success());
    rig.set_variable("LD_PRELOAD", library.to_str().unwrap());
    variables.iter().for_each(|(name, value)| rig.set_variable(name, value));
}

/// Sets one of the switches of `shim.c`, also for running processes. 0 turns it off.
pub fn switch(rig: &Rig, name: &str, value: i64) {
    let new = rig.scratch("new switch");
    std::os::unix::fs::symlink(value.to_string(), &new).unwrap();
    fs::rename(new, rig.scratch(name)).unwrap();
}

/// [`preload`], with the switches in force.
pub fn preload_switches(rig: &Rig) {
    preload(rig, &[("SHIM_SWITCHES", rig.scratch("").to_str().unwrap())]);
}
