//! One agent's connection, from its greeting to its end.

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::outgoing::Outgoing;
use super::requests::Requests;
use super::{LinkStatus, Shared};
use crate::agent::plugin;
use crate::agent::wire::{Hello, Request, VERSION};
use crate::net::local::{read_line, write_line};
use crate::office::lock;
use crate::redact::Secret;
use crate::text::one_line;

/// One is the agent. The rest are being turned away.
pub const MOST_CONNECTIONS: usize = 8;
const TIME_TO_GREET: Duration = Duration::from_secs(10);
/// An agent that reads nothing for this long is cut off.
const TIME_TO_READ: Duration = Duration::from_secs(60);
const MOST_OWNERS: usize = 1000;

pub fn serve(shared: &Arc<Shared>, stream: UnixStream, link: u64) {
    let mut input = BufReader::with_capacity(64 << 10, &stream);
    let hello = match greet(shared, &stream, &mut input) {
        Ok(Some(hello)) => hello,
        Ok(None) => return,
        Err(error) => return log::debug!("a connection to the link gave no greeting: {error}"),
    };
    log::info!("the agent is linked: {}", one_line(hello.name.as_deref().unwrap_or("unnamed"), 80));
    if let Some(stale) = hello.plugin.as_deref().and_then(|build| plugin::staleness(&one_line(build, 80))) {
        log::warn!("{stale}");
    }
    let result = converse(shared, &stream, &mut input, link, hello);
    let _ = stream.shutdown(Shutdown::Both);
    let why = result.err().map_or("it closed the link".into(), |error| error.to_string());
    log::warn!("the agent is gone ({why}); mail is stored and waits for it");
    shared.office.post(|engine| engine.unlink());
    shared.send(Outgoing::Detach(link));
    *lock(&shared.status) = LinkStatus::default();
}

/// Takes in what a greeting says of the agent. It can say it again later.
pub fn heed(shared: &Shared, hello: Hello) {
    {
        let mut status = lock(&shared.status);
        status.name = hello.name.map(|name| one_line(&name, 80));
        status.plugin = hello.plugin.map(|build| one_line(&build, 80));
        status.workspace_only = hello.workspace_only;
    }
    for (channel, value) in hello.secrets {
        shared.switchboard.hand_over(&channel, Secret::new(value.trim()));
    }
    if let Some(owners) = hello.owners {
        let owners = owners.iter().take(MOST_OWNERS).map(|owner| one_line(owner.trim(), 400)).collect();
        shared.office.post(|engine| engine.set_owners(owners));
    }
}

/// `None` if the agent was turned away.
fn greet(
    shared: &Shared,
    mut stream: &UnixStream,
    input: &mut BufReader<&UnixStream>,
) -> io::Result<Option<Hello>> {
    stream.set_read_timeout(Some(TIME_TO_GREET))?;
    stream.set_write_timeout(Some(TIME_TO_READ))?;
    let mut line = Vec::new();
    if !read_line(input, &mut line)? {
        return Ok(None);
    }
    stream.set_read_timeout(None)?;
    let uid = rustix::net::sockopt::socket_peercred(stream)?.uid.as_raw();
    let mut status = lock(&shared.status);
    let (code, message) = match Request::parse(&line) {
        Ok(Request::Hello(hello)) if hello.link == VERSION && !status.linked => {
            *status = LinkStatus { linked: true, uid: Some(uid), ..LinkStatus::default() };
            return Ok(Some(Hello { boot: one_line(&hello.boot, 80), ..hello }));
        }
        Ok(Request::Hello(hello)) if hello.link == VERSION => {
            ("busy", "another agent is already linked".to_owned())
        }
        Ok(Request::Hello(Hello { link, .. })) => (
            "version",
            format!(
                "the agent speaks link version {link} and clawpost speaks {VERSION}; run `clawpost setup`, then restart the gateway"
            ),
        ),
        _ => ("version", format!("the first frame must be a hello for link version {VERSION}")),
    };
    if status.refusal.replace(message.clone()).as_ref() != Some(&message) {
        log::warn!("an agent was turned away: {message}");
    }
    drop(status);
    write_line(&mut stream, &json!({"type": "refused", "code": code, "message": message})).map(|()| None)
}

fn converse(
    shared: &Arc<Shared>,
    stream: &UnixStream,
    input: &mut BufReader<&UnixStream>,
    link: u64,
    hello: Hello,
) -> io::Result<()> {
    let (boot, writing, outgoing) = (hello.boot.clone(), stream.try_clone()?, shared.outgoing.clone());
    heed(shared, hello);
    shared.office.post_then(
        shared.office.reserve(0),
        move |engine| engine.link(link, &boot),
        move |running| _ = outgoing.send(Outgoing::Attach { link, stream: writing, running }),
    );
    let (mut requests, mut line) = (Requests::new(shared.clone(), link), Vec::new());
    while read_line(input, &mut line)? {
        requests.handle(&line)?;
    }
    Ok(())
}
