//! `setup hooks`: a route for notices, by default through this machine's gateway.

use super::credential::{self, Slot};
use super::gather::{Field, url};
use super::session::Session;
use crate::channels::hooks::chat_channel;
use crate::exit::Exit;
use crate::redact::Secret;
use crate::setup::migration::{fill_in, gateway_variables};
use crate::text::random_id;

/// Send notices through OpenClaw's hooks, to any chat that it has
///
/// With no token given, it takes OpenClaw's hooks.token, or makes one and turns hooks on.
#[derive(clap::Args, Default, PartialEq)]
#[group(id = "hooks")]
#[command(after_help = "Example:\n  clawpost setup hooks --channel telegram --to 12345")]
pub struct Args {
    /// The OpenClaw channel that notices go out on
    #[arg(long)]
    channel: Option<String>,
    /// Your chat on that channel
    #[arg(long, value_name = "CHAT", allow_negative_numbers = true)]
    to: Option<String>,
    /// The gateway [default: this machine's]
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    token: credential::Args,
}

const NAME: &str = "hooks";
const TOKEN: Slot = Slot { channel: NAME, key: "hooksToken", name: "hooks token" };
const URL: Field = Field {
    path: &["channels", NAME, "baseUrl"],
    flag: "--url",
    question: "URL of the OpenClaw gateway",
    required: true,
    parse: url,
};
const CHANNEL: Field = Field {
    path: &["channels", NAME, "deliver", "channel"],
    flag: "--channel",
    question: "OpenClaw channel for notices, such as telegram",
    required: true,
    parse: chat_channel,
};
const TO: Field = Field {
    path: &["channels", NAME, "deliver", "to"],
    flag: "--to",
    question: "Your chat id or address there",
    required: true,
    parse: |text| Ok(text.trim().to_owned()),
};

impl Args {
    pub fn run(self, mut session: Session) -> Result<(), Exit> {
        let reviewed = self == Self::default();
        let is_local = self.url.is_none() && session.draft.config.get(URL.path).is_none();
        let has_its_token = is_local && self.follow_local_gateway(&mut session)?;
        // The gateway's own token needs no proof, and the gateway may not be running yet.
        session.checks &= !has_its_token;
        session.gather(NAME, |session, again| {
            let flags = if again { &Self::default() } else { &self };
            session.settle(&CHANNEL, flags.channel.as_deref(), reviewed && !again)?;
            session.settle(&TO, flags.to.as_deref(), reviewed && !again)?;
            let reviewed = again || (reviewed && !has_its_token);
            session.settle(&URL, flags.url.as_deref(), reviewed)?;
            flags.token.settle(session, TOKEN, reviewed)
        })?;
        session.finish()
    }

    /// Whether that gave the token too.
    fn follow_local_gateway(&self, session: &mut Session) -> Result<bool, Exit> {
        let Some(openclaw) = &session.openclaw else { return Ok(false) };
        let (config, hooks) = (&mut session.draft.config, &openclaw.config["hooks"]);
        let scheme = if openclaw.config["gateway"]["tls"]["enabled"] == true { "https" } else { "http" };
        config.set(URL.path, format!("{scheme}://{}", openclaw.gateway_address()));
        if let Some(path) = hooks["path"].as_str() {
            config.set(&["channels", NAME, "hooksPath"], format!("/{}", path.trim().trim_matches('/')));
        }
        if self.token.is_given() {
            return Ok(false);
        }
        let token = hooks["token"].as_str().filter(|token| !token.trim().is_empty());
        let token = token.map_or_else(|| random_id(40), String::from);
        config.set(&TOKEN.path(), fill_in(&token.as_str().into(), &gateway_variables(openclaw)?));
        session.wishes.hooks_token = Some(Secret::new(token));
        Ok(true)
    }
}
