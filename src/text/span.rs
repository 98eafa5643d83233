//! Lengths of time, as people read and type them.

use std::time::Duration;

/// A rough length in its largest whole unit: `250 ms`, `3 min`, `2 h`.
pub fn span(length: Duration) -> String {
    let millis = length.as_millis();
    let unit = UNITS.iter().rev().find(|unit| millis >= unit.millis.into()).unwrap_or(&UNITS[1]);
    format!("{} {}", millis / u128::from(unit.millis), unit.names[0])
}

/// Reads `90s`, `5m`, `24h`, `7d`, `1.5h` or `1h 30m`. A bare number is seconds.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    total(text.trim()).ok_or_else(|| "expected a length of time such as 90s, 5m, 24h or 7d".into())
}

/// Keeps a deadline computed from a span far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

struct TimeUnit {
    millis: u32,
    names: &'static [&'static str],
}

const UNITS: [TimeUnit; 5] = [
    TimeUnit { millis: 1, names: &["ms"] },
    TimeUnit { millis: 1_000, names: &["s", "sec", "secs", "second", "seconds"] },
    TimeUnit { millis: 60_000, names: &["min", "m", "mins", "minute", "minutes"] },
    TimeUnit { millis: 3_600_000, names: &["h", "hr", "hour", "hours"] },
    TimeUnit { millis: 86_400_000, names: &["d", "day", "days"] },
];

fn total(text: &str) -> Option<Duration> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let text = if text.chars().all(numeric) { format!("{text}s") } else { text.to_lowercase() };
    let (mut rest, mut millis) = (text.as_str(), 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (name, after) = after.split_at(after.find(numeric).unwrap_or(after.len()));
        let unit = UNITS.iter().find(|unit| unit.names.contains(&name.trim()))?;
        millis += number.parse::<f64>().ok()? * f64::from(unit.millis);
        rest = after;
    }
    Some(Duration::from_millis(millis.round() as u64)).filter(|total| *total <= LONGEST)
}
