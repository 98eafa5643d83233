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
