//! A notice or a question for the owner, and how it is worded on every route.

use std::borrow::Cow;

use crate::engine::Choice;
use crate::ledger::Millis;
use crate::net::encode;
use crate::text::{Unit, one_line, split, visible};

/// Far less than a network's part, so that no part starts in the middle of a quoted line.
const LONGEST_QUOTED_LINE: usize = 1500;

/// Its text is already redacted.
#[derive(Clone, Debug, Default)]
pub struct Notice {
    pub title: String,
    pub body: String,
    /// The program that sends it, and that program's run.
    pub agent: Option<String>,
    pub run: Option<String>,
    pub key: Option<String>,
    pub asking: Option<Asking>,
}

/// What makes a notice a question.
#[derive(Clone, Debug, Default)]
pub struct Asking {
    pub id: String,
    pub expires_at: Millis,
    pub options: Vec<Choice>,
    pub multiple: bool,
    pub link: Option<LinkTemplate>,
    /// A reply on the same network can answer it.
    pub by_reply: bool,
}

/// A URL with places for ids.
#[derive(Clone, Debug, PartialEq)]
pub struct LinkTemplate(String);

impl Notice {
    /// For a route with no model in between.
    pub fn direct_text(&self) -> String {
        if self.asking.is_none() {
            return paragraphs([self.title.clone(), self.body.clone()]);
        }
        let wrapped = |text: &str| {
            let lines = text.lines().map(|line| match line.len() > LONGEST_QUOTED_LINE {
                true => Cow::Owned(split(line, LONGEST_QUOTED_LINE, Unit::Bytes).join("\n")),
                false => Cow::Borrowed(line),
            });
            lines.collect::<Vec<_>>().join("\n")
        };
        self.framed("clawpost asks for your approval.", &wrapped(&self.title), &wrapped(&self.body), None)
    }

    /// Title and body are quoted line by line, so that they cannot pass for the lines around them.
    pub fn framed(&self, opening: &str, title: &str, body: &str, link: Option<&LinkTemplate>) -> String {
        let (options, closing) = match &self.asking {
            Some(asking) => (asking.option_lines(), asking.closing(self.link(link))),
            None => Default::default(),
        };
        paragraphs([opening.to_owned(), quoted(title), quoted(body), options, self.origin(), closing])
    }

    /// Where the question can be answered. A route's own template wins.
    pub fn link(&self, of_route: Option<&LinkTemplate>) -> Option<String> {
        let asking = self.asking.as_ref()?;
        let values = [Some(&asking.id), self.run.as_ref(), self.agent.as_ref()];
        let fill = |link: String, (place, value): (&str, Option<&String>)| {
            link.replace(place, &encode(value.map_or("", String::as_str)))
        };
        Some(PLACES.into_iter().zip(values).fold(of_route.or(asking.link.as_ref())?.0.clone(), fill))
    }

    fn origin(&self) -> String {
        let named = [("Agent", &self.agent), ("Run", &self.run)].into_iter();
        let lines = named.filter_map(|(name, id)| Some(format!("{name}: {}", one_line(id.as_ref()?, 300))));
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Asking {
    fn option_lines(&self) -> String {
        let heading = match (self.options.is_empty(), self.multiple) {
            (true, _) => "",
            (_, true) => "Options (choose one or more):",
            (_, false) => "Options (choose one):",
        };
        let lines =
            self.options.iter().map(|option| format!("\n- {}: {}", option.id, visible(&option.label)));
        heading.to_owned() + &lines.collect::<String>()
    }

    fn closing(&self, link: Option<String>) -> String {
        let (id, plain) = (&self.id, self.options.is_empty());
        let mut lines = vec![format!("Request: {id}"), format!("Expires: {}", iso_time(self.expires_at))];
        if self.by_reply {
            let yes = if plain { "\"approve\"" } else { "\"approve\" and your choice," };
            lines.push(format!("Reply to this message with {yes} or \"deny\"."));
        }
        match link {
            Some(link) if plain => lines.push(format!("Approve or deny: {link}")),
            Some(link) => lines.push(format!("Choose and approve or deny: {link}")),
            None if self.by_reply => {}
            None => {
                let choice = if plain { "" } else { " --option ID" };
                lines.push(format!("Answer with `clawpost approve {id}{choice}` or `clawpost deny {id}`."));
            }
        }
        lines.join("\n")
    }
}

const PLACES: [&str; 3] = ["{approvalId}", "{runId}", "{agent}"];

impl LinkTemplate {
    pub fn parse(text: &str) -> Result<Self, String> {
        let filled = PLACES.iter().fold(text.to_owned(), |link, place| link.replace(place, "x"));
        let host = filled.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let host = host.and_then(|(_, rest)| rest.split(['/', '?', '#']).next()).unwrap_or_default();
        let stray = |c: char| !c.is_ascii_graphic() || matches!(c, '{' | '}');
        if host.is_empty() || host.contains('@') || filled.contains(stray) {
            return Err(format!(
                "must be an http(s) URL with no password or space; it may hold {}",
                PLACES.join(", ")
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

/// UTC, with three decimals.
pub fn iso_time(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at as i64).unwrap_or(jiff::Timestamp::MAX))
}

/// Each line behind `> `.
pub fn quoted(text: &str) -> String {
    let lines =
        text.lines().map(|line| if line.is_empty() { ">".into() } else { format!("> {}", visible(line)) });
    lines.collect::<Vec<_>>().join("\n")
}

fn paragraphs<const N: usize>(sections: [String; N]) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}
