//! The acceptance suite on a real OpenClaw gateway. Start it with `tests/gateway/run`.
//!
//! A gateway takes long to start, so the scenarios share one and run in the order listed.

mod ama2;
mod crashes;
mod fmsg;
mod guests;
mod lab;
mod notices;
mod operator;
mod speed;
mod turns;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use lab::Lab;
use libtest_mimic::{Arguments, Trial};

type Scenario = fn(&mut Lab);

macro_rules! scenarios {
    ($($module:ident::$name:ident,)*) => {
        &[$((concat!(stringify!($module), "::", stringify!($name)), $module::$name)),*]
    };
}

const SCENARIOS: &[(&str, Scenario)] = scenarios![
    operator::set_up_leads_to_an_answered_message,
    turns::a_message_is_answered_in_its_native_session_and_a_fork_in_another,
    turns::no_reply_is_silence_and_no_is_an_answer,
    turns::a_model_error_is_retried_and_never_sent,
    turns::a_send_into_the_conversation_is_a_reply,
    turns::a_dropped_turn_is_stopped,
    turns::conversations_run_side_by_side,
    guests::only_the_owner_runs_commands,
    guests::a_guest_reaches_no_other_conversation,
    guests::a_guest_is_sent_no_file,
    guests::guest_tools_widens_the_gate,
    fmsg::an_answer_goes_to_everyone_on_the_message,
    fmsg::an_image_comes_in_and_a_file_goes_out,
    fmsg::reactions_go_both_ways,
    fmsg::the_owner_has_the_agent_write_to_others,
    fmsg::a_cron_job_is_delivered_to_the_home_channel,
    ama2::a_delivery_is_answered_or_met_with_silence,
    ama2::a_tool_is_called_in_each_mode,
    ama2::the_model_hears_of_a_call_that_keeps_failing,
    ama2::a_long_task_is_completed_at_once_and_posted_later,
    ama2::hosted_mode_holds_back_a_guest_and_the_owner,
    notices::a_notice_arrives_once_although_the_first_response_is_lost,
    notices::a_notice_runs_no_tool_but_the_operators_hook_does,
    notices::a_notice_reaches_no_heartbeat,
    crashes::clawpost_is_killed_mid_turn,
    crashes::the_gateway_is_killed_mid_turn,
    crashes::both_are_killed_and_the_gateway_returns_first,
    operator::channels_status_shows_the_identity_and_the_true_state,
    operator::a_change_in_openclaws_config_reaches_clawpost,
    operator::a_store_secret_stays_with_openclaw,
    operator::openclaw_removes_and_adds_a_channel,
    operator::a_sender_with_no_agent_holds_up_nobody,
];

const ON_REQUEST: &[(&str, Scenario)] = scenarios![speed::a_turn_beside_the_gateways_own_call,];

fn main() -> ExitCode {
    let shared = Arc::new(Mutex::new(None));
    let trial = |&(name, scenario): &(&str, Scenario)| {
        let shared = Arc::clone(&shared);
        Trial::test(name, move || {
            let mut slot = shared.lock().map_err(|_| "set-up failed")?;
            let lab = slot.get_or_insert_with(Lab::new);
            let passed = catch_unwind(AssertUnwindSafe(|| {
                lab.begin();
                scenario(lab);
                lab.finish();
            }));
            // What a failure leaves behind must not fail the next scenario too.
            passed.map_err(|_| {
                eprintln!("{}", slot.take().map(|lab| lab.logs()).unwrap_or_default());
                "the cause and the logs are above".into()
            })
        })
    };
    let mut arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let words = arguments.filter.take().unwrap_or_default();
    let chosen = SCENARIOS
        .iter()
        .chain(ON_REQUEST.iter().filter(|_| words == "speed"))
        .filter(|(name, _)| words.split(' ').any(|word| name.contains(word)));
    libtest_mimic::run(&arguments, chosen.map(trial).collect()).exit_code()
}
