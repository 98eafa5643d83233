//! What the targets share.

use std::fs;

use clawpost::config::Home;
use fakes::wait::until;
use fakes::world::World;

/// Runs the whole daemon inside the fuzzer's process, so that its coverage counts and its panic ends the run.
/// Gives its peers, and where it serves HTTP.
pub fn start() -> (World, String) {
    let world = World::new("clawpost").with("maxQueue", 2000).with("maxTurnAttempts", 20);
    let log = world.rig.scratch("log");
    let world =
        world.with("log.file", log.to_str()).with("ledger.history", 10).with("ledger.compactAfter", 500);
    world.rig.set("approvals.secretHash", clawpost::api::generate_owner_secret().1);
    world.stop_logging();
    world.backend.with(|core| core.config.context_messages = 2);
    let home = Home::find(Some(world.rig.home())).unwrap();
    std::thread::spawn(move || clawpost::daemon::run(&home).unwrap());
    let address = until("the daemon to listen", || {
        let log = fs::read_to_string(&log).ok()?;
        Some(log.split_once("serving http://")?.1.split_once(char::is_whitespace)?.0.to_owned())
    });
    (world, address)
}

/// libFuzzer's own mutation. Nine times in ten it is tried again until each line is a JSON object, after any number.
pub fn mutate_json_lines(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let is_json = |line: &[u8]| {
        let json = &line[line.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
        let parsed = serde_json::from_slice::<&serde_json::value::RawValue>(json);
        line.is_empty() || parsed.is_ok_and(|json| json.get().starts_with('{'))
    };
    let (original, mut tries) = (data[..size].to_vec(), if seed.is_multiple_of(10) { 1 } else { 100 });
    loop {
        let mutated = libfuzzer_sys::fuzzer_mutate(data, size, most);
        tries -= 1;
        if tries == 0 || data[..mutated].split(|byte| *byte == b'\n').all(is_json) {
            return mutated;
        }
        data[..size].copy_from_slice(&original);
    }
}
