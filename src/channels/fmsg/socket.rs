//! The socket's thread. Events are only hints: whatever is missed or put off here, catch-up finds.

use std::time::Duration;

use super::inbound::Depth;
use super::wire::{Event, Message};
use super::{Fmsg, outbound};
use crate::channels::dialling::Session;
use crate::failure::{Class, Failure};
use crate::net::{Socket, SocketOptions};

const MAX_EVENT: usize = 1 << 20;

impl Session for Fmsg {
    fn dial(&self) -> Result<Socket, Failure> {
        self.account()?;
        let (token, connection) = (self.api.token()?, &self.api.connection);
        let options = SocketOptions {
            max_message: MAX_EVENT,
            silence: connection.silence,
            ping_every: Some(connection.silence / 2),
            write_timeout: Duration::from_secs(15),
        };
        let (url, bearer) =
            (connection.url.for_socket().join("/fmsg/ws"), format!("Bearer {}", token.value.expose()));
        Socket::connect(&self.context.dialler, &url, &[("authorization", &bearer)], options).inspect_err(
            |failure| {
                if failure.class == Class::TerminalAuth {
                    self.api.discard(&token);
                }
            },
        )
    }

    fn opened(&self) {
        if let Some(account) = self.known_account() {
            log::info!("fmsg connected as {}", account.address);
        }
        self.indicator.reconnected();
        self.rounds.request(Depth::Proof);
    }

    fn frame(&self, text: &str) {
        let (Ok(event), Some(account)) = (serde_json::from_str::<Event>(text), self.known_account()) else {
            return self.rounds.request(Depth::Head);
        };
        match (event.kind.as_str(), event.data.and_then(Message::listed)) {
            ("new_msg" | "recipients_added", Some(message)) => self.take_live(account, message, text.len()),
            ("delivered", Some(message)) => outbound::note_delivered(&self.context.office, account, &message),
            ("trash", Some(message)) if message.trash.as_deref() == Some("purged") => {
                self.rounds.request(Depth::Whole)
            }
            // Each reaction is also a message in the inbox, which says who changed what.
            ("new_msg" | "recipients_added" | "reaction", _) => self.rounds.request(Depth::Head),
            _ => {}
        }
    }
}
