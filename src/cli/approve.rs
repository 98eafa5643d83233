//! `approve` and `deny`.

use super::output::{remark, say};
use super::prompt;
use crate::api::SignedAnswer;
use crate::api::control::{Client, Request};
use crate::config::Home;
use crate::engine::{Decision, Question};
use crate::exit::{self, Exit};
use crate::failure::{Class, Failure};
use crate::office::{iso_time, quoted};
use crate::text::{one_line, visible};

/// Approve a request; the owner's secret is read from the terminal or standard input
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost approve q7c2k9x4mt --option eu")]
pub struct Approve {
    #[command(flatten)]
    answer: Answer,
    /// The option to choose; can be repeated if the request allows several
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    option: Vec<String>,
}

/// Deny a request; the owner's secret is read from the terminal or standard input
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clawpost deny q7c2k9x4mt --reason \"not on a Friday\"")]
pub struct Deny {
    #[command(flatten)]
    answer: Answer,
}

#[derive(clap::Args)]
struct Answer {
    /// The request's id, or its entry's number in `clawpost queue`
    id: String,
    /// Why, for the ledger and for whoever asked
    #[arg(long)]
    reason: Option<String>,
}

impl Approve {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        self.answer.give(home, true, self.option)
    }
}

impl Deny {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        self.answer.give(home, false, Vec::new())
    }
}

impl Answer {
    fn give(self, home: &Home, approved: bool, selected: Vec<String>) -> Result<(), Exit> {
        let (question, decided): (Question, Option<Decision>) =
            Client::require(home)?.ask(&Request::Show(self.id)).map_err(refusal)?;
        if let Some(decision) = decided {
            return Err(Exit::new(exit::FAILED, format!("request {} is already {decision}", question.id)));
        }
        show(&question);
        let secret =
            prompt::secret(&format!("The owner's secret, to {}", if approved { "approve" } else { "deny" }))?;
        let reason = self.reason.unwrap_or_default();
        let answer =
            SignedAnswer { id: question.id, secret: secret.expose().to_owned(), approved, selected, reason };
        say(Client::require(home)?.ask::<Decision>(&Request::Answer(answer)).map_err(refusal)?.status());
        Ok(())
    }
}

fn show(question: &Question) {
    remark(format_args!("Request {}, open until {}", question.id, iso_time(question.expires_at)));
    remark(quoted(format!("{}\n\n{}", question.title, question.body).trim_end()));
    for option in &question.options {
        remark(format_args!("- {}: {}", option.id, visible(&option.label)));
        option.detail.lines().for_each(|line| remark(format_args!("  {}", quoted(line))));
    }
    for (name, id) in [("Agent", &question.agent), ("Run", &question.run)] {
        if let Some(id) = id {
            remark(format_args!("{name}: {}", one_line(id, 300)));
        }
    }
}

fn refusal(failure: Failure) -> Exit {
    match failure.class {
        Class::TerminalAuth | Class::TerminalUser => Exit::new(exit::FAILED, failure),
        _ => failure.into(),
    }
}
