//! Fetching the rest of a message: a long body, its files, and its ancestry where the session lacks that.
//! A file that cannot be had never takes the text with it.

use crate::channels::fmsg::detail::{Ancestor, Detail, Missing};
use crate::channels::fmsg::filename::legal_filename;
use crate::channels::fmsg::wire::Id;
use crate::channels::fmsg::{Fmsg, address};
use crate::engine::{Body, Fetching, Mail, StoredFile};
use crate::failure::Failure;
use crate::ledger::Staged;
use crate::office::{MAX_FILES, Message, media_type_of};
use crate::text::{Unit, json_len, one_line};

/// A longer body reaches the agent as a file.
const MOST_INLINE_BYTES: u64 = 512 << 10;
const MOST_ANCESTORS: usize = 20;
/// In UTF-16 units.
const ANCESTOR_TEXT: usize = 500;
const ANCESTOR_TOPIC: usize = 200;
const ALL_ANCESTORS: usize = 8000;

impl Fmsg {
    pub(in crate::channels::fmsg) fn complete(&self, mail: &Mail, how: Fetching) -> Result<Body, Failure> {
        let mut detail = Detail::of(mail)?;
        if !address::same(&detail.account, &self.account()?.address) {
            return Err(Failure::refused(format!(
                "it came to {}, which is no longer our address",
                detail.account
            )));
        }
        let mut text = mail.body.as_ref().map(|body| body.text.clone()).unwrap_or_default();
        let Some(wanted) = detail.to_fetch.take() else { return Ok(detail.into_body(text, Vec::new())) };
        // An outage is waited out, also one that a proxy reports with a 5xx. Only what a host that
        // lists the inbox keeps failing at is given up.
        let make_do = how.make_do && self.api.inbox(0, 1).is_ok();
        let gives_up = |failure: &Failure| failure.is_final() || (make_do && !failure.unsent);
        let mut files: Vec<_> =
            wanted.attachments.iter().map(|file| (Some(&*file.filename), None, file.size)).collect();
        let mut missing = Vec::new();
        match &wanted.body {
            Some((kind, size)) if is_text(kind) && *size <= MOST_INLINE_BYTES => {
                match self
                    .api
                    .download(detail.id, None, *size)
                    .map_err(Failure::from)
                    .and_then(|body| body.bytes(MOST_INLINE_BYTES))
                {
                    Ok(bytes) => match String::from_utf8_lossy(&bytes) {
                        whole if json_len(&whole) as u64 <= MOST_INLINE_BYTES => text = whole.into_owned(),
                        _ => files.insert(0, (None, Some(kind.as_str()), *size)),
                    },
                    Err(failure) if gives_up(&failure) => missing.push(("the rest of the text", failure)),
                    Err(failure) => return Err(failure),
                }
            }
            Some((kind, size)) => files.insert(0, (None, Some(kind.as_str()), *size)),
            None => {}
        }
        if wanted.ancestry {
            self.ancestry(&mail.sender.id, detail.pid, &mut detail.ancestry)
                .or_else(|failure| gives_up(&failure).then_some(()).ok_or(failure))?;
            detail.ancestry.reverse();
        }
        let mut staged = Vec::new();
        for (index, (attachment, kind, size)) in files.into_iter().enumerate().take(10 * MAX_FILES) {
            let name = attachment.unwrap_or("message body");
            let downloaded = match index {
                ..MAX_FILES => self.download(detail.id, attachment, size, how.leave_free),
                _ => Err(Message::too_many_files()),
            };
            match downloaded {
                Ok((file, served_as)) => {
                    staged.push((file, legal_filename(name), kind.map(str::to_owned).or(served_as)))
                }
                Err(failure) if gives_up(&failure) => missing.push((name, failure)),
                Err(failure) => return Err(failure),
            }
        }
        detail.missing = missing
            .into_iter()
            .map(|(file, why)| Missing { file: one_line(file, 255), why: why.message })
            .collect();
        let keep = |(file, name, kind): (Staged, String, Option<String>)| {
            let (size, media_type) = (file.size(), kind.unwrap_or_else(|| media_type_of(&name).into()));
            Ok(StoredFile { file: file.keep().map_err(cannot_store)?, name, media_type, size })
        };
        Ok(detail.into_body(text, staged.into_iter().map(keep).collect::<Result<_, Failure>>()?))
    }

    /// Also gives the type that the host served it as.
    fn download(
        &self,
        id: Id,
        attachment: Option<&str>,
        size: u64,
        leave_free: u64,
    ) -> Result<(Staged, Option<String>), Failure> {
        let limit = self.settings().media_max;
        if size > limit {
            return Err(Failure::invalid(Message::too_large(limit)));
        }
        let files = self.context.office.files();
        if leave_free > 0 && files.free_bytes().is_ok_and(|free| free.saturating_sub(size) < leave_free) {
            return Err(Failure::refused("the disk has no room for more files from guests"));
        }
        let mut file = files.stage().map_err(cannot_store)?;
        let response = self.api.download(id, attachment, size)?;
        let kind = response.header("content-type").map(|kind| one_line(kind, 200));
        response.copy_to(&mut file, limit)?;
        Ok((file, kind))
    }

    /// Nearest first, so that it is the oldest that the bounds leave out. It stops where `sender` is
    /// not a participant: the host shows us more than it would show them.
    fn ancestry(&self, sender: &str, mut next: Option<Id>, line: &mut Vec<Ancestor>) -> Result<(), Failure> {
        let mut room = ALL_ANCESTORS;
        while let Some(id) = next.filter(|_| line.len() < MOST_ANCESTORS) {
            let message = self.api.message(id)?;
            if !message.participants(&message.add_to).any(|other| address::identity(other) == sender) {
                break;
            }
            let text =
                cut(message.short_text.as_deref().unwrap_or_default(), ANCESTOR_TEXT, message.is_whole());
            let (from, topic) = (one_line(&message.from, 400), cut(&message.topic, ANCESTOR_TOPIC, true));
            let size = [&text, &from, &topic].iter().map(|part| Unit::Utf16.count(part)).sum();
            let Some(left) = room.checked_sub(size) else { break };
            line.push(Ancestor { id: id.to_string(), from, topic, text });
            (room, next) = (left, message.pid);
        }
        Ok(())
    }
}

fn is_text(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    essence.is_empty()
        || essence.starts_with("text/")
        || essence.ends_with("json")
        || essence.ends_with("/xml")
}

fn cut(text: &str, units: usize, is_whole: bool) -> String {
    let kept = &text[..Unit::Utf16.fitting(text, units)];
    format!("{kept}{}", if is_whole && kept.len() == text.len() { "" } else { "…" })
}

/// Marked as never sent, so that a full disk is waited out like an outage.
fn cannot_store(error: std::io::Error) -> Failure {
    Failure { unsent: true, ..Failure::transient(format!("a file could not be stored: {error}")) }
}
