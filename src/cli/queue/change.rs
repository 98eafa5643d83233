//! `queue retry` and `queue drop`, through the daemon or on a stopped one's ledger.

use super::{Filter, needs_attention};
use crate::api::control::{Client, Request};
use crate::cli::offline::{require_ledger, while_stopped};
use crate::cli::output::{remark, say};
use crate::config::Home;
use crate::engine::{EntryId, Outcome, Standing};
use crate::exit::{self, Exit};
use crate::failure::Failure;
use crate::office::Office;

#[derive(clap::Args)]
pub struct Chosen {
    /// Entry ids, as `queue` lists them
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with_all = ["all", "channel", "state"])]
    entries: Vec<EntryId>,
    /// Every entry that went wrong. `retry` leaves the uncertain ones, unless --state names them
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Retry,
    Drop,
}

impl Chosen {
    pub fn run(mut self, home: &Home, action: Action) -> Result<(), Exit> {
        require_ledger(home)?;
        if self.all {
            self.entries = self.troubled(home, action)?;
        }
        if Client::connect(home)?.is_some() {
            return self.each(action, |entry| {
                let mut daemon = Client::require(home)?;
                match action {
                    Action::Retry => daemon.ask(&Request::Retry(entry)),
                    Action::Drop => daemon.ask(&Request::Drop(entry)).map(|()| entry),
                }
            });
        }
        while_stopped(home, |office: &Office| {
            self.each(action, |entry| match action {
                Action::Retry => office.retry(entry),
                Action::Drop => office.call(move |engine| engine.discard(entry))?.map(|()| entry),
            })
        })?;
        if action == Action::Retry && !self.entries.is_empty() {
            remark("clawpost is not running, so this takes effect at its next start");
        }
        Ok(())
    }

    fn troubled(&self, home: &Home, action: Action) -> Result<Vec<EntryId>, Exit> {
        let is_risky = |standing| {
            let uncertain = matches!(standing, Standing::Ended { outcome: Outcome::Uncertain, .. });
            uncertain && action == Action::Retry && self.filter.state.is_none()
        };
        let troubled =
            self.filter.find(home)?.1.into_iter().filter(|(_, standing)| needs_attention(*standing));
        let (risky, chosen): (Vec<_>, Vec<_>) = troubled.partition(|(_, standing)| is_risky(*standing));
        if !risky.is_empty() {
            remark(format_args!(
                "left {} uncertain, since a retry may repeat what was done; add --state uncertain for those",
                risky.len()
            ));
        } else if chosen.is_empty() {
            say("nothing needs attention");
        }
        Ok(chosen.into_iter().map(|(entry, _)| entry).collect())
    }

    /// One entry's refusal does not stop the rest.
    fn each(&self, action: Action, act: impl Fn(EntryId) -> Result<EntryId, Failure>) -> Result<(), Exit> {
        let mut result = Ok(());
        for &entry in &self.entries {
            match (act(entry), action) {
                (Ok(_), Action::Drop) => say(format_args!("dropped entry {entry}")),
                (Ok(same), Action::Retry) if same == entry => say(format_args!("entry {entry} is due now")),
                (Ok(again), Action::Retry) => say(format_args!("entry {entry} is queued again as {again}")),
                (Err(failure), _) => {
                    remark(format_args!("clawpost: {failure}"));
                    result =
                        Err(Exit::new(if failure.is_final() { exit::FAILED } else { exit::TRY_AGAIN }, ""));
                }
            }
        }
        result
    }
}
