//! Carries out the engine's chores: reads the entry, lets its channel work, and reports back.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Channel, Fate, Latencies, Office, Switchboard};
use crate::engine::{ChoreOrder, Ending, Engine, EntryId, Letter, Outcome, Part, Position, Record, Task};
use crate::failure::Failure;
use crate::ledger::Millis;

const TEXT_HELD: usize = 32 << 10;

/// Blocks for as long as the network takes.
pub fn run(order: ChoreOrder, office: &Office, switchboard: &Switchboard) {
    let ChoreOrder { entry, channel, task } = order;
    let channel = switchboard.channel(&channel);
    match task {
        Task::Fetch(how) => {
            let body = channel.and_then(|channel| channel.fetch(&office.mail(entry, None)?, how));
            let permit = office.reserve(body.as_ref().map_or(0, |body| body.text.len()));
            office.post_then(permit, move |engine| engine.fetched(entry, body), drop);
        }
        Task::Send(position) => {
            let (receipt, result) = match channel
                .and_then(|channel| send(&*channel, office, switchboard.latencies(), entry, position))
            {
                Ok((receipt, ending)) => (receipt, Ok(ending)),
                Err(failure) => (None, Err(failure)),
            };
            office.post(move |engine| {
                if let Some((id, flaw)) = receipt {
                    engine.part_sent(entry, id, flaw);
                }
                engine.sent(entry, result);
            });
        }
        Task::Settle { fetched, ending } => {
            let result =
                channel.and_then(|channel| channel.settle(entry, &office.mail(entry, fetched)?, &ending));
            office.post(move |engine| engine.settled(entry, result));
        }
    }
}

/// A letter in a channel's hands.
pub struct Sending<'a> {
    pub entry: EntryId,
    /// Of its parts, only [`part`](Self::part) is sure to have its text.
    pub letter: Letter,
    pub position: Position,
    office: &'a Office,
}

impl Sending<'_> {
    /// The part to send now.
    pub fn part(&self) -> &Part {
        &self.letter.parts[self.position.part]
    }

    pub fn time_of_day(&self) -> Millis {
        self.office.time_of_day()
    }

    pub fn route<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        T::deserialize(&self.letter.route)
            .map_err(|error| Failure::invalid(format!("its route is unreadable: {error}")))
    }

    /// See [`Engine::agent_boot`].
    pub fn agent_boot(&self) -> Result<Option<String>, Failure> {
        self.office.peek(|engine| engine.agent_boot().map(str::to_owned))
    }

    /// What an earlier try saved for this part.
    pub fn saved<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.position.state.as_ref()?).ok()
    }

    /// Call this before any step that the network might act on, with what it takes to repeat that step safely.
    /// It returns once `state` is on the disk. Saving `()` says that the part is known not to have left.
    pub fn save(&mut self, state: &impl Serialize) -> Result<(), Failure> {
        let state = serde_json::to_value(state).map_err(Failure::invalid)?;
        if self.position.saved_ahead.take_if(|ahead| *ahead == state).is_none() {
            return self.save_with(&state, |_| ());
        }
        self.position.state = Some(state);
        Ok(())
    }

    /// As [`save`](Self::save), in one commit with whatever `also` records.
    pub fn save_with(
        &mut self,
        state: &impl Serialize,
        also: impl FnOnce(&mut Engine) + Send + 'static,
    ) -> Result<(), Failure> {
        let (entry, state) = (self.entry, serde_json::to_value(state).map_err(Failure::invalid)?);
        (self.position.state, self.position.saved_ahead) = (Some(state.clone()), None);
        self.office.call(move |engine| {
            also(engine);
            engine.progress(entry, state);
        })
    }
}

/// The network's id for a part, and what it refused of it.
type Receipt = (String, Option<String>);

/// Gives the last receipt with the ending, so that the two are committed together.
fn send(
    channel: &dyn Channel,
    office: &Office,
    latencies: &Latencies,
    entry: EntryId,
    position: Position,
) -> Result<(Option<Receipt>, Ending), Failure> {
    let letter = read_from(office, entry, position.part)?;
    let name = letter.channel.clone();
    let mut sending = Sending { entry, letter, position, office };
    let ending = Ending::new(Outcome::Sent, "");
    while sending.position.part < sending.letter.parts.len() {
        let fate = latencies.measure(&name, || channel.send(&mut sending));
        if sending.position.saved_ahead.take().is_some() {
            // The channel never came to the step that was saved for it.
            office.post(move |engine| engine.progress(entry, Value::Null));
        }
        let (receipt, flaw) = match fate? {
            Fate::Ends { receipt, ending } => return Ok((receipt.map(|receipt| (receipt, None)), ending)),
            Fate::Taken(receipt) => (receipt, None),
            Fate::Flawed { receipt, reason } => (receipt, Some(reason)),
        };
        let position = &mut sending.position;
        (position.part, position.state, position.previous) = (position.part + 1, None, Some(receipt.clone()));
        position.tried_before = false;
        if position.part == sending.letter.parts.len() {
            return Ok((Some((receipt, flaw)), ending));
        }
        office.post(move |engine| engine.part_sent(entry, receipt, flaw));
        if sending.part().text.is_empty() {
            sending.letter = read_from(office, entry, sending.position.part)?;
        }
    }
    Ok((None, ending))
}

/// The letter, with the text of only a few parts from `first` on: hundreds can be waiting for a slow network.
fn read_from(office: &Office, entry: EntryId, first: usize) -> Result<Letter, Failure> {
    let letter = office.read_part(entry, move |record| {
        let Record::Queued(mut letter) = record else { return None };
        let mut held = 0;
        for (place, part) in letter.parts.iter_mut().enumerate() {
            match place >= first && held < TEXT_HELD {
                true => held += part.text.len(),
                false => part.text = String::new(),
            }
        }
        Some(*letter)
    });
    letter?.ok_or_else(|| Failure::refused(format!("entry {entry} is not a letter")))
}
