//! An input is all that a client sends on one connection. It must get a response, and no session.

#![no_main]

use std::sync::LazyLock;

use fakes::world::{World, exchange};

static DAEMON: LazyLock<(World, String)> = LazyLock::new(clawpost_fuzz::start);

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    let response = exchange(&DAEMON.1, request);
    assert!(response.starts_with("HTTP/1.1 "), "{response:?}");
    let head = response.split("\r\n\r\n").next().unwrap();
    assert!(!head.contains("\r\nset-cookie:") && !head.starts_with("HTTP/1.1 500"), "{head}");
});
