//! SIGKILL at random instants, under every kind of traffic. `CLAWPOST_KILLS=1000` makes a long run.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, sleep};
use std::time::Duration;

use fakes::ama2::{OWNER_ID, Post};
use fakes::http::{Fault, On};

use super::*;

#[test]
fn kills_under_mixed_traffic_lose_nothing_and_repeat_nothing() {
    let kills: usize = std::env::var("CLAWPOST_KILLS").map_or(40, |kills| kills.parse().unwrap());
    let (world, secret) = world_with_approvals();
    let world = world.with("ledger", json!({"compactAfter": 1, "history": 10, "keepBodiesHours": 0}));
    // Each lost socket costs a delivery one attempt.
    world
        .backend
        .with(|core| (core.config.max_attempts, core.config.retry_delay) = (u32::MAX, Duration::ZERO));
    world.stop_logging();
    world.host.fault(On::post("/fmsg/*/send").every(7), Fault::HandleThenDrop);
    world.gateway.fault(On::any().every(7), Fault::HandleThenReset);
    let people = ["Ann", "Ben", "Cy", "Di"].map(|name| world.backend.user(name));
    let (daemon, _agent) = (world.start(), world.echo());
    world.rig.until_status("the owners", |status| status["owners"][0].is_string());
    daemon.kill();

    let (mut random, over) = (fastrand::Rng::with_seed(1), AtomicBool::new(false));
    let (mut mail, mut deliveries, mut compactions) = (Vec::new(), Vec::new(), 0);
    let (sends, approvals, _daemon) = thread::scope(|threads| {
        let sends = threads.spawn(|| repeat_until(&over, |number| send_every_way(&world, number)));
        let approvals = threads.spawn(|| repeat_until(&over, |number| approve(&world, &secret, number)));
        let inode = || fs::metadata(world.rig.ledger_path()).unwrap().ino();
        for number in 0..kills {
            // One kill in five may come during recovery. The pauses pick the instant; nothing waits on them.
            let before = inode();
            let daemon = if number % 5 == 0 { world.rig.spawn(&["run"]) } else { world.rig.start() };
            if number % 5 == 1 {
                world.rig.run(&["ledger", "compact"]).exits(0);
            }
            sleep(Duration::from_micros(random.u64(..60_000) * u64::from(number % 5 != 0)));
            let letter = Mail::new(OWNER, US, &format!("m{number}"));
            mail.push(world.host.post(if number % 3 == 0 {
                letter.attach("f.bin", file(number))
            } else {
                letter
            }));
            deliveries.push(world.backend.post(Post::new(&people[number % 4], &format!("d{number}"))));
            sleep(Duration::from_micros(random.u64(..25_000)));
            daemon.kill();
            compactions += usize::from(inode() != before);
        }
        let daemon = world.start();
        over.store(true, SeqCst);
        (sends.join().unwrap(), approvals.join().unwrap(), daemon)
    });

    for (number, (id, delivery)) in mail.iter().zip(&deliveries).enumerate() {
        world.host.wait_for_read(*id, US);
        world.backend.wait_for_completion(delivery);
        let replies = world.host.replies_to(*id);
        let replies: Vec<_> = replies.iter().filter(|reply| reply.text().starts_with("echo")).collect();
        assert_eq!(
            replies.iter().map(|reply| reply.text()).collect::<Vec<_>>(),
            [format!("echo: m{number}")]
        );
        let files: Vec<_> = replies[0].attachments.iter().map(|file| file.bytes.clone()).collect();
        assert!(files == Vec::from_iter((number % 3 == 0).then(|| file(number))), "the file of m{number}");
    }
    world.wait_until_empty();
    for (number, delivery) in deliveries.iter().enumerate() {
        assert_eq!(world.backend.delivery(delivery).reply_texts(), [format!("echo: d{number}")]);
    }
    let expected: Vec<_> = (0..sends).map(|number| format!("send {number}.")).collect();
    let on_fmsg = world.host.sent_by(US);
    let direct: Vec<_> = on_fmsg.iter().filter(|sent| !sent.text().starts_with("echo")).collect();
    assert_eq!(direct.iter().map(|sent| sent.text()).collect::<Vec<_>>(), expected);
    assert!(direct.iter().enumerate().all(|(number, sent)| sent.attachments[0].bytes == file(number)));
    let on_ama2 = world.backend.sent_in(&world.backend.dm(OWNER_ID));
    assert_eq!(on_ama2.into_iter().map(|sent| sent.text).collect::<Vec<_>>(), expected);
    for text in expected.into_iter().chain((0..approvals).map(|number| format!("request {number}."))) {
        assert_eq!(hooks_with(&world, &text), 1, "{text}");
    }
    let turns = world.rig.turns();
    let texts: HashSet<_> = turns.iter().map(|turn| turn["text"].as_str()).collect();
    assert_eq!([turns.len(), texts.len(), on_fmsg.len()], [2 * kills, 2 * kills, kills + sends]);
    assert_eq!([world.host.violations(), world.backend.violations()].concat(), [""; 0]);
    let totals = &world.rig.status()["channels"]["hooks"]["queue"]["totals"];
    let decided: u64 = ["approved", "rejected"].iter().filter_map(|outcome| totals[outcome].as_u64()).sum();
    assert_eq!(decided, approvals as u64);
    assert_no_litter(&world);
    println!(
        "{kills} kills, {compactions} runs that compacted; {} messages answered, {} keyed sends and notices, \
         {approvals} approvals: 0 lost, 0 repeated",
        2 * kills,
        3 * sends
    );
}

fn file(number: usize) -> Vec<u8> {
    format!("{number:08}").repeat(1000).into_bytes()
}

/// Gives how often it ran.
fn repeat_until(over: &AtomicBool, act: impl Fn(usize)) -> usize {
    (0..).take_while(|_| !over.load(SeqCst)).map(act).count()
}

/// As a script would: again for as long as the answer is "try again".
fn persist(run: impl Fn() -> Ran) -> Ran {
    fakes::wait::within(Duration::from_secs(600), "an answer", || Some(run()).filter(|ran| ran.code != 75))
}

fn send_every_way(world: &World, number: usize) {
    let (text, path) = (format!("send {number}."), world.rig.scratch("f.bin"));
    fs::write(&path, file(number)).unwrap();
    let with_file =
        ["send", "--channel", "fmsg", "--to", "@zed@example.com", "--attach", path.to_str().unwrap()];
    for command in [&with_file[..], &["send", "--channel", "ama2"], &["notify"]] {
        let key = format!("{} {number}", command.len());
        persist(|| world.rig.run(&[command, &["--key", &key, &text]].concat())).exits(0);
    }
}

fn approve(world: &World, secret: &str, number: usize) {
    let (title, verb) = (format!("request {number}."), ["approve", "deny"][number % 2]);
    thread::scope(|threads| {
        let asker = threads.spawn(|| persist(|| world.rig.run(&["ask", "--key", "k", "--title", &title])));
        until("the owner to be asked", || hooks_with(world, &title) > 0);
        let id = request_id(world, &title);
        let answer = persist(|| world.rig.run_with_input(&[verb, &id], secret.as_bytes()));
        assert!(answer.code == 0 || answer.err.contains("already"), "{answer:?}");
        asker.join().unwrap().exits(number as i32 % 2);
    });
}
