//! The host's state, and the changes that both the routes and the tests make to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde_json::{Value, json};

use super::auth::Keys;
use super::{Batch, Config, Delivery, Generation, Id, Indicator, Message, Recipient};
use crate::http::{Peer, Push, Request, Response, SocketAction, SocketId, SocketRules};

/// An fmsg host with no thread, socket or clock.
pub struct Core {
    pub(super) config: Config,
    pub(super) now: Duration,
    pub(super) keys: Keys,
    pub(super) messages: HashMap<Id, Message>,
    /// The sent replies to each message, reactions and edits included.
    pub(super) children: HashMap<Id, Vec<Id>>,
    pub(super) deliveries: HashMap<String, Delivery>,
    pub(super) indicators: Vec<Indicator>,
    pub(super) violations: Vec<String>,
    pub(super) silent: bool,
    mailboxes: HashMap<String, Mailbox>,
    sockets: BTreeMap<SocketId, String>,
    pushes: Vec<Push>,
    next_id: Id,
    last_batch: u64,
    last_socket: SocketId,
}

/// Both lists are kept sorted, oldest first, so that a page at any offset costs only its length.
#[derive(Default)]
pub(super) struct Mailbox {
    /// By arrival and id. The old generation has no arrival time.
    pub inbox: Vec<(Duration, Id)>,
    /// Drafts included.
    pub authored: Vec<Id>,
    pub sent: usize,
    pub trashed: BTreeSet<Id>,
    pub purged: BTreeSet<Id>,
}

static EMPTY: Mailbox = Mailbox {
    inbox: Vec::new(),
    authored: Vec::new(),
    sent: 0,
    trashed: BTreeSet::new(),
    purged: BTreeSet::new(),
};

impl Core {
    /// An empty host, from a [`Generation`] or a [`Config`].
    pub fn new(config: impl Into<Config>) -> Self {
        let config = config.into();
        Self {
            now: Duration::ZERO,
            keys: Keys::new(config.seed),
            messages: HashMap::new(),
            children: HashMap::new(),
            deliveries: HashMap::new(),
            indicators: Vec::new(),
            violations: Vec::new(),
            silent: false,
            mailboxes: HashMap::new(),
            sockets: BTreeMap::new(),
            pushes: Vec::new(),
            next_id: config.first_id,
            last_batch: 0,
            last_socket: 0,
            config,
        }
    }

    pub(super) fn is_new(&self) -> bool {
        self.config.generation == Generation::New
    }

    /// An address as this generation compares it.
    pub(super) fn fold(&self, address: &str) -> String {
        if self.is_new() { address.to_lowercase() } else { address.into() }
    }

    pub(super) fn same(&self, one: &str, other: &str) -> bool {
        one == other || self.is_new() && one.to_lowercase() == other.to_lowercase()
    }

    pub(super) fn among<'a>(&self, address: &str, mut people: impl Iterator<Item = &'a str>) -> bool {
        people.any(|person| self.same(person, address))
    }

    pub(super) fn mailbox(&self, address: &str) -> &Mailbox {
        self.mailboxes.get(&self.fold(address)).unwrap_or(&EMPTY)
    }

    pub(super) fn mailbox_mut(&mut self, address: &str) -> &mut Mailbox {
        self.mailboxes.entry(self.fold(address)).or_default()
    }

    pub(super) fn stored(&self, id: Id) -> &Message {
        self.messages.get(&id).unwrap_or_else(|| panic!("the host has no message {id}"))
    }

    pub(super) fn stored_mut(&mut self, id: Id) -> &mut Message {
        self.messages.get_mut(&id).unwrap_or_else(|| panic!("the host has no message {id}"))
    }

    /// Stores a draft under the next id.
    pub(super) fn create(&mut self, draft: Message) -> Id {
        let id = self.next_id;
        assert!(i64::try_from(id).is_ok(), "the host has run out of ids");
        self.next_id += 1;
        self.insert_draft(Message { id, ..draft });
        id
    }

    pub(super) fn insert_draft(&mut self, draft: Message) {
        insert_sorted(&mut self.mailbox_mut(&draft.from).authored, draft.id);
        if !self.is_new() {
            draft.to.iter().for_each(|recipient| self.list(&recipient.address, draft.id, Duration::ZERO));
        }
        self.messages.insert(draft.id, draft);
    }

    pub(super) fn remove_draft(&mut self, id: Id) -> Message {
        assert!(self.stored(id).time.is_none(), "message {id} is no draft");
        let draft = self.messages.remove(&id).expect("checked above");
        draft.participants().for_each(|address| self.unlist(address, id));
        draft
    }

    /// Sends a draft, stamped with the sender's `time`.
    pub(super) fn dispatch(&mut self, id: Id, time: Duration) {
        let message = self.stored_mut(id);
        assert!(message.time.is_none(), "message {id} is already sent");
        message.time = Some(time);
        let (from, pid) = (message.from.clone(), message.pid);
        let addresses: Vec<String> = message.addresses().into_iter().map(String::from).collect();
        self.mailbox_mut(&from).sent += 1;
        if let Some(pid) = pid {
            self.children.entry(pid).or_default().push(id);
        }
        self.deliver(id, &addresses, time);
        self.announce(id);
    }

    pub(super) fn add_batch(&mut self, id: Id, by: &str, addresses: &[String]) -> u64 {
        self.last_batch += 1;
        let to = addresses.iter().map(|address| Recipient::new(address)).collect();
        let batch = Batch { id: self.last_batch, by: by.into(), to, time: self.now };
        self.stored_mut(id).batches.push(batch);
        if let Some(sent) = self.stored(id).time {
            self.deliver(id, addresses, sent.max(self.now));
            if self.is_new() {
                self.push_message("recipients_added", id, is_on);
            }
        }
        self.last_batch
    }

    pub(super) fn list(&mut self, address: &str, id: Id, arrival: Duration) {
        let arrival = if self.is_new() { arrival } else { Duration::ZERO };
        insert_sorted(&mut self.mailbox_mut(address).inbox, (arrival, id));
    }

    pub(super) fn unlist(&mut self, address: &str, id: Id) {
        let mailbox = self.mailbox_mut(address);
        if let Some(index) = mailbox.inbox.iter().rposition(|entry| entry.1 == id) {
            mailbox.inbox.remove(index);
        }
        if let Ok(index) = mailbox.authored.binary_search(&id) {
            mailbox.authored.remove(index);
        }
    }

    pub(super) fn open_socket(&mut self, address: String) -> SocketId {
        self.last_socket += 1;
        self.sockets.insert(self.last_socket, address);
        self.last_socket
    }

    /// Pushes a message, as each sees it, to the sockets of those for whom `hears` holds.
    pub(super) fn push_message(&mut self, kind: &str, id: Id, hears: impl Fn(&Message, &str) -> bool) {
        self.push(kind, |core, address| hears(core.stored(id), address).then(|| core.item(id, address)));
    }

    /// Pushes to each socket whatever `data` gives for its address.
    pub(super) fn push(&mut self, kind: &str, data: impl Fn(&Self, &str) -> Option<Value>) {
        if self.silent {
            return;
        }
        let frames = self.sockets.iter().filter_map(|(&socket, address)| {
            let mut frame = json!({"type": kind});
            frame["data"] = data(self, address)?;
            Some(Push { socket, action: SocketAction::Text(frame.to_string()) })
        });
        let frames: Vec<_> = frames.collect();
        self.pushes.extend(frames);
    }
}

impl Peer for Core {
    fn advance(&mut self, now: Duration) {
        self.now = now;
    }

    fn respond(&mut self, request: &Request) -> Response {
        self.route(request).unwrap_or_else(|refusal| refusal)
    }

    fn disconnected(&mut self, socket: SocketId) {
        self.sockets.remove(&socket);
    }

    fn take_pushes(&mut self) -> Vec<Push> {
        std::mem::take(&mut self.pushes)
    }

    fn socket_rules(&self) -> SocketRules {
        let Config { ping_every, pong_within, .. } = self.config;
        SocketRules { ping_every, pong_within, max_message: Some(1024) }
    }
}

/// Whether two addresses differ at most in case. Both generations route their frames so.
pub(super) fn alike(one: &str, other: &str) -> bool {
    one == other || one.to_lowercase() == other.to_lowercase()
}

pub(super) fn is_on(message: &Message, address: &str) -> bool {
    message.participants().any(|participant| alike(participant, address))
}

fn insert_sorted<T: Ord>(list: &mut Vec<T>, entry: T) {
    if let Err(index) = list.binary_search(&entry) {
        list.insert(index, entry);
    }
}
