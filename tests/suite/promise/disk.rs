//! A disk that is full, or whose fsync fails.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use fakes::ama2::Stage;
use fakes::shim;
use rustix::fs::{FallocateFlags, fallocate};

use super::*;

#[test]
fn writes_that_fail_for_room_acknowledge_nothing_and_are_made_up_for() {
    let world = world();
    shim::preload_switches(&world.rig);
    fill_and_free(world, |world, full| shim::switch(&world.rig, "full", full.into()));
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn so_it_is_on_a_disk_that_is_really_full() {
    struct Mount(PathBuf);
    impl Drop for Mount {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        }
    }
    let world = world();
    let (home, config) = (world.rig.home(), fs::read(world.rig.home().join("config.json")).unwrap());
    let mount =
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs"]).arg(&home).status();
    assert!(mount.unwrap().success());
    let mounted = Mount(home.clone());
    fs::write(home.join("config.json"), config).unwrap();
    let _world = fill_and_free(world, |world, full| match full {
        true => {
            // The ledger holds some room beyond its end. Take that too, but for a line that may be on its way.
            let ledger = fs::File::options().write(true).open(world.rig.ledger_path()).unwrap();
            let beyond = (ledger.metadata().unwrap().len() + 256).next_multiple_of(4096);
            fallocate(&ledger, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, beyond, 1 << 20)
                .unwrap();
            fs::File::create(home.join("filler")).unwrap().write_all(&[0; 3 << 20]).unwrap_err();
        }
        false => fs::remove_file(home.join("filler")).unwrap(),
    });
    drop(mounted);
}

/// With no reserve of free space, so that it is the writes themselves that fail.
fn fill_and_free(world: World, set_full: impl Fn(&World, bool)) -> World {
    let world = world.with("ledger", json!({"minFreeBytes": 0, "keepBodiesHours": 0}));
    let (daemon, _agent) = (world.start(), world.echo());
    world.host.wait_for_read(world.mail("before"), US);
    let shows_the_cause = || {
        world.rig.until_status("the cause", |status| status["problems"].to_string().contains("disk is"));
        assert!(world.http(b"GET /ready HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 503"));
    };

    set_full(&world, true);
    // Longer than a page, of which the ledger's last may have room.
    let text = "during ".repeat(600);
    let delivery = world.deliver(&text);
    world.rig.until_status("a failed write", |status| status["ledger"]["writable"] == false);
    let id = world.host.post(Mail::new(OWNER, US, "with a file").attach("a.bin", vec![7; 50_000]));
    let mut notify = world.rig.spawn(&["notify", "--key", "k", "a notice"]);
    shows_the_cause();
    let attach = ["send", "--channel", "fmsg", "--attach", "Cargo.lock", "text"];
    world.rig.run(&attach).exits(75).says("No space left");
    assert_eq!(notify.exit_code(), None);
    daemon.kill();
    assert_eq!(notify.wait(), 75);

    // A start on the full disk either runs or, with a torn tail to save, says why it cannot.
    let mut daemon = world.rig.spawn(&["run"]);
    let starts = || world.rig.log().matches("is running in").count();
    match until("a start", || daemon.exit_code().map(Some).or((starts() == 2).then_some(None))) {
        Some(code) => assert_eq!(code, 74),
        None => {
            shows_the_cause();
            assert_eq!(daemon.terminate(), 0);
        }
    }
    // This ledger fits in the page that an undone write, or a compaction that was cut short, gives back.
    let _ = fs::remove_file(world.rig.home().join("ledger.jsonl.new"));
    set_full(&world, true);
    world.rig.run(&["ledger", "compact"]).says("No space left");
    world.rig.run(&["ledger", "verify"]).exits(0);
    assert_ne!(world.backend.delivery(&delivery).stage, Stage::Accepted);
    assert!(world.backend.frames_of("delivery.accepted").is_empty() && !world.host.is_read(id, US));
    assert!(world.gateway.runs().is_empty() && world.rig.turns().len() == 1);

    set_full(&world, false);
    let _daemon = world.start();
    assert_eq!(world.backend.wait_for_completion(&delivery).reply_texts(), [format!("echo: {text}")]);
    world.host.wait_for_read(id, US);
    assert_eq!(world.host.wait_for_reply(id).attachments[0].bytes, vec![7; 50_000]);

    // And with no restart.
    set_full(&world, true);
    let notify = world.rig.spawn(&["notify", "--key", "l", &text]);
    shows_the_cause();
    set_full(&world, false);
    assert_eq!(notify.wait(), 0);
    world.rig.until_status("health", |status| status["healthy"] == true);
    assert_no_litter(&world);
    assert_eq!((world.host.sent_count(US), world.gateway.runs().len()), (2, 1));
    world
}

#[test]
fn a_file_that_finds_no_room_waits_for_it() {
    let world = world().with("ledger.keepBodiesHours", 0);
    shim::preload_switches(&world.rig);
    let _running = (world.start(), world.echo());
    shim::switch(&world.rig, "full", 4000);
    let id = world.host.post(Mail::new(OWNER, US, "see").attach("a.bin", vec![7; 50_000]));
    // More tries than a host that fails would be given.
    let tries = || world.host.requests(fakes::http::On::get("/fmsg/*/attach/*")).len();
    until("many tries", || tries() >= 7 || !world.rig.turns().is_empty());
    world.rig.run(&["queue"]).says("No space left");
    shim::switch(&world.rig, "full", 0);
    assert_eq!(world.host.wait_for_reply(id).attachments[0].bytes, vec![7; 50_000]);
    assert_no_litter(&world);
}

#[test]
fn a_failed_fsync_ends_the_daemon_with_nothing_acknowledged() {
    let world = world();
    shim::preload_switches(&world.rig);
    let fails = |request: &dyn Fn()| {
        shim::switch(&world.rig, "sync", 0);
        let daemon = world.start();
        world.wait_until_empty();
        world.rig.run(&["ledger", "compact"]).exits(0);
        shim::switch(&world.rig, "sync", rustix::io::Errno::IO.raw_os_error().into());
        request();
        assert_eq!(daemon.wait(), 74);
    };
    fails(&|| _ = world.rig.run(&["notify", "--key", "k", "a notice"]).exits(75));
    assert!(world.gateway.runs().is_empty() && world.rig.log().contains("Input/output error"));
    fails(&|| _ = world.deliver("hello"));
    assert!(world.backend.frames_of("delivery.accepted").is_empty());
    world.rig.run(&["run"]).exits(74).says("cannot sync");

    shim::switch(&world.rig, "sync", 0);
    let _running = (world.start(), world.echo());
    world.rig.run(&["notify", "--key", "k", "a notice"]).exits(0);
    world.rig.until_ended("ama2", "answered", 1);
    world.wait_until_empty();
    assert_eq!((world.gateway.runs().len(), world.rig.turns().len()), (1, 1));
}
