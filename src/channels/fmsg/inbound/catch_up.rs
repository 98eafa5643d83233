//! Finding every message in the inbox, although the host has no cursor and mail can appear at any depth.
//!
//! We keep the ids of all that a list has ever shown. If the inbox has exactly that many entries, we have
//! them all, and one request at that offset tells.

use std::sync::Arc;

use super::backlog::Backlog;
use super::first_run::Survey;
use super::intake::{Intake, Taken};
use super::seed_reaction;
use crate::channels::fmsg::Fmsg;
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::api::{PAGE, Page};
use crate::channels::fmsg::wire::{Id, Message};
use crate::engine::{Arrival, Engine, IdSet};
use crate::failure::Failure;

/// Mail that keeps arriving can spoil any one count.
const COUNTS_PER_ROUND: usize = 6;
/// A scan longer than this lets live mail past it.
const SHORT_SCAN_PAGES: u64 = 5;
/// Past this many drafts, and one for each page of the inbox, it is cheaper to read every page.
const FEW_DRAFTS: u64 = 20;

/// How far a round looks. A deeper one costs the host more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The newest pages, as far as they are new.
    Head,
    /// Also the count, and whatever it takes to make it agree.
    Proof,
    /// Every page.
    Whole,
}

/// The state of the one thread that reads the inbox.
pub struct CatchUp {
    channel: Arc<Fmsg>,
    backlog: Backlog,
    /// With the account that it belongs to.
    survey: Option<(String, Arc<Survey>)>,
}

impl CatchUp {
    pub fn new(channel: Arc<Fmsg>) -> Self {
        Self { channel, backlog: Backlog::default(), survey: None }
    }

    /// False if it could not finish, and should soon be run again to the same depth.
    pub fn round(&mut self, depth: Depth) -> Result<bool, Failure> {
        let channel = &*self.channel;
        let intake = Intake { account: channel.account()?, settings: channel.settings() };
        let survey = match &self.survey {
            Some((account, survey)) if *account == intake.account.start => survey.clone(),
            _ => {
                let (survey, chosen) = Survey::load_or_begin(&channel.context.office, &channel.api, &intake)?;
                self.backlog = chosen;
                self.backlog.take(channel, &intake, &survey)?;
                self.survey.insert((intake.account.start.clone(), Arc::new(survey))).1.clone()
            }
        };
        let surveying = matches!(*survey, Survey::UnderWay(_));
        let mut round = Round { channel, intake, survey, backlog: &mut self.backlog };
        let proven = match depth {
            Depth::Head if !surveying => round.read_head().map(|_| true)?,
            Depth::Proof if !surveying => round.read_head().and_then(|_| round.prove())?,
            _ => round.read_all().and_then(|()| round.prove())?,
        };
        // Until the count agrees, history that the survey skipped could pass for new mail.
        if surveying && proven {
            Survey::Done.save(&channel.context.office, &round.intake.account)?;
            self.survey = Some((round.intake.account.start.clone(), Arc::new(Survey::Done)));
        }
        Ok(proven)
    }

    /// Whether mail is waiting for room in the queue, or for its ancestors.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Whether the next round could go on with a deep thread at once.
    pub fn is_walking(&self) -> bool {
        self.backlog.is_walking()
    }
}

struct Round<'a> {
    channel: &'a Fmsg,
    intake: Intake,
    survey: Arc<Survey>,
    backlog: &'a mut Backlog,
}

impl Round<'_> {
    /// Gives how many entries were new.
    fn read_head(&mut self) -> Result<usize, Failure> {
        // First, so that these still count as live mail when the list shows them too.
        self.take_over_frames();
        self.scan(0, |_, news| news.last() == Some(&true))
    }

    /// Also forgets the ids that have left the inbox.
    fn read_all(&mut self) -> Result<(), Failure> {
        let mut present = IdSet::default();
        self.take_over_frames();
        self.scan(0, |page, _| {
            page.iter().for_each(|id| present.insert(*id));
            true
        })?;
        let account = self.intake.account.clone();
        self.channel.context.office.call(move |engine| {
            for set in [&account.listed, &account.drafts] {
                let known = engine.ids(set).into_iter().flat_map(IdSet::iter);
                let gone: Vec<_> = known.filter(|id| !present.contains(*id)).collect();
                engine.unmark(set, &gone);
            }
        })
    }

    fn prove(&mut self) -> Result<bool, Failure> {
        for _ in 0..COUNTS_PER_ROUND {
            let known = self.count_known()?;
            let tail = self.count_from(known.saturating_sub(1))?;
            if self.review_drafts(known)? {
                continue;
            }
            match tail.checked_sub(usize::from(known > 0)) {
                Some(0) => return Ok(true),
                None => self.read_all()?,
                // What the head does not account for is buried.
                Some(extra) if self.read_head()? < extra => self.dig()?,
                Some(_) => {}
            }
        }
        Ok(false)
    }

    /// How many entries the inbox has from `offset` on, up to a page.
    fn count_from(&self, offset: u64) -> Result<usize, Failure> {
        let Page { messages, is_last } = self.channel.api.inbox(offset, PAGE)?;
        Ok(match messages.len() {
            count if is_last => count,
            // A very large entry comes alone, whether or not it is the last.
            1 => 1 + self.channel.api.inbox(offset + 1, PAGE)?.messages.len(),
            _ => PAGE,
        })
    }

    /// Looks for entries that are not at the head.
    fn dig(&mut self) -> Result<(), Failure> {
        // An older host lists by id, so the first entry that we lack can be found by bisection. If the
        // order is another, this only wastes a few requests.
        let known = self.known_newest_first()?;
        let (mut low, mut high) =
            (0, if known.len() as u64 > SHORT_SCAN_PAGES * PAGE as u64 { known.len() } else { 0 });
        while high - low >= PAGE {
            let middle = low + (high - low) / 2;
            let agrees = self
                .channel
                .api
                .inbox(middle as u64, 1)?
                .messages
                .first()
                .is_some_and(|entry| entry.id == known[middle]);
            if agrees { low = middle + 1 } else { high = middle }
        }
        if high > 0 && self.scan(low as u64, |_, news| news.last() == Some(&true))? > 0 {
            return Ok(());
        }
        // It may be one of many, and the count is tried only a few times.
        self.read_all()
    }

    /// Reads pages while `go_on` says so, from their ids and which of them were new. Gives how many were.
    fn scan(&mut self, start: u64, mut go_on: impl FnMut(&[Id], &[bool]) -> bool) -> Result<usize, Failure> {
        let (mut offset, mut found) = (start, 0);
        loop {
            if self.channel.line.is_stopping() {
                return Err(Failure::transient("the channel is stopping"));
            }
            let Page { messages, is_last } = self.channel.api.inbox(offset, PAGE)?;
            let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
            let news = self.sort_out(messages)?;
            (offset, found) = (offset + ids.len() as u64, found + news.iter().filter(|new| **new).count());
            if !go_on(&ids, &news) || is_last {
                self.backlog.take(self.channel, &self.intake, &self.survey)?;
                return Ok(found);
            }
            if offset - start >= SHORT_SCAN_PAGES * PAGE as u64 {
                self.channel.rounds.show_progress(offset);
                if self.backlog.has_only_walks() {
                    self.take_over_frames();
                    self.backlog.take(self.channel, &self.intake, &self.survey)?;
                }
            }
        }
    }

    /// Deals with what needs no order, and puts the rest in the backlog. Says of each entry whether it was new.
    fn sort_out(&mut self, page: Vec<Message>) -> Result<Vec<bool>, Failure> {
        let (intake, survey) = (self.intake.clone(), self.survey.clone());
        let sorted =
            self.channel.context.office.call(move |engine| sort_out(engine, &intake, &survey, page))?;
        let new = |sorted| match sorted {
            Sorted::Known => false,
            Sorted::DealtWith => true,
            Sorted::Waits(message) => self.backlog.add(&self.intake, *message, true),
        };
        Ok(sorted.into_iter().map(new).collect())
    }

    /// An older host lists its users' drafts to their recipients. True if that spoils the count of `known`.
    fn review_drafts(&mut self, known: u64) -> Result<bool, Failure> {
        let (office, set) = (&self.channel.context.office, self.intake.account.drafts.clone());
        let drafts: Vec<_> =
            office.peek(move |engine| engine.ids(&set).into_iter().flat_map(IdSet::iter).collect())?;
        if drafts.len() as u64 > FEW_DRAFTS.max(known / PAGE as u64) {
            self.read_all()?;
            return Ok(self.count_known()? != known);
        }
        // Such a host matches addresses byte for byte, and a draft's recipients can change.
        let is_listed = |message: &Message| {
            message.participants(&message.add_to).skip(1).any(|to| *to == self.intake.account.address)
        };
        let (mut sent, mut gone) = (Vec::new(), Vec::new());
        for id in drafts {
            match self.channel.api.message(id).map_err(Failure::from) {
                Ok(message) if is_listed(&message) => sent.extend((!message.is_draft()).then_some(message)),
                Err(failure) if !failure.is_final() => return Err(failure),
                _ => gone.push(id),
            }
        }
        if !sent.is_empty() {
            self.sort_out(sent)?;
            self.backlog.take(self.channel, &self.intake, &self.survey)?;
        }
        let (set, any_gone) = (self.intake.account.drafts.clone(), !gone.is_empty());
        office.post(move |engine| engine.unmark(&set, &gone));
        Ok(any_gone)
    }

    fn take_over_frames(&mut self) {
        let messages = self.channel.rounds.take_handed_over();
        messages.into_iter().for_each(|message| _ = self.backlog.add(&self.intake, message, false));
    }

    fn count_known(&self) -> Result<u64, Failure> {
        let account = self.intake.account.clone();
        let count = move |engine: &Engine| sets(engine, &account).map(IdSet::count).sum::<u64>();
        Ok(self.channel.context.office.peek(count)? + self.backlog.listed().count() as u64)
    }

    fn known_newest_first(&self) -> Result<Vec<Id>, Failure> {
        let account = self.intake.account.clone();
        let copies: Vec<IdSet> =
            self.channel.context.office.peek(move |engine| sets(engine, &account).cloned().collect())?;
        let mut ids: Vec<_> = copies.iter().flat_map(IdSet::iter).chain(self.backlog.listed()).collect();
        ids.sort_unstable_by(|one, other| other.cmp(one));
        Ok(ids)
    }
}

fn sets<'a>(engine: &'a Engine, account: &Account) -> impl Iterator<Item = &'a IdSet> + use<'a> {
    [engine.ids(&account.listed), engine.ids(&account.drafts)].into_iter().flatten()
}

enum Sorted {
    Known,
    DealtWith,
    Waits(Box<Message>),
}

fn sort_out(engine: &mut Engine, intake: &Intake, survey: &Survey, page: Vec<Message>) -> Vec<Sorted> {
    let account = &intake.account;
    let (mut listed, mut drafts, mut history, mut were_drafts) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut sorted = Vec::new();
    for message in page {
        let (id, was_draft) = (message.id, engine.is_marked(&account.drafts, message.id));
        if engine.is_marked(&account.listed, id) || (was_draft && message.is_draft()) {
            sorted.push(Sorted::Known);
            continue;
        }
        were_drafts.extend(was_draft.then_some(id));
        if message.is_draft() {
            drafts.push(id);
        } else if intake.is_known(engine, &message) {
            listed.push(id);
        } else if !was_draft && survey.is_history(&message, &account.address) {
            if let (Some(subject), Some(emoji), true) =
                (message.pid, &message.reaction, intake.settings.access.allows(&message.from))
            {
                seed_reaction(engine, account, (subject, &message.from), emoji, id);
            }
            history.push(id);
            listed.push(id);
        } else if !intake.needs_order(&message)
            && matches!(intake.take(engine, &message, Arrival::Backlog), Taken::Done(_))
        {
            listed.push(id);
        } else {
            sorted.push(Sorted::Waits(Box::new(message)));
            continue;
        }
        sorted.push(Sorted::DealtWith);
    }
    engine.unmark(&account.drafts, &were_drafts);
    engine.mark(&account.handled, history);
    engine.mark(&account.drafts, drafts);
    engine.mark(&account.listed, listed);
    sorted
}
