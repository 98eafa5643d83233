//! One try at a hook. The gateway absorbs a repeat only while it remembers the key, so a request that
//! may have been admitted is repeated only while that memory can be trusted.

use std::io::Read;
use std::time::Instant;

use http::Method;
use http::header::RETRY_AFTER;
use serde::{Deserialize, Serialize};

use super::settings::Route;
use super::wire::{Admission, Completion, cut, header_key, waiting};
use crate::engine::{Ending, Outcome, Tag, tag};
use crate::failure::{Class, Failure};
use crate::ledger::Millis;
use crate::net::{Http, Request, Response};
use crate::office::Sending;
use crate::redact::{REDACTED, redact};
use crate::text::one_line;

const RESPONSE_BYTES: u64 = 64 << 10;
const ERROR_UNITS: usize = 500;

/// A letter's route. Its only part is the request's body.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub route: String,
    pub key: String,
    /// False if the client asked for a turn and no delivery.
    pub delivers: bool,
}

/// Saved while the gateway may have the request.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Doubt {
    since: Millis,
    /// Tells whether the URL or token has changed since. Too short to help in guessing the token.
    gateway: u16,
    /// The plugin's run, if it was linked. Another one means that the gateway has restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    boot: Option<Tag>,
}

/// A try that did not end in an admission.
pub struct Miss {
    pub failure: Failure,
    pub status: Option<u16>,
    timed_out: bool,
}

pub fn send(http: &dyn Http, route: &Route, sending: &mut Sending) -> Result<Ending, Failure> {
    let Envelope { key, delivers, .. } = sending.route()?;
    // The gateway would answer an operator's retry with the failure that it remembers.
    let key =
        if sending.letter.retry_of.is_some() { header_key(&format!("{key}:{}", sending.entry)) } else { key };
    let gateway = tag(&[&route.url(), route.token.expose()]) as u16;
    let now = Doubt {
        since: sending.time_of_day(),
        gateway,
        boot: sending.agent_boot()?.map(|boot| tag(&[&boot])),
    };
    let earlier = sending.saved::<Doubt>();
    match earlier {
        Some(earlier) if earlier.gateway != now.gateway => return Ok(unknown("the route has changed since")),
        Some(earlier) if !earlier.is_remembered(route, now.since) => {
            return Ok(unknown("its replay window has passed"));
        }
        Some(Doubt { boot: Some(_), .. }) if now.boot.is_none() => {
            return Err(Failure::transient(
                "it waits for the plugin, to learn whether the gateway has restarted",
            ));
        }
        Some(Doubt { boot: boot @ Some(_), .. }) if boot != now.boot => {
            return Ok(unknown("the gateway has restarted since"));
        }
        Some(_) => {}
        None => sending.save(&now)?,
    }

    let body = &sending.part().text;
    let (mut in_doubt, first) = (earlier.is_some(), route.waits_for_completion.then(|| waiting(body)));
    let mut result = post(http, route, Some(&key), first.as_ref().unwrap_or(body));
    let slow = first.is_some() && result.as_ref().is_err_and(|miss| miss.timed_out);
    if slow && earlier.unwrap_or(now).is_remembered(route, sending.time_of_day()) {
        // A long turn is no failure. Asked not to wait, the gateway names the run at once.
        (in_doubt, result) = (true, post(http, route, Some(&key), body));
    }
    let Miss { failure, status, .. } = match result {
        Ok(admission) => return Ok(ending(route, admission, delivers, slow)),
        Err(miss) => miss,
    };
    let turned_away = match status {
        // A proxy says the same of a gateway that is down, and of one that died with the request.
        Some(502) => now.boot.is_none() || failure.message.contains(r#""ok":false"#),
        Some(status) => matches!(status, ..500 | 503),
        None => failure.unsent,
    };
    match (turned_away, in_doubt) {
        (true, false) => sending.save(&())?,
        // A gateway that still knew the key would have given the run's id.
        (true, true) if !matches!(status, Some(408 | 429)) => {
            return Ok(unknown(&format!("the gateway may have restarted since ({failure})")));
        }
        _ => {}
    }
    Err(failure)
}

pub fn post(http: &dyn Http, route: &Route, key: Option<&str>, body: &str) -> Result<Admission, Miss> {
    let request = Request::new(Method::POST, route.url()).timeout(route.timeout);
    // The HTTP client sends only ASCII in `authorization`, and the gateway reads this header too.
    let mut request = match route.token.expose() {
        token if token.is_ascii() => request.bearer(&route.token),
        token => request.header("x-openclaw-token", token),
    };
    request.headers.extend(key.map(|key| ("idempotency-key".to_owned(), key.to_owned())));
    let began = Instant::now();
    match http.send(request.bytes("application/json", body.into())) {
        Ok(response) if response.is_success() => Ok(response.json(RESPONSE_BYTES).unwrap_or_default()),
        Ok(response) => {
            Err(Miss { status: Some(response.status), failure: refusal(route, response), timed_out: false })
        }
        Err(failure) => {
            let timed_out = !failure.unsent && began.elapsed() >= route.timeout.mul_f64(0.99);
            let message = match timed_out {
                true => format!("OpenClaw did not answer within {}ms.", route.timeout.as_millis()),
                false => format!("OpenClaw request failed: {}", quote(route, &failure.message, ERROR_UNITS)),
            };
            Err(Miss { failure: Failure { message, ..failure }, status: None, timed_out })
        }
    }
}

impl Doubt {
    /// A tenth of the window is left for the repeat to arrive in. A clock that went back proves nothing.
    fn is_remembered(self, route: &Route, now: Millis) -> bool {
        let age = now.checked_sub(self.since);
        age.is_some_and(|age| u128::from(age) < route.replay_window.as_millis() * 9 / 10)
    }
}

fn unknown(why: &str) -> Ending {
    let reason = format!("OpenClaw may have admitted it, and a repeat could double it: {why}");
    Ending::new(Outcome::Uncertain, reason)
}

fn ending(route: &Route, admission: Admission, delivers: bool, slow: bool) -> Ending {
    let run =
        admission.run_id.map_or("a run with no id".into(), |id| format!("run {}", quote(route, &id, 128)));
    let Some(completion) = admission.completion else {
        let why =
            if slow { "its turn outlasted timeoutMs" } else { "the gateway did not report on its turn" };
        return Ending::new(Outcome::Admitted, format!("as {run}; {why}"));
    };
    match completion.mishap(delivers) {
        _ if completion.delivered == Some(true) => Ending::new(Outcome::Delivered, format!("by {run}")),
        None => {
            Ending::new(Outcome::Admitted, format!("as {run}; its turn ended with no word of a delivery"))
        }
        Some(why) => {
            let why = quote(route, &why, ERROR_UNITS);
            Ending::new(Outcome::Failed, format!("admitted as {run}, but not delivered: {why}"))
        }
    }
}

impl Completion {
    fn mishap(&self, delivers: bool) -> Option<String> {
        match (self.status.as_deref(), self.reply_disposition.as_deref()) {
            (Some(status), _) if status != "ok" => {
                Some(self.delivery_error.clone().unwrap_or_else(|| format!("the turn's status is {status}")))
            }
            _ if !delivers => None,
            (_, Some(reply @ ("silent" | "empty"))) => Some(format!("the agent's reply was {reply}")),
            _ => (self.delivery_error.clone().or_else(|| self.delivery_suppression_reason.clone()))
                .or_else(|| (self.delivered == Some(false)).then(|| "the gateway gave no reason".into())),
        }
    }
}

fn refusal(route: &Route, response: Response) -> Failure {
    let (status, retry_after) = (response.status, response.retry_after());
    let asked = response.header(RETRY_AFTER).filter(|value| !value.is_empty());
    let advice = match asked {
        _ if (300..400).contains(&status) => " (redirects are not followed; correct baseUrl)".into(),
        Some(value) => format!(" (retry after {})", quote(route, value, 64)),
        None => String::new(),
    };
    let mut body = Vec::new();
    let detail = match response.body.take(RESPONSE_BYTES).read_to_end(&mut body) {
        Ok(_) => String::from_utf8_lossy(&body).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let detail =
        if detail.is_empty() { "no response body".into() } else { quote(route, &detail, ERROR_UNITS) };
    // A session that cannot take work now may do so later.
    let class = if status == 409 { Class::RetryTransient } else { Class::of_status(status) };
    Failure { retry_after, ..Failure::new(class, format!("OpenClaw {status}: {detail}{advice}")) }
}

/// The gateway's words on one line. The shared redactor would pass over a very short token.
fn quote(route: &Route, text: &str, max_units: usize) -> String {
    let clean = redact(&text.replace(route.token.expose(), REDACTED)).into_owned();
    one_line(&cut(&clean, max_units).replace('\n', " "), usize::MAX)
}
