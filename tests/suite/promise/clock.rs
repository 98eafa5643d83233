//! A system clock that jumps.

use std::time::{Duration, Instant};

use fakes::fmsg::{Config, Generation, Host};
use fakes::http::{Fault, On};
use fakes::shim;

use super::*;

const YEAR: i64 = 365 * 86_400;

#[test]
fn a_jump_either_way_expires_nothing_and_stops_no_timer() {
    for jump in [YEAR, -YEAR] {
        let (world, secret) = world_with_approvals();
        let world = world.with("channels.ama2.progressIntervalMs", 20);
        shim::preload_switches(&world.rig);
        let (daemon, mut agent) = (world.start(), world.agent());
        world.gateway.go_down();
        let (running, delivery) = (world.mail("running"), world.deliver("running"));
        let turns = [agent.turn(), agent.turn()];
        let waiting = world.host.post(Mail::new(OWNER, US, "waiting").pid(running));
        let asker = world.rig.spawn(&["ask", "--title", "long", "--timeout", "1h", "--route", "fmsg"]);
        let request = request_id(&world, "long");

        shim::switch(&world.rig, "clock", jump);
        let progress = world.backend.frames_of("runtime_event").len();
        world.backend.wait_for_frames("runtime_event", progress + 3);
        world.gateway.come_up();
        world.rig.run(&["ask", "--title", "short", "--timeout", "1s"]).exits(2);
        let stamps: Vec<_> =
            world.rig.records("asked").iter().map(|asked| asked["expiresAt"].as_i64()).collect();
        assert!((stamps[1].unwrap() - stamps[0].unwrap() - jump * 1000).abs() < 86_400_000, "it did jump");
        turns.iter().for_each(|turn| agent.answer(turn, "answer"));
        let next = agent.turn();
        agent.answer(&next, "answer");
        world.rig.run_with_input(&["approve", &request], secret.as_bytes()).exits(0);
        assert_eq!(asker.wait(), 0);
        world.host.wait_for_read(waiting, US);
        world.backend.wait_for_completion(&delivery);

        // The ledger's stamps now go forwards and back.
        shim::switch(&world.rig, "clock", 0);
        daemon.kill();
        let _running = (world.start(), world.echo());
        world.host.wait_for_read(world.mail("after"), US);
        let status = world.rig.status();
        let answered =
            ["fmsg", "ama2"].map(|name| status["channels"][name]["queue"]["totals"]["answered"].clone());
        assert_eq!((answered, world.rig.turns().len()), ([json!(3), json!(1)], 1));
    }
}

#[test]
fn a_start_on_a_clock_far_ahead_lists_what_it_expires_and_one_far_behind_expires_nothing() {
    for (jump, state) in [(-YEAR, "waiting"), (YEAR, "expired")] {
        let world = world();
        shim::preload_switches(&world.rig);
        let daemon = world.start();
        let id = world.mail("waiting");
        world.rig.until_status("it to wait", |status| status["ledger"]["open"] == 1);
        assert_eq!(daemon.terminate(), 0);
        shim::switch(&world.rig, "clock", jump);
        let _daemon = world.start();
        assert_eq!(world.rig.run(&["queue", "--json"]).json()[0]["state"], state);
        world.rig.run(&["queue", "retry", "--all"]);
        let _agent = world.echo();
        assert_eq!(world.host.wait_for_reply(id).text(), "echo: waiting");
    }
}

#[test]
fn a_start_with_200_unsent_replies_lists_the_old_and_sends_the_rest_in_order_at_the_hosts_pace() {
    const THREADS: usize = 4;
    // Only our clock is changed, so a token must outlast the difference.
    let host = Host::start(Config { token_life: Duration::from_secs(YEAR as u64), ..Generation::New.into() });
    let world =
        world().with("channels.fmsg.apiUrl", host.url()).with("channels.fmsg.apiKey", host.account(US));
    let world = World { host, ..world };
    shim::preload_switches(&world.rig);
    let held = world.host.fault(On::post("/fmsg"), Fault::Stall);
    for (hours, replies) in [(60, 20), (24, 30)] {
        shim::switch(&world.rig, "clock", -hours * 3600);
        let (_daemon, mut agent) = (world.start(), world.agent());
        for thread in 0..THREADS {
            world.mail("hello");
            let turn = agent.turn();
            (0..replies).for_each(|index| agent.reply(&turn, index, &format!("{hours} {thread} {index}")));
            agent.end(&turn, "done");
        }
    }
    held.lift();

    // After each 50 messages the host takes none for a second, and says so.
    let (mut taken, mut closed_until) = (0, Instant::now());
    let too_soon = On::post("/fmsg/*/send").when(move |_| {
        let is_closed = Instant::now() < closed_until;
        taken += usize::from(!is_closed);
        if !is_closed && taken % 50 == 0 {
            closed_until = Instant::now() + Duration::from_secs(1);
        }
        is_closed
    });
    let refusals = world.host.fault(too_soon, Fault::retry_after(429, 1));
    shim::switch(&world.rig, "clock", 0);
    let _daemon = world.start();
    world.wait_until_empty();

    let sent: Vec<_> = world.host.sent_by(US).iter().map(|message| message.text()).collect();
    assert_eq!(sent.len(), 120, "{sent:?}");
    for thread in (0..THREADS).map(|thread| format!("24 {thread} ")) {
        let order = sent.iter().filter_map(|text| text.strip_prefix(&thread)?.parse::<u32>().ok());
        assert!(order.eq(0..30), "{sent:?}");
    }
    assert!(refusals.hits() <= 2 * THREADS, "it went on sending when told to wait");
    let listed = world.rig.run(&["queue", "--json", "--state", "expired"]).json();
    let replies = world.rig.records("queued");
    let is_listed = |reply: &&Value| listed.as_array().unwrap().iter().any(|it| it["entry"] == reply["seq"]);
    assert!(replies.iter().filter(is_listed).eq(&replies[..80]));
}
