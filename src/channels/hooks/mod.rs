//! OpenClaw's hooks endpoint: the agent passes a notice on to any chat that the gateway has. It only sends.

mod send;
mod settings;
mod wire;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::config::{Block, ConfigError};
use crate::engine::{ChannelLimits, Letter, Part};
use crate::failure::{Class, Failure};
use crate::net::{Dialler, Http, HttpClient};
use crate::office::{
    Address, Channel, Context, Fate, Gate, Health, Kind, Message, NamedRoute, Notice, Profile, Sending,
    Settings, lock,
};
use send::Envelope;
use settings::Route;
pub use settings::{Config, chat_channel};
use wire::{Hook, MAX_BODY, fresh_key, header_key, notice_key, waiting};

pub const KIND: Kind = Kind { name: "hooks", read };

/// Longer than the wait between tries. A route whose letters were dropped is not blamed for ever.
const PROBLEM_LASTS: Duration = Duration::from_secs(180);

fn read(block: &mut Block) -> Result<Option<Arc<dyn Settings>>, ConfigError> {
    Ok(Config::read(block)?.map(|settings| Arc::new(settings) as _))
}

impl Settings for Config {
    fn limits(&self) -> ChannelLimits {
        self.limits
    }

    fn plugin_description(&self) -> Option<Value> {
        None
    }

    /// The gateway checks the token before it finds the message missing, so no turn starts.
    fn probe(&self, dialler: &Dialler) -> Result<String, Failure> {
        let http = HttpClient::new(dialler);
        let ask = |route: &Route| {
            let failure = match send::post(&http, route, None, "{}") {
                Err(miss) if miss.status == Some(400) => {
                    return Ok(format!("{} takes the token", route.url()));
                }
                Err(miss) if miss.status == Some(404) => Failure::refused(format!(
                    "{}; set hooks.enabled in OpenClaw, and hooksPath to its hooks.path",
                    miss.failure
                )),
                Err(miss) => miss.failure,
                Ok(_) => {
                    Failure::refused("it takes an empty request, so it is not OpenClaw's hooks endpoint")
                }
            };
            Err(of_route(route, failure))
        };
        Ok(self.routes.iter().map(ask).collect::<Result<Vec<_>, _>>()?.join("; "))
    }

    fn open(self: Arc<Self>, context: Context) -> Arc<dyn Channel> {
        Arc::new(Hooks::new(self, Arc::new(HttpClient::new(&context.dialler))))
    }
}

pub struct Hooks {
    settings: Mutex<Arc<Config>>,
    http: Arc<dyn Http>,
    /// By route: why its last try must be repeated, and until when that is news.
    problems: Mutex<BTreeMap<String, (Failure, Instant)>>,
}

impl Hooks {
    pub fn new(settings: Arc<Config>, http: Arc<dyn Http>) -> Self {
        Self { settings: Mutex::new(settings), http, problems: Mutex::default() }
    }

    fn settings(&self) -> Arc<Config> {
        lock(&self.settings).clone()
    }
}

impl Channel for Hooks {
    fn health(&self) -> Health {
        let describe = |route: &Route| {
            let place = format!("{} to {} {}", route.url(), route.channel, route.to);
            (format!("route {}", route.name), Value::from(place))
        };
        let details = self.settings().routes.iter().map(describe).collect();
        let problems = lock(&self.problems);
        let problem =
            problems.values().find(|(_, until)| Instant::now() < *until).map(|(problem, _)| problem.clone());
        Health { connected: true, problem, details, ..Health::default() }
    }

    fn profile(&self) -> Profile {
        Profile {
            gate: Gate { guest: self.settings().tools.clone(), ..Gate::default() },
            ..Profile::default()
        }
    }

    fn reconfigure(&self, settings: Arc<dyn Settings>) -> bool {
        lock(&self.problems).clear();
        settings.downcast().map(|new| *lock(&self.settings) = new).is_some()
    }

    fn stop(&self, _deadline: Instant) {}

    fn routes(&self) -> Vec<NamedRoute> {
        let name = |route: &Route| NamedRoute {
            name: route.name.clone(),
            path: route.path.clone(),
            token: route.token.clone(),
        };
        self.settings().routes.iter().map(name).collect()
    }

    fn compose(&self, to: &Address, message: Message) -> Result<Letter, Failure> {
        self.announce(
            None,
            to.to.as_deref(),
            &Notice { body: message.text().to_owned(), ..Notice::default() },
        )
    }

    fn announce(&self, route: Option<&str>, to: Option<&str>, notice: &Notice) -> Result<Letter, Failure> {
        let settings = self.settings();
        let route = settings.route(route)?;
        letter(route, Hook::of_notice(route, to, notice), &notice_key(route, to.unwrap_or(&route.to), notice))
    }

    fn forward(&self, route: &str, key: Option<&str>, request: &Value) -> Result<Letter, Failure> {
        let settings = self.settings();
        let route = settings.route(Some(route))?;
        letter(route, Hook::of_client(route, request)?, &key.map_or_else(fresh_key, str::to_owned))
    }

    fn send(&self, sending: &mut Sending) -> Result<Fate, Failure> {
        let settings = self.settings();
        let route = settings.route(Some(&sending.route::<Envelope>()?.route))?;
        let result = send::send(&*self.http, route, sending);
        let mut problems = lock(&self.problems);
        match &result {
            Err(failure) if !failure.is_final() => {
                let until = Instant::now() + failure.retry_after.unwrap_or_default() + PROBLEM_LASTS;
                problems.insert(route.name.clone(), (of_route(route, failure.clone()), until));
            }
            _ => _ = problems.remove(&route.name),
        }
        match result {
            // The run's id is in the reason, so that one record holds all of the result.
            Ok(ending) => Ok(Fate::Ends { receipt: None, ending }),
            // A rate limit would pause every route. This way only the letter waits, for as long as it was told.
            Err(failure) if failure.class == Class::RetryRate && settings.routes.len() > 1 => {
                Err(Failure { class: Class::RetryTransient, ..failure })
            }
            Err(failure) => Err(failure),
        }
    }
}

/// The key and the body's exact bytes are stored, so that every try is the same request.
fn letter(route: &Route, hook: Hook, key: &str) -> Result<Letter, Failure> {
    let body = json!(hook).to_string();
    if waiting(&body).len() > MAX_BODY {
        return Err(Failure::invalid(format!(
            "the request is larger than OpenClaw's limit of {MAX_BODY} bytes"
        )));
    }
    let envelope =
        Envelope { route: route.name.clone(), key: header_key(key), delivers: hook.deliver != Some(false) };
    let to = hook.to.unwrap_or_default();
    Ok(Letter {
        channel: KIND.name.into(),
        lane: format!("{} {to}", route.name),
        to,
        parts: vec![Part { text: body, files: Vec::new() }],
        route: json!(envelope),
        ..Letter::default()
    })
}

fn of_route(route: &Route, failure: Failure) -> Failure {
    Failure { message: format!("route {}: {failure}", route.name), ..failure }
}
