//! `setup approvals`: the owner's secret, the page and the approvers.

use serde_json::Value;

use super::gather::{Field, url};
use super::session::Session;
use crate::api::generate_owner_secret;
use crate::channels::fmsg::address;
use crate::cli::output::say;
use crate::cli::prompt;
use crate::exit::Exit;
use crate::text::random_id;

/// Make the owner's secret, and choose the ways to answer `clawpost ask`
#[derive(clap::Args, Default, PartialEq)]
#[group(id = "approvals")]
#[command(
    after_help = "Example:\n  clawpost setup approvals --listen 127.0.0.1:18790 --approver @me@example.com"
)]
pub struct Args {
    /// Replace the owner's secret, as when it is lost
    #[arg(long)]
    new_secret: bool,
    /// An fmsg address that may answer by replying; can be repeated
    #[arg(long, value_name = "ADDR", value_parser = address::parse)]
    approver: Vec<String>,
    /// Serve the approval page here
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<String>,
    /// Where your browser reaches that page, for the links in requests
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Make http.requesterToken, with which programs can ask over HTTP
    #[arg(long)]
    new_requester_token: bool,
}

const HASH: [&str; 2] = ["approvals", "secretHash"];
const APPROVERS: [&str; 2] = ["approvals", "approvers"];
const LISTEN: Field = Field {
    path: &["http", "listen"],
    flag: "--listen",
    question: "Where to serve the approval page, such as 127.0.0.1:18790 (empty for no page)",
    required: false,
    parse: |text| crate::api::listen_address(text.trim()).map(|address| address.to_string()),
};
const PUBLIC_URL: Field = Field {
    path: &["http", "publicUrl"],
    flag: "--public-url",
    question: "URL at which your browser reaches it (empty for no links)",
    required: false,
    parse: url,
};

impl Args {
    pub fn run(self, mut session: Session) -> Result<(), Exit> {
        let reviewed = self == Self::default() && session.is_interactive();
        session.settle(&LISTEN, self.listen.as_deref(), reviewed)?;
        let has_page = session.draft.config.get(LISTEN.path).is_some();
        session.settle(&PUBLIC_URL, self.public_url.as_deref(), reviewed && has_page)?;
        self.add_approvers(&mut session, reviewed)?;
        let config = &mut session.draft.config;
        if self.new_requester_token {
            config.set(&["http", "requesterToken"], random_id(40));
        }
        let mut secret = None;
        if self.new_secret
            || config.get(&HASH).is_none()
            || (reviewed && prompt::confirm("Replace the owner's secret?", false)?)
        {
            let (new, hash) = generate_owner_secret();
            config.set(&HASH, hash);
            secret = Some(new);
        }

        let settings = session.draft.settings()?;
        if !session.agree(Vec::new(), &settings)? {
            return Ok(());
        }
        session.draft.save()?;
        if let Some(secret) = secret {
            say(format_args!("The owner's secret: {secret}"));
            say("It is shown only now. Keep it where the agent cannot read it, such as a password manager.");
        }
        let first_channel = "set up a channel for the questions to go out on: `clawpost setup`";
        let step = session.reload(&settings)?.or(settings.channels.is_empty().then(|| first_channel.into()));
        if let Some(step) = &step {
            say(format_args!("Next: {step}"));
        }
        Ok(())
    }

    fn add_approvers(&self, session: &mut Session, reviewed: bool) -> Result<(), Exit> {
        let listed = session.draft.read(&["approvals"], |block| block.list("approvers"))?.unwrap_or_default();
        let is_listed =
            |new: &str| listed.iter().flat_map(|it| address::parse(it)).any(|it| address::same(&it, new));
        let mut new: Vec<_> =
            self.approver.iter().map(String::as_str).filter(|new| !is_listed(new)).collect();
        let home = session.draft.config.get(&["channels", "fmsg", "homeChannel"]).and_then(Value::as_str);
        if let Some(home) = home.filter(|home| reviewed && !is_listed(home))
            && prompt::confirm(
                &format!("May {home} answer by replying \"approve\" or \"deny\" on fmsg?"),
                false,
            )?
        {
            new.push(home);
        }
        if !new.is_empty() {
            let all: Vec<_> =
                listed.iter().cloned().chain(new.iter().map(|new| format!("fmsg:{new}"))).collect();
            session.draft.config.set(&APPROVERS, all);
        }
        Ok(())
    }
}
