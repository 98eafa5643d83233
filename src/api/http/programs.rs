//! What a program can do with a token: tell, ask and wait. Nothing here can answer.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::exchange::{Exchange, Response, SMALL_BODY};
use super::{MOST_WAITING, Server, not_found};
use crate::api::control::Receipt;
use crate::api::{NewNotice, Progress, Terms};
use crate::engine::Letter;
use crate::failure::Failure;
use crate::office::{Channel, NamedRoute, Notice, iso_time, send_key};
use crate::redact::Secret;
use crate::text::{one_line, random_id, sha256_hex};

/// The gateway's own limit for a hook.
const MAX_BODY: usize = 256 << 10;
const LONGEST_WAIT: u64 = 300;
const USUAL_HOOK_PATH: &str = "/hooks/agent";

impl Server {
    pub(super) fn take_notice(&self, exchange: &mut Exchange) -> Result<Response, Response> {
        self.admit_requester(exchange)?;
        let notice = new_notice(exchange.json_object(MAX_BODY)?, exchange)?;
        let Receipt { entry, repeat } = self.services.notify(notice)?.into();
        Ok(Response::json(200, &json!({"ok": true, "entry": entry, "repeat": repeat})))
    }

    pub(super) fn take_question(&self, exchange: &mut Exchange) -> Result<Response, Response> {
        self.admit_requester(exchange)?;
        let mut body = exchange.json_object(MAX_BODY)?;
        let terms: Terms = shaped(body.clone())?;
        for member in ["timeoutMs", "options", "multiple"] {
            body.as_object_mut().and_then(|members| members.remove(member));
        }
        let asked = self.services.ask("http", new_notice(body, exchange)?, terms)?;
        let answer = json!({
            "ok": true, "id": asked.id, "entry": asked.entry, "repeat": asked.repeat,
            "expiresAt": iso_time(asked.expires_at), "link": asked.link,
            "decision": format!("/api/approvals/{}/decision?ticket={}", asked.id, random_id(26)),
        });
        Ok(Response::json(if asked.repeat { 200 } else { 201 }, &answer))
    }

    pub(super) fn give_decision(&self, exchange: &mut Exchange, id: &str) -> Result<Response, Response> {
        self.admit_requester(exchange)?;
        // Under a larger limit, a chunked body would hold a place for large ones all through the wait.
        exchange.body(SMALL_BODY)?;
        let query = exchange.query();
        let seconds = query.all("wait").next().map_or(Some(0), |text| text.parse().ok());
        let ticket = query.get("ticket");
        let Some(seconds) = seconds.filter(|seconds| *seconds <= LONGEST_WAIT && !ticket.is_empty()) else {
            let why = format!(
                "this needs the ticket that came with the request, and wait from 0 to {LONGEST_WAIT}"
            );
            return Err(Response::error(400, why));
        };
        let full =
            || Response::error(503, format!("{MOST_WAITING} programs already wait")).with("retry-after", 5);
        let _place = self.waiting.try_take(1).ok_or_else(full)?;
        let gone = |status| {
            move |failure: Failure| match failure.is_final() {
                true => Response::error(status, failure.message),
                false => failure.into(),
            }
        };
        let watch =
            |known, seconds| self.services.watch(id, known, Duration::from_secs(seconds)).map_err(gone(404));
        let progress = match watch(Progress::Pending, 0)? {
            Progress::Decided => Progress::Decided,
            known => watch(known, seconds)?,
        };
        // A decision that was spent on a closed connection would be lost to the program's next run.
        if progress != Progress::Decided || (seconds > 0 && exchange.is_abandoned()) {
            let undelivered = progress == Progress::Undelivered;
            let pending =
                json!({"id": id, "status": "pending", "approved": false, "undelivered": undelivered});
            return Ok(Response::json(202, &pending));
        }
        let decision = self.services.collect(id, ticket).map_err(gone(410))?;
        Ok(Response::json(200, &decision.to_json(id)))
    }

    /// The gateway's own path and token work here too, so that its clients change only their base URL.
    pub(super) fn take_hook(&self, exchange: &mut Exchange, path: &str) -> Result<Response, Response> {
        let (services, token) = (&self.services, exchange.token());
        let channels = services.switchboard.all();
        let routes: Vec<(&dyn Channel, NamedRoute)> = (channels.values())
            .flat_map(|channel| channel.routes().into_iter().map(move |route| (&**channel, route)))
            .collect();
        if path != USUAL_HOOK_PATH && !routes.iter().any(|(_, route)| route.path == path) {
            return Err(not_found());
        }
        exchange.allow(&["POST"])?;
        let by_token = routes.iter().filter(|(_, route)| fits(Some(&route.token), &token));
        let by_token = by_token.min_by_key(|(_, route)| route.path != path);
        let is_right = fits(services.settings().hooks_token.as_ref(), &token) | by_token.is_some();
        if !self.guesses.tell(token.as_deref().unwrap_or_default(), is_right)? {
            return Err(unauthorized());
        }
        let mut request = exchange.json_object(MAX_BODY)?;
        request.as_object_mut().and_then(|members| members.shift_remove("waitForCompletion"));
        let text = |member: &str| request[member].as_str().filter(|text| !text.trim().is_empty());
        let message = text("message").ok_or_else(|| Response::error(400, "message required"))?;
        let key = idempotency_key(exchange).or(text("idempotencyKey"));
        let letter = match by_token.or(routes.first()) {
            Some((channel, route)) => channel.forward(&route.name, key, &request)?,
            None if request["deliver"] == false => {
                return Err(Response::error(
                    400,
                    "deliver: false needs a gateway, and channels.hooks is not set",
                ));
            }
            None => {
                let notice = Notice { body: message.to_owned(), ..Notice::default() };
                services.way(text("channel"))?.letter(text("to"), &notice)?
            }
        };
        // To the gateway, the same key with other content is a new request.
        let content =
            ["message", "agentId", "deliver", "channel", "to", "accountId"].map(|member| &request[member]);
        let scope = format!("hook {}", json!([by_token.map(|(_, route)| &route.name), content]));
        let key = key.map(|key| send_key(&scope, key, &[]));
        let accepted = services.office.call(move |engine| engine.post(Letter { key, ..letter }))??;
        let run = key.map(|key| key.name).or(accepted.entry()).unwrap_or_default();
        Ok(Response::json(
            200,
            &json!({"ok": true, "runId": format!("clawpost-{run}"), "entry": accepted.entry()}),
        ))
    }

    fn admit_requester(&self, exchange: &Exchange) -> Result<(), Response> {
        if !fits(self.services.settings().requester_token.as_ref(), &exchange.token()) {
            return Err(unauthorized());
        }
        exchange.allow(&["POST"])
    }
}

/// Hashes are compared, so the time that it takes says nothing of the token.
fn fits(expected: Option<&Secret>, given: &Option<String>) -> bool {
    expected
        .zip(given.as_ref())
        .is_some_and(|(expected, given)| sha256_hex(expected.expose()) == sha256_hex(given))
}

fn unauthorized() -> Response {
    Response::error(401, "the token is missing or wrong").with("www-authenticate", "Bearer")
}

fn idempotency_key<'a>(exchange: &'a Exchange) -> Option<&'a str> {
    let value = exchange.head.headers().get("idempotency-key")?;
    str::from_utf8(value.as_bytes().trim_ascii()).ok().filter(|key| !key.is_empty())
}

fn new_notice(body: Value, exchange: &Exchange) -> Result<NewNotice, Response> {
    let notice: NewNotice = shaped(body)?;
    Ok(NewNotice { key: notice.key.or_else(|| idempotency_key(exchange).map(str::to_owned)), ..notice })
}

fn shaped<T: DeserializeOwned>(body: Value) -> Result<T, Response> {
    serde_json::from_value(body).map_err(|error| Response::error(400, one_line(&error.to_string(), 300)))
}
