//! Taking a notice from a program, and choosing its way to the owner.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Services;
use crate::engine::{Accepted, Letter};
use crate::failure::Failure;
use crate::office::{Channel, MAX_TEXT, Notice, send_key};
use crate::redact::redact;
use crate::text::{json_len, one_line};

const LONGEST_ID: usize = 255;
const LONGEST_KEY: usize = 4096;

/// The same from the command line and over HTTP.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewNotice {
    pub title: String,
    pub body: String,
    pub key: Option<String>,
    pub route: Option<String>,
    pub to: Option<String>,
    pub agent: Option<String>,
    pub run: Option<String>,
}

/// A channel, and one of its named routes if it has any.
pub(super) struct Way {
    pub channel: Arc<dyn Channel>,
    pub route: Option<String>,
}

impl NewNotice {
    pub(super) fn checked(&self, most_bytes: usize) -> Result<Notice, Failure> {
        if json_len(&self.title) + json_len(&self.body) > most_bytes {
            return Err(Failure::invalid(format!(
                "the title and text are past the limit of {most_bytes} bytes"
            )));
        }
        let ids = [("to", &self.to), ("agent", &self.agent), ("run", &self.run)];
        let limited =
            ids.map(|(name, id)| (name, id, LONGEST_ID)).into_iter().chain([("key", &self.key, LONGEST_KEY)]);
        for (name, id, longest) in limited {
            if id.as_ref().is_some_and(|id| id.len() > longest || (id.is_empty() && name != "to")) {
                return Err(Failure::invalid(format!("{name} must have from 1 to {longest} bytes")));
            }
        }
        let clean = |text: &String| redact(text).into_owned();
        Ok(Notice {
            title: clean(&self.title),
            body: clean(&self.body),
            agent: self.agent.as_ref().map(clean),
            run: self.run.as_ref().map(clean),
            key: self.key.clone(),
            asking: None,
        })
    }
}

impl Way {
    pub fn letter(&self, to: Option<&str>, notice: &Notice) -> Result<Letter, Failure> {
        self.channel.announce(self.route.as_deref(), to.map(str::trim).filter(|to| !to.is_empty()), notice)
    }
}

impl Services {
    /// Returns once the notice is on the disk.
    pub fn notify(&self, new: NewNotice) -> Result<Accepted, Failure> {
        let notice = new.checked(MAX_TEXT)?;
        if notice.title.trim().is_empty() && notice.body.trim().is_empty() {
            return Err(Failure::invalid("the notice is empty"));
        }
        let way = self.way(new.route.as_deref())?;
        let letter = way.letter(new.to.as_deref(), &notice)?;
        let route = way.route.as_deref().unwrap_or(&letter.channel);
        let content = [route, &letter.to, &new.title, &new.body];
        let key = match (&new.key, &new.run) {
            (Some(key), run) => {
                Some(send_key(&format!("notice {}", run.as_deref().unwrap_or("")), key, &content))
            }
            (None, Some(run)) => Some(send_key(&format!("run {run}"), &format!("{content:?}"), &[])),
            (None, None) => None,
        };
        self.office.call(move |engine| engine.post(Letter { key, ..letter }))?
    }

    /// With no name given or configured: a network that has a home channel, else the first hooks route.
    pub(super) fn way(&self, name: Option<&str>) -> Result<Way, Failure> {
        let (channels, settings) = (self.switchboard.all(), self.settings());
        let mut ways = Vec::new();
        for (name, channel) in channels {
            let routes: Vec<_> = channel.routes().into_iter().map(|route| route.name).collect();
            ways.push((name, Way { channel: channel.clone(), route: routes.first().cloned() }));
            ways.extend(
                routes
                    .into_iter()
                    .map(|name| (name.clone(), Way { channel: channel.clone(), route: Some(name) })),
            );
        }
        let names = ways.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        if let Some(wanted) = name.or(settings.route.as_deref()).map(str::trim) {
            let found = ways.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            return found.map(|(_, way)| way).ok_or_else(|| {
                Failure::invalid(format!(
                    "there is no route {}; the routes are: {names}",
                    one_line(wanted, 64)
                ))
            });
        }
        let rank = |way: &Way| match way.channel.profile().default_to {
            Some(_) => Some(u8::from(!way.channel.takes_answers())),
            None => way.route.as_ref().map(|_| 2),
        };
        let best =
            ways.into_iter().filter_map(|(_, way)| Some((rank(&way)?, way))).min_by_key(|(rank, _)| *rank);
        best.map(|(_, way)| way).ok_or_else(|| {
            Failure::invalid(format!(
                "no route leads to the owner: set a homeChannel or channels.hooks, or name an address and one of: {names}"
            ))
        })
    }
}
