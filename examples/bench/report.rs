//! The table, in Markdown, and the statistics behind it.

use std::time::{Duration, Instant};

pub fn heading() {
    println!("| What | clawpost | Baseline | Ratio | Target |\n|---|---|---|---|---|");
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Target {
    fn judge(&self, figure: f64, unit: &str) -> String {
        let (sign, bound, met) = match *self {
            Self::AtLeast(bound) => ("≥", bound, figure >= bound),
            Self::AtMost(bound) => ("≤", bound, figure <= bound),
            Self::None => return String::new(),
        };
        format!("{sign} {bound}{unit}: {}", if met { "met" } else { "**missed**" })
    }
}

pub fn rates(what: &str, ours: f64, (baseline, theirs): (&str, f64), target: Target) {
    let ratio = ours / theirs;
    println!(
        "| {what} | {ours:.0}/s | {theirs:.0}/s, {baseline} | {ratio:.2}x | {} |",
        target.judge(ratio, "x")
    );
}

pub fn times(what: &str, ours: Duration, (baseline, theirs): (&str, Duration), target: Target) {
    let ratio = ours.div_duration_f64(theirs);
    println!(
        "| {what} | {} | {}, {baseline} | {ratio:.2}x | {} |",
        time(ours),
        time(theirs),
        target.judge(ratio, "x")
    );
}

pub fn sizes(what: &str, ours: f64, (baseline, theirs): (&str, f64)) {
    println!("| {what} | {ours:.1} MiB | {theirs:.1} MiB, {baseline} | {:.2}x | |", ours / theirs);
}

pub fn figure(what: &str, figure: f64, unit: &str, target: Target) {
    println!("| {what} | {figure:.1}{unit} | | | {} |", target.judge(figure, unit));
}

pub fn skipped(what: &str, why: &str) {
    println!("| {what} | skipped: {why} | | | |");
}

fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.1.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() - 1) * percent / 100]
}

pub fn median_of(runs: usize, run: impl FnMut() -> Duration) -> Duration {
    percentile(&std::iter::repeat_with(run).take(runs).collect::<Vec<_>>(), 50)
}
