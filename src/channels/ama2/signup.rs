//! Getting an agent token, one request to a function. The caller shows the codes, waits, and saves.
//!
//! Sign-up is AMA2's published flow, and always makes a new agent. The login for an existing agent is assumed.

use http::Method;
use serde_json::{Value, json};

pub use super::wire::routes::{Grant, Identity, Poll};

use super::api::{Api, Scope};
use super::wire::{Unreadable, routes, tools};
use crate::failure::Failure;
use crate::net::{Http, Url};
use crate::redact::Secret;

pub fn start_signup(http: &dyn Http, base: &Url, agent_name: &str) -> Result<Grant, Failure> {
    post(api(http, base, None), routes::SIGNUP_START, routes::signup_request(agent_name), Grant::parse)
}

/// An approval gives the agent token.
pub fn poll_signup(http: &dyn Http, base: &Url, grant: &Grant) -> Result<Poll, Failure> {
    post(api(http, base, None), routes::SIGNUP_POLL, grant.claim(), routes::signup_poll)
}

/// Erases the server's copy of the token, so save the token first.
pub fn acknowledge_signup(http: &dyn Http, base: &Url, grant: &Grant) -> Result<(), Failure> {
    let response =
        http.send(api(http, base, None).request(Method::POST, routes::SIGNUP_ACK, Some(grant.claim())))?;
    if response.is_success() { Ok(()) } else { Err(response.into_failure()) }
}

pub fn start_login(http: &dyn Http, base: &Url) -> Result<Grant, Failure> {
    post(api(http, base, None), routes::LOGIN_START, routes::login_request(), Grant::parse)
}

/// An approval gives a setup token, for [`list_agents`] and [`mint`]. Keep it in memory only.
pub fn poll_login(http: &dyn Http, base: &Url, grant: &Grant) -> Result<Poll, Failure> {
    post(api(http, base, None), routes::LOGIN_POLL, grant.claim(), routes::login_poll)
}

pub fn list_agents(http: &dyn Http, base: &Url, setup_token: &Secret) -> Result<Vec<Identity>, Failure> {
    let (api, path) = (api(http, base, Some(setup_token)), routes::OWNED_AGENTS);
    Ok(api.exchange(path, api.request(Method::GET, path, None), routes::owned_agents)?)
}

/// Makes a new agent token.
pub fn mint(http: &dyn Http, base: &Url, setup_token: &Secret, agent: &Identity) -> Result<Secret, Failure> {
    post(api(http, base, Some(setup_token)), routes::MINT, routes::mint_request(agent), routes::minted)
}

/// A hosted credential needs its `runtime_id`.
pub fn who_am_i(
    http: &dyn Http,
    base: &Url,
    credential: &Secret,
    runtime_id: Option<&str>,
) -> Result<Identity, Failure> {
    let api = Api { runtime_id: runtime_id.map(String::from), ..api(http, base, Some(credential)) };
    Ok(api.call_for(&tools::ME, &json!({}), Scope::default(), routes::identity)?)
}

fn api<'a>(http: &'a dyn Http, base: &Url, credential: Option<&Secret>) -> Api<'a> {
    Api { http, base: base.for_http(), credential: credential.cloned(), runtime_id: None, keep: None }
}

fn post<T>(
    api: Api,
    path: &str,
    body: Value,
    pick: fn(&Value) -> Result<T, Unreadable>,
) -> Result<T, Failure> {
    Ok(api.exchange(path, api.request(Method::POST, path, Some(body)), pick)?)
}
