//! The commands' fixed names and exit codes.

use serde_json::json;

use crate::rig;

#[test]
fn without_a_daemon_nothing_is_claimed() {
    let rig = rig(json!({}));
    rig.run(&["status"]).exits(3).says("not running");
    assert_eq!(rig.status()["running"], false);
    rig.run(&["send", "--channel", "fmsg", "hi"]).exits(75).says("nothing was done");
    rig.run(&["reload"]).exits(75);
    rig.run(&["stop"]).exits(0).says("not running");
}

#[test]
fn bad_usage_is_64_and_bad_config_is_78() {
    rig(json!({})).run(&["sned"]).exits(64).says("send");
    rig(json!({})).run(&["run"]).exits(78).says("clawpost setup");
    rig(json!({"maxConcurentTurns": 4})).run(&["run"]).exits(78).says("did you mean maxConcurrentTurns");
}
