//! A system clock that jumps.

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
