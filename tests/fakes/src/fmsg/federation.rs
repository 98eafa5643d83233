//! What becomes of each recipient's copy after a send.

use std::collections::BTreeSet;
use std::time::Duration;

use super::store::alike;
use super::{Core, Id, Message};

/// The fate of one recipient's copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    Delivered,
    /// Undecided until [`Core::settle`].
    Pending,
    /// Refused with this code: 100 unknown user, 102 not accepting, 4 too big, -1 no answer and so on.
    Bounced(i32),
}

impl Core {
    /// Decides the fate of later mail to `address`. By default it is delivered, if it is legal.
    pub fn set_delivery(&mut self, address: &str, delivery: Delivery) {
        self.deliveries.insert(address.to_lowercase(), delivery);
    }

    /// Decides one copy now. A delivery pushes `delivered` to the author; a bounce pushes nothing.
    pub fn settle(&mut self, id: Id, address: &str, delivery: Delivery) {
        self.record(id, address, delivery);
        if delivery == Delivery::Delivered {
            self.push_delivered(id);
        }
    }

    pub(super) fn deliver(&mut self, id: Id, addresses: &[String], arrival: Duration) {
        let mut delivered = 0;
        for address in addresses {
            let scripted = self.deliveries.get(&address.to_lowercase()).copied();
            let fate = scripted.unwrap_or_else(|| self.fate(self.stored(id), address));
            self.record(id, address, fate);
            self.list(address, id, arrival);
            delivered += usize::from(fate == Delivery::Delivered);
        }
        (0..delivered).for_each(|_| self.push_delivered(id));
    }

    /// Whether the host of `address` can hold `parent`: it is this one, or wrote it, or has not refused it.
    pub(super) fn host_can_have(&self, parent: &Message, address: &str) -> bool {
        let there = |other: &str| alike(domain(other), domain(address));
        self.is_local(address)
            || there(&parent.from)
            || parent.recipients().any(|copy| there(&copy.address) && matches!(copy.code, None | Some(200)))
    }

    fn is_local(&self, address: &str) -> bool {
        alike(domain(address), &self.config.domain)
    }

    fn fate(&self, message: &Message, address: &str) -> Delivery {
        if self.is_local(address) || !self.is_local(&message.from) {
            return Delivery::Delivered;
        }
        let mut names = BTreeSet::new();
        let legal = message.topic.len() <= 255
            && message.participants().all(is_legal_address)
            && message.attachments.iter().map(|file| &file.filename).all(|name| {
                name.len() < 256 && is_legal_name(name, "-_. ") && names.insert(name.to_lowercase())
            });
        match (legal, message.total_size() <= self.config.remote_max_size) {
            (false, _) => Delivery::Bounced(1),
            (true, false) => Delivery::Bounced(4),
            (true, true) => Delivery::Delivered,
        }
    }

    fn record(&mut self, id: Id, address: &str, delivery: Delivery) {
        let now = self.now;
        let copy = self.stored_mut(id).recipients_mut().find(|copy| alike(&copy.address, address));
        let copy = copy.unwrap_or_else(|| panic!("{address} is no recipient of message {id}"));
        (copy.delivered, copy.code) = match delivery {
            Delivery::Delivered => (Some(now), Some(200)),
            Delivery::Pending => (None, None),
            Delivery::Bounced(code) => (None, Some(code)),
        };
    }

    fn push_delivered(&mut self, id: Id) {
        self.push_message("delivered", id, |message, address| alike(&message.from, address));
    }
}

fn domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}

fn is_legal_address(address: &str) -> bool {
    address.strip_prefix('@').and_then(|rest| rest.split_once('@')).is_some_and(|(user, domain)| {
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        user.len() <= 64
            && is_legal_name(user, "-_.")
            && domain.contains('.')
            && domain.split('.').all(is_label)
    })
}

/// Runs of letters and digits, joined by single `separators`.
fn is_legal_name(name: &str, separators: &str) -> bool {
    name.split(|c| separators.contains(c))
        .all(|run| !run.is_empty() && run.chars().all(char::is_alphanumeric))
}
