//! What a part replies to and whom it goes to, worked out with the host as it is about to leave.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::deliveries::has_missed_someone;
use super::letter::{Route, Wish};
use crate::channels::fmsg::account::Account;
use crate::channels::fmsg::audience::Audience;
use crate::channels::fmsg::places::Branch;
use crate::channels::fmsg::wire::{self, Id};
use crate::channels::fmsg::{Fmsg, address};
use crate::failure::Failure;

/// How far back the lists are searched for a thread that we do not remember.
const RECENT: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    pub parent: Option<Id>,
    pub audience: Audience,
}

impl Fmsg {
    /// `previous` is our own message that this part follows.
    pub(super) fn destination(
        &self,
        account: &Arc<Account>,
        route: &Route,
        previous: Option<Id>,
    ) -> Result<Destination, Failure> {
        let stored = |parent| Destination { parent, audience: route.audience.clone() };
        let parent = match (&route.thread, previous) {
            (Wish::Reply { account: then, .. }, _) if !address::same(then, &account.address) => {
                return Err(Failure::refused(format!(
                    "it answers mail to {then}, which is no longer our address"
                )));
            }
            (_, Some(parent)) | (&Wish::Reply { parent, .. }, None) => parent,
            (Wish::Continue { parent, branch, .. }, None) => {
                return Ok(self
                    .thread_to_continue(account, route, *parent, *branch)?
                    .unwrap_or_else(|| stored(None)));
            }
            (Wish::Root { .. }, None) => return Ok(stored(None)),
        };
        match self.api.message(parent).map_err(Failure::from) {
            Ok(message) if message.terminal => {
                Err(Failure::refused(format!("message {parent} is terminal, and takes no reply")))
            }
            Ok(message) => Ok(self.under(account, &message).unwrap_or_else(|| stored(Some(parent)))),
            Err(failure) if failure.unsent || previous.is_some() && !failure.is_final() => Err(failure),
            Err(failure) => {
                log::warn!(
                    "fmsg cannot look up message {parent}, so the reply takes the stored route: {failure}"
                );
                let mut destination = stored(Some(parent));
                destination.audience.batch.take_if(|_| previous.is_some());
                Ok(destination)
            }
        }
    }

    /// `None` if nobody else is on it.
    fn under(&self, account: &Account, parent: &wire::Message) -> Option<Destination> {
        let audience = Audience::of(parent, &account.address);
        (!audience.to.is_empty()).then_some(Destination { parent: Some(parent.id), audience })
    }

    fn thread_to_continue(
        &self,
        account: &Arc<Account>,
        route: &Route,
        parent: Option<Id>,
        branch: Option<Branch>,
    ) -> Result<Option<Destination>, Failure> {
        let (ours, peer) = (account.clone(), route.peer.clone());
        let (named, latest) = self.context.office.peek(move |engine| {
            (
                parent.or_else(|| ours.tip(engine, branch?, &peer)),
                engine.notes().get::<Id>(&ours.direct, &peer),
            )
        })?;
        let recipient = route.audience.to.first().map_or("", String::as_str);
        let open = |message: &wire::Message| {
            self.under(account, message)
                .filter(|_| !(message.is_draft() || message.terminal || message.is_carrier()))
        };
        let look_up = |id: Option<Id>| match id.map(|id| self.api.message(id).map_err(Failure::from)) {
            Some(Ok(message)) => Ok(open(&message).filter(|_| !has_missed_someone(&message))),
            Some(Err(failure)) if !failure.is_final() => Err(failure),
            _ => Ok(None),
        };
        if let Some(named) = look_up(named)?.filter(|named| named.audience.includes(recipient)) {
            return Ok(Some(named));
        }
        if let Some(latest) = look_up(latest)?.filter(|latest| latest.audience.is_only(recipient)) {
            return Ok(Some(latest));
        }
        let recent = [self.api.inbox(0, RECENT)?.messages, self.api.sent(RECENT)?].concat();
        let one_to_one = recent
            .iter()
            .filter(|message| open(message).is_some_and(|found| found.audience.is_only(recipient)));
        let newest = one_to_one.max_by_key(|message| message.id);
        Ok(newest.filter(|message| !has_missed_someone(message)).and_then(open))
    }
}
