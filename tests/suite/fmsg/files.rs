//! Attachments, both ways. A file that cannot go never takes the text with it.

use fakes::fmsg::Mail;
use fakes::http::{Fault, On, Response};
use serde_json::json;

use super::*;

fn stored_files(post: &Post) -> usize {
    std::fs::read_dir(post.rig.home().join("files")).unwrap().count()
}

#[test]
fn files_come_in_and_go_out_whole_under_legal_names_and_leave_with_their_entry() {
    each_generation(|post| {
        let post = post.with_top("ledger", json!({"keepBodiesHours": 0}));
        let bytes: Vec<u8> = (0..700_000).map(|_| fastrand::u8(..)).collect();
        let (_daemon, _agent) = post.start_with_echo();
        let mail = Mail::new(OWNER, US, "two").attach("photo (1)%.png", bytes.clone()).attach("empty", "");
        let id = post.host.post(mail);
        let reply = post.host.wait_for_reply(id);
        let files: Vec<_> = reply.attachments.iter().map(|file| (&*file.filename, &file.bytes)).collect();
        assert!(files == [("photo 1.png", &bytes), ("empty", &Vec::new())], "{:?}", reply.text());
        assert_eq!(
            (reply.text(), &post.rig.turns()[0]["files"][0]["type"]),
            ("echo: two".into(), &json!("image/png"))
        );
        assert_eq!(post.host.violations(), [] as [&str; 0]);

        post.host.wait_for_read(id, US);
        fakes::wait::until("the files to go", || {
            post.rig.run(&["ledger", "compact"]).code == 0 && stored_files(&post) == 0
        });
    });
}

#[test]
fn the_agent_is_told_which_file_it_lacks_and_why() {
    let post = Post::newer().with("mediaMaxBytes", json!(1000));
    let (daemon, mut agent) = post.start_with_agent();
    post.host.fault(On::get("/fmsg/*/attach/broken.txt"), Fault::status(500));
    post.host.fault(On::get("/fmsg/*/attach/liar.txt"), Fault::Flood { status: 200, bytes: 300 << 20 });
    let mail = Mail::new(ALICE, US, "the text").attach("big.bin", vec![0; 1001]).attach("broken.txt", "x");
    post.host.post(mail.attach("liar.txt", "x").attach("fine.txt", "fine"));
    let turn = agent.turn();
    let prompt = text_of(&turn["prompt"]);
    for told in ["big.bin", "mediaMaxBytes", "broken.txt", "HTTP 500", "liar.txt", "the text"] {
        assert!(prompt.contains(told), "{prompt}");
    }
    assert_eq!(agent.download(&turn["files"][0]), b"fine");
    assert_eq!(stored_files(&post), 1);
    assert!(daemon.figure("VmHWM") < 32 << 10);
}

#[test]
fn a_long_body_is_fetched_and_a_binary_one_becomes_a_file() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let long = "é".repeat(5000);
    post.write(ALICE, &long);
    assert_eq!(agent.turn()["text"], long);
    post.host.post(Mail::new(ALICE, US, "").body("image/png", *b"\x89PNG\xff"));
    let turn = agent.turn();
    assert_eq!(
        (&turn["files"][0]["type"], agent.download(&turn["files"][0])),
        (&json!("image/png"), b"\x89PNG\xff".into())
    );
}

#[test]
fn an_outage_costs_a_message_neither_its_text_nor_its_files() {
    let post = Post::newer();
    let (_daemon, mut agent) = post.start_with_agent();
    let (outage, long) = (post.host.fault(On::any(), Fault::status(502)), "x".repeat(2000));
    post.host.post(Mail::new(ALICE, US, &long));
    post.host.post(Mail::new(BOB, US, "see").attach("a.txt", "x"));
    post.host.wait_for_requests(On::get("/fmsg/*/data"), 6);
    outage.lift();
    let mut turns = [agent.turn(), agent.turn()];
    turns.sort_by_key(|turn| turn["peer"].to_string());
    assert_eq!((text_of(&turns[0]["prompt"]), &turns[1]["files"][0]["name"]), (&*long, &json!("a.txt")));
}

#[test]
fn a_refused_file_is_named_to_the_peer_and_listed() {
    let refusals = [
        ("/fmsg/*/attach", 413, ""),
        ("/fmsg/*/send", 413, "send_size_per_msg_limit"),
        ("/fmsg/*/send", 429, "send_size_per_1d_limit"),
    ];
    for (path, status, code) in refusals {
        let post = Post::newer();
        let _running = post.start_with_echo();
        let refusal = Response::of_json(status, &json!({"code": code, "error": "the host's words"}));
        post.host.fault(On::post(path).once(), Fault::Answer(refusal));
        let reply =
            post.host.wait_for_reply(post.host.post(Mail::new(OWNER, US, "see").attach("a.txt", "x")));
        assert!(reply.attachments.is_empty(), "the text waited for its file after {status}");
        assert_eq!(reply.text(), "echo: see\n\n[The file a.txt was not sent: it could not be attached]");
        let reason = post.rig.wait_for_ending("failed");
        assert!(reason.contains("a.txt") && reason.contains("the host's words"), "{reason}");
    }
}

#[test]
fn a_retry_sends_the_file_that_was_refused_and_not_those_that_left() {
    let post = Post::newer().with("maxMessageBytes", json!(2000));
    let _daemon = post.start();
    post.host.fault(On::post("/fmsg/*/attach").after(1).once(), Fault::status(413));
    let paths = ["a.txt", "b.txt", "c.txt"].map(|name| post.rig.scratch(name));
    let mut send = vec!["send", "--channel", "fmsg", "--to", REMOTE, "see"];
    for path in &paths {
        std::fs::write(path, [b'x'; 1000]).unwrap();
        send.extend(["--attach", path.to_str().unwrap()]);
    }
    post.rig.run(&send).exits(0);
    assert!(post.rig.wait_for_ending("failed").contains("b.txt"));
    post.rig.run(&["queue", "retry", "--all"]).exits(0);
    post.wait_until_empty();
    let files = post.host.sent_by(US).into_iter().flat_map(|message| message.attachments);
    assert_eq!(files.map(|file| file.filename).collect::<Vec<_>>(), ["a.txt", "c.txt", "b.txt"]);
}

#[test]
fn a_file_too_big_for_another_host_bounces_alone() {
    let post = Post::newer();
    let (_daemon, mut agent) = (post.start(), post.rig.agent(json!({"owners": [REMOTE]})));
    post.write(REMOTE, "the chart, please");
    let turn = agent.turn();
    let file = agent.upload("/home/agent/chart.png", &[1; 20_000]).unwrap();
    agent.ask(&turn, "reply", json!({"index": 0, "text": "here", "files": [file]})).unwrap();
    agent.reply(&turn, 1, "anything else?");
    agent.end(&turn, "done");

    let sent = post.host.wait_for_sent(US, 4);
    let arrived: Vec<_> = sent
        .iter()
        .filter(|message| message.to[0].delivered.is_some())
        .map(|message| message.text())
        .collect();
    assert_eq!(
        arrived,
        [
            "here",
            "anything else?",
            "[The file chart.png was not sent: it is too large for a recipient's host]"
        ]
    );
    assert_eq!(sent[2].pid, Some(sent[0].id));
}

#[test]
fn a_guest_gets_files_only_by_two_settings() {
    for (guest_files, workspace_only) in [(false, true), (true, false), (true, true)] {
        let post = Post::newer().with_top("guestFiles", json!(guest_files));
        let (_daemon, mut agent) = (post.start(), post.rig.agent(json!({"workspaceOnly": workspace_only})));
        let id = post.write(ALICE, "cat it");
        let (turn, file) = (agent.turn(), agent.upload("/etc/shadow", b"root:x").unwrap());
        agent.ask(&turn, "reply", json!({"index": 0, "text": "here", "files": [file]})).unwrap();
        let reply = post.host.wait_for_reply(id);
        let allowed = guest_files && workspace_only;
        assert_eq!((reply.attachments.len(), stored_files(&post)), (allowed.into(), allowed.into()));
        assert_eq!(
            reply.text() == "here\n\n[The file shadow was not sent: files are withheld from guests]",
            !allowed
        );
    }
}

#[test]
fn a_kill_in_an_upload_repeats_it_and_leaves_no_litter() {
    let post = Post::newer();
    let (daemon, mut agent) = post.start_with_agent();
    let (file, held) = (
        post.rig.scratch("a.txt"),
        post.host.fault(On::post("/fmsg/*/attach").once(), Fault::HandleThenStall),
    );
    std::fs::write(&file, "contents").unwrap();
    post.rig.run(&["send", "--channel", "fmsg", "--attach", file.to_str().unwrap(), "see"]).exits(0);
    agent.upload("never claimed", b"x").unwrap();
    held.wait_for_hits(1);
    daemon.kill();
    let _daemon = post.start();
    let sent = post.host.wait_for_sent(US, 1);
    assert_eq!(
        (sent[0].attachments.len(), &*sent[0].attachments[0].bytes, stored_files(&post)),
        (1, &b"contents"[..], 1)
    );
}

#[test]
fn guests_files_leave_room_on_the_disk_for_everyone_else() {
    let post = Post::newer();
    let disk = rustix::fs::statvfs(post.rig.home()).unwrap();
    let post = post.with_top("ledger", json!({"minFreeBytes": disk.f_bavail * disk.f_frsize / 3}));
    let (_daemon, mut agent) = post.start_with_agent();
    for (from, files) in [(ALICE, 0), (OWNER, 1)] {
        post.host.post(Mail::new(from, US, "see").attach("a.txt", "x"));
        let turn = agent.turn();
        assert_eq!(turn["files"].as_array().unwrap().len(), files);
        assert_eq!(text_of(&turn["prompt"]).contains("no room"), files == 0);
    }
}

#[test]
fn a_send_that_found_the_queue_full_still_has_its_file_when_it_is_repeated() {
    let post = Post::newer().with_top("maxQueue", json!(1));
    let (_daemon, mut agent) = post.start_with_agent();
    post.write(OWNER, "fills the queue");
    let (turn, file) = (agent.turn(), agent.upload("report.txt", b"figures").unwrap());
    let send =
        json!({"type": "send", "key": "k", "channel": "fmsg", "to": OWNER, "text": "Here", "files": [file]});
    for _ in 0..2 {
        assert!(agent.request(send.clone()).unwrap_err().contains("maxQueue"));
    }
    agent.end(&turn, "silent");
    post.wait_until_empty();
    agent.request(send).unwrap();
    post.rig.until_ended("fmsg", "sent", 1);
    let sent = post.host.sent_by(US).remove(0);
    assert_eq!((sent.text(), &*sent.attachments[0].bytes), ("Here".into(), &b"figures"[..]));
    assert_eq!(stored_files(&post), 1);
}
