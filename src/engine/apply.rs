//! The one place where a record changes the state, live and in replay. It decides nothing, and passes
//! over a record whose entry is gone: compaction and repair leave such records behind.

use serde_json::value::to_raw_value;

use super::limits::DAY;
use super::record::{Ending, EntryId, Letter, Mail, Outcome, Record};
use super::state::{Chore, Inbound, Outbound, SEND_KEYS, Stage, State, Work, refused_set, thread_tags};
use super::tables::{Name, Owners, Past, Person, Sent, tag};
use crate::ledger::{Millis, Seq};

impl State {
    pub fn apply(&mut self, seq: Seq, at: Millis, record: &Record) {
        match record {
            Record::Received(mail) => self.receive(seq, at, mail),
            Record::Fetched { entry, .. } => {
                if self.move_on(*entry, Stage::Waiting).is_some() {
                    self.with_mail(*entry, |mail| mail.work().fetched = Some(seq));
                }
            }
            Record::Started { entry, turn, boot, guest, last } => {
                self.start(*entry, at, *guest);
                self.with_mail(*entry, |mail| {
                    let work = mail.work();
                    (work.turn, work.boot, work.guest, work.last) =
                        (turn.clone(), boot.clone(), *guest, *last);
                    work.attempts += 1;
                });
            }
            Record::ToolRan { entry } => self.with_mail(*entry, |mail| mail.work().tool_ran = true),
            Record::Interrupted { entry, .. } => _ = self.move_on(*entry, Stage::Waiting),
            Record::Finished { entry, ending } => {
                if self.move_on(*entry, Stage::Replying).is_some() {
                    self.with_mail(*entry, |mail| mail.work().ending = Some(ending.clone()));
                }
            }

            Record::Queued(letter) => self.queue(seq, at, letter),
            Record::Progressed { entry, state } => {
                if let Some(letter) = self.outbound.get_mut(entry) {
                    letter.progress.get_or_insert_default().state =
                        Some(state.clone()).filter(|state| !state.is_null());
                }
            }
            Record::Sent { entry, receipt, flaw } => self.part_sent(*entry, receipt, flaw),

            Record::Delayed { .. } => {}
            Record::Ended { entry, ending } => {
                self.end_mail(*entry, seq, at, ending);
                self.end_letter(*entry, seq, at, ending);
            }
            Record::Settled { entry } => {
                if let Some((channel, Chore::Settle, lane)) = self.chore_of(*entry) {
                    self.lanes(channel, Chore::Settle).remove(lane, *entry);
                    self.inbound.remove(entry);
                    // A compaction may have had to keep it after it had left the list.
                    self.needless += usize::from(self.history.get(*entry).is_none());
                }
            }
            Record::Bounced { entry, .. } => {
                self.approvals.letter_bounced(*entry);
                self.reshelve(*entry, |past| Past {
                    seq,
                    outcome: Outcome::Failed,
                    needs_attention: true,
                    sent: Sent::default(),
                    ..past
                });
            }
            Record::Dismissed { entry } => {
                self.reshelve(*entry, |past| Past { seq, needs_attention: false, ..past })
            }

            Record::Asked(question) => {
                let channel = self.names.intern(&question.channel);
                self.approvals.open(seq, at, channel, question);
            }
            Record::Decided { entry, decision } => _ = self.decide(*entry, seq, at, decision.outcome),
            Record::Collected { entry, by } => self.approvals.collect(*entry, *by),

            Record::Owners(owners) => self.owners = Owners::new(owners),
            Record::Noted { table, notes } => {
                notes.iter().for_each(|(key, value)| self.notes.put(table, key, value.as_deref()));
                self.needless += usize::from(notes.len() <= 2);
            }
            Record::Marked { set, ids } => {
                let set = self.set(set);
                ids.iter().for_each(|id| set.insert(*id));
                self.needless += ids.len().div_ceil(20);
            }
            Record::Unmarked { set, ids } => {
                let set = self.set(set);
                ids.iter().for_each(|id| set.remove(*id));
            }
            Record::Repaired { before } => (self.repairs, self.doubtful_before) = (self.repairs + 1, *before),

            Record::Checkpoint { repairs, totals } => {
                (self.repairs, self.totals, self.needless) = (*repairs, totals.clone(), 0);
                (self.sets, self.notes) = Default::default();
                self.meters.forget_spent();
            }
            Record::IdBlocks { set, blocks } => {
                let set = self.set(set);
                blocks.iter().for_each(|block| set.load(block));
            }
            Record::Meters(saved) => saved.iter().for_each(|meter| self.meters.load(meter, at)),
        }
    }

    fn receive(&mut self, entry: EntryId, at: Millis, mail: &Mail) {
        let channel = self.names.intern(&mail.channel);
        let (sender, author) =
            (Person::named(&mail.sender.id), mail.sender.author.as_deref().map(Person::named));
        *self.open_senders.entry(sender).or_default() += 1;
        let inbound = Inbound {
            arrived: at,
            conversation: tag(&[&mail.channel, &mail.conversation]),
            thread: thread_tags(mail).unwrap_or_default(),
            key: mail.key.as_ref().map_or(0, |key| key.id),
            key_set: mail.key.as_ref().map(|key| self.names.intern(&key.set)),
            sender,
            alias: mail.sender.alias.as_ref().map(|alias| self.names.intern(alias)),
            work: author.map(|_| Box::new(Work { author, ..Work::default() })),
            channel,
            stage: if mail.incomplete { Stage::Fetching } else { Stage::Waiting },
            metered: mail.thread.is_some(),
            detached: mail.detached,
            redelivered: mail.redelivered,
            has_body: mail.body.is_some(),
        };
        if let Some(set) = inbound.key_set {
            self.open_keys.entry(set).or_default().insert(inbound.key, entry);
        }
        self.open_detached += usize::from(mail.detached);
        self.turn_lanes(mail.detached).push(inbound.conversation, entry);
        if mail.incomplete {
            self.lanes(channel, Chore::Fetch).push(inbound.conversation, entry);
        }
        self.inbound.insert(entry, Box::new(inbound));
        if let Some(ending) = &mail.ending {
            self.end_mail(entry, entry, at, ending);
        }
        self.supersede(mail.retry_of, entry);
    }

    /// Moves open mail to a stage, and out of whatever its old stage held.
    fn move_on(&mut self, entry: EntryId, stage: Stage) -> Option<()> {
        let mail = self.inbound.get_mut(&entry).filter(|mail| mail.stage != Stage::Settling)?;
        let (channel, lane, detached) = (mail.channel, mail.conversation, mail.detached);
        match std::mem::replace(&mut mail.stage, stage) {
            Stage::Fetching => {
                self.lanes(channel, Chore::Fetch).remove(lane, entry);
                if self.turn_lanes(detached).is_head(lane, entry) {
                    self.turn_lanes(detached).wake(entry);
                }
            }
            Stage::Running => {
                for budget in std::mem::take(&mut mail.work().reserved) {
                    self.meters.release(budget.tag);
                    self.released.push(budget.tag);
                }
                self.running.remove(&entry);
            }
            Stage::Waiting | Stage::Replying | Stage::Settling => {}
        }
        if matches!(stage, Stage::Replying | Stage::Settling) {
            self.turn_lanes(detached).remove(lane, entry);
        }
        Some(())
    }

    fn start(&mut self, entry: EntryId, at: Millis, guest: bool) -> Option<()> {
        self.move_on(entry, Stage::Running)?;
        self.running.insert(entry);
        let mail = &self.inbound[&entry];
        let channel = self.names.text(mail.channel);
        let budgets = self.loop_budgets(channel, mail.metered.then_some(mail.thread), mail.sender);
        let first_attempt = mail.work.as_ref().is_none_or(|work| work.attempts == 0);
        if guest
            && first_attempt
            && let Some(budget) = self.guest_budget(channel, mail.sender)
        {
            self.meters.spend(&budget, at);
        }
        budgets.iter().for_each(|budget| self.meters.reserve(budget.tag));
        self.inbound.get_mut(&entry)?.work().reserved = budgets;
        Some(())
    }

    fn end_mail(&mut self, entry: EntryId, seq: Seq, at: Millis, ending: &Ending) -> Option<()> {
        self.move_on(entry, Stage::Settling)?;
        let mail = self.inbound.get_mut(&entry)?;
        mail.work().ending = Some(ending.clone());
        let got_a_reply = mail.work().last_receipt.is_some();
        let untouched = mail.work().replies.is_empty() && !mail.work().tool_ran;
        let (channel, lane, has_body) = (mail.channel, mail.conversation, mail.has_body);
        self.open_detached -= usize::from(mail.detached);
        if let Some((sender, open)) = self.open_senders.remove_entry(&mail.sender)
            && open > 1
        {
            self.open_senders.insert(sender, open - 1);
        }
        if let Some(set) = mail.key_set {
            let (id, redelivered) = (mail.key, mail.redelivered);
            self.open_keys.entry(set).or_default().remove(&id);
            let set = self.names.text(set).to_owned();
            match ending.outcome {
                _ if !redelivered || got_a_reply => self.set(&set).insert(id),
                Outcome::Answered | Outcome::Silent => self.set(&set).insert(id),
                Outcome::Failed if untouched => {}
                _ => self.set(&refused_set(&set)).insert(id),
            }
        }
        self.lanes(channel, Chore::Settle).push(lane, entry);
        self.shelve(entry, seq, at, channel, ending, has_body.then(Sent::default));
        Some(())
    }

    fn queue(&mut self, entry: EntryId, at: Millis, letter: &Letter) {
        let channel = self.names.intern(&letter.channel);
        let (lane, parts) = (tag(&[&letter.channel, &letter.lane]), letter.parts.len() as u32);
        let mut earlier_parts = 0;
        if let Some(answers) = letter.answers
            && let Some(work) = self.inbound.get_mut(&answers.entry).map(|mail| mail.work())
        {
            for budget in std::mem::take(&mut work.reserved) {
                self.meters.release(budget.tag);
                self.meters.spend(&budget, at);
                self.released.push(budget.tag);
            }
            earlier_parts = work.parts;
            work.parts += parts;
            work.next_index = answers.index.saturating_add(1);
            work.replies.push(entry);
            work.unsent_replies += 1;
        }
        if let Some(key) = letter.key {
            let today = self.set(&format!("{SEND_KEYS}{}", at / DAY));
            today.insert(key.name);
            today.insert(key.content);
            self.notes.put(SEND_KEYS.trim_end(), &key.name.to_string(), to_raw_value(&entry).ok().as_deref());
        }
        if let Some(approval) = letter.asks {
            self.approvals.letter_queued(entry, approval);
        }
        self.lanes(channel, Chore::Send).push(lane, entry);
        let answers = letter.answers.map(|answers| answers.entry);
        let outbound =
            Outbound { queued: at, lane, answers, progress: None, earlier_parts, parts, sent: 0, channel };
        self.outbound.insert(entry, outbound);
        self.supersede(letter.retry_of, entry);
    }

    fn part_sent(&mut self, entry: EntryId, receipt: &str, flaw: &Option<String>) {
        let Some(letter) = self.outbound.get_mut(&entry) else { return };
        letter.sent += 1;
        let progress = letter.progress.get_or_insert_default();
        if flaw.is_some() {
            progress.flawed |= Sent::bit(letter.parts.saturating_sub(letter.sent));
        }
        progress.flaw = flaw.clone().or(progress.flaw.take());
        (progress.state, progress.last_receipt) = (None, Some(receipt.to_owned()));
        if let Some(mail) = letter.answers {
            self.with_mail(mail, |mail| mail.work().last_receipt = Some(receipt.to_owned()));
        }
    }

    fn end_letter(&mut self, entry: EntryId, seq: Seq, at: Millis, ending: &Ending) -> Option<()> {
        let letter = self.outbound.remove(&entry)?;
        self.lanes(letter.channel, Chore::Send).remove(letter.lane, entry);
        self.approvals.letter_ended(entry, ending.outcome);
        let sent = Sent { parts: letter.sent, flawed: letter.progress.map_or(0, |progress| progress.flawed) };
        self.shelve(entry, seq, at, letter.channel, ending, (letter.parts > 0).then_some(sent));
        let work = self.inbound.get_mut(&letter.answers?)?.work();
        work.unsent_replies = work.unsent_replies.saturating_sub(1);
        if ending.outcome != Outcome::Sent {
            let reason = format!("its reply {entry} is {}: {}", ending.outcome, ending.reason);
            work.mishap.get_or_insert(Ending { outcome: ending.outcome, reason, cause: Some(entry) });
        }
        Some(())
    }

    fn decide(&mut self, entry: EntryId, seq: Seq, at: Millis, outcome: Outcome) -> Option<()> {
        let approval = self.approvals.decide(entry, at, outcome, seq)?;
        let (channel, sent) = (approval.channel, approval.has_body.then(Sent::default));
        // Whoever asked is told how it ended, and the operator has nothing to retry.
        let ending = Ending { outcome, reason: String::new(), cause: Some(entry) };
        self.shelve(entry, seq, at, channel, &ending, sent);
        Some(())
    }

    /// `sent` is `None` for an entry without a body.
    fn shelve(
        &mut self,
        entry: EntryId,
        seq: Seq,
        ended: Millis,
        channel: Name,
        ending: &Ending,
        sent: Option<Sent>,
    ) {
        let outcome = ending.outcome;
        *self.totals.entry(self.names.text(channel).to_owned()).or_default().entry(outcome).or_default() += 1;
        let needs_attention = outcome.is_trouble() && ending.cause.is_none();
        let (has_body, sent) = (sent.is_some(), sent.unwrap_or_default());
        let past = Past { ended, seq, sent, channel, outcome, needs_attention, has_body };
        self.needless += self.history.put(entry, past, self.limits.history);
    }

    /// A retry takes its original off the list in the same record, so that a crash cannot leave both.
    fn supersede(&mut self, original: Option<EntryId>, seq: Seq) {
        if let Some(original) = original {
            self.reshelve(original, |past| Past { seq, needs_attention: false, ..past });
        }
    }

    fn reshelve(&mut self, entry: EntryId, change: impl FnOnce(Past) -> Past) {
        if let Some(past) = self.history.get(entry).copied() {
            self.needless += self.history.put(entry, change(past), self.limits.history);
        }
    }

    fn with_mail(&mut self, entry: EntryId, change: impl FnOnce(&mut Inbound)) {
        if let Some(mail) = self.inbound.get_mut(&entry) {
            change(mail);
        }
    }
}
