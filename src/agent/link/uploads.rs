//! Files over the link, in chunks, and the rule on which of them may leave.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Shared;
use crate::agent::wire::{CHUNK, Content, Offered};
use crate::engine::{Accepted, StoredFile};
use crate::failure::Failure;
use crate::ledger::Staged;
use crate::office::{MAX_FILES, Message, lock, media_type_of};
use crate::redact::redact;

/// Past this many, the oldest upload that no message has claimed is dropped.
const MOST_UPLOADS: usize = 256;

/// One connection's files that no message has claimed yet.
#[derive(Default)]
pub struct Uploads {
    staged: Arc<Mutex<BTreeMap<u64, Staged>>>,
    count: u64,
}

/// The uploads that one message names. Dropping it removes them.
pub struct Claim {
    files: BTreeMap<u64, Staged>,
    from: Arc<Mutex<BTreeMap<u64, Staged>>>,
}

impl Claim {
    /// A new letter keeps the files. After a failure that can pass, they wait for the same request again.
    pub fn settle(mut self, result: Result<Accepted, &Failure>) {
        match result {
            Ok(Accepted::New(_)) => self.files.into_values().for_each(Staged::release),
            Err(failure) if !failure.is_final() => lock(&self.from).append(&mut self.files),
            _ => {}
        }
    }
}

impl Uploads {
    pub fn write(&mut self, shared: &Shared, upload: Option<&Value>, data: &str) -> Result<Value, Failure> {
        let bytes = STANDARD.decode(data).map_err(|_| Failure::invalid("data is not base64"))?;
        let (number, mut file) = match upload {
            Some(upload) => self.claim(upload)?,
            None => {
                self.count += 1;
                (self.count, shared.office.files().stage().map_err(cannot_store)?)
            }
        };
        let limit =
            shared.switchboard.all().values().map(|channel| channel.profile().max_file).max().unwrap_or(0);
        if file.size() + bytes.len() as u64 > limit {
            return Err(Failure::invalid(Message::too_large(limit)));
        }
        file.write_all(&bytes).map_err(cannot_store)?;
        let mut staged = lock(&self.staged);
        staged.insert(number, file);
        while staged.len() > MOST_UPLOADS {
            staged.pop_first();
        }
        Ok(json!({"upload": number.to_string()}))
    }

    /// A file that cannot go never holds back the text, which says what is missing.
    /// `limit` is the channel's largest file, or why none may be sent.
    pub fn message(
        &mut self,
        content: Content,
        limit: Result<u64, &str>,
    ) -> Result<(Message, Claim), Failure> {
        let mut claim = Claim { files: BTreeMap::new(), from: self.staged.clone() };
        let (mut message, mut files) = (Message::new(&content.text)?, content.files.into_iter());
        for offered in files.by_ref().take(MAX_FILES) {
            // A path would tell the recipient about the agent's host. A key can hold a slash too.
            let path = redact(offered.name.as_deref().unwrap_or_default());
            let name = path.rsplit('/').next().filter(|name| !name.is_empty());
            let name = name.unwrap_or("attachment").to_owned();
            match self.store(offered, &name, limit, &mut claim) {
                Ok(file) => message.attach(file),
                Err(why) => message.note_missing(&name, &why),
            }
        }
        if files.len() > 0 {
            // One note for them all, so that it cannot swamp the text.
            let numbers = match files.len() {
                1 => format!("number {}", MAX_FILES + 1),
                more => format!("number {} (and {} more)", MAX_FILES + 1, more - 1),
            };
            message.note_missing(&numbers, &Message::too_many_files().message);
            files.filter_map(|offered| offered.upload).for_each(|upload| _ = self.claim(&upload));
        }
        Ok((message, claim))
    }

    fn store(
        &mut self,
        offered: Offered,
        name: &str,
        limit: Result<u64, &str>,
        claim: &mut Claim,
    ) -> Result<StoredFile, String> {
        let claimed = offered.upload.as_ref().map(|upload| self.claim(upload));
        let limit = limit?;
        let (number, mut staged) = claimed
            .ok_or(offered.error.unwrap_or("it could not be read".into()))?
            .map_err(|failure| failure.message)?;
        let size = staged.size();
        if size > limit {
            return Err(Message::too_large(limit));
        }
        let media_type = offered
            .media_type
            .filter(|given| given.len() < 200)
            .unwrap_or_else(|| media_type_of(name).into());
        let file = staged.seal().map_err(|error| cannot_store(error).message)?;
        claim.files.insert(number, staged);
        Ok(StoredFile { file, name: name.to_owned(), media_type, size })
    }

    fn claim(&mut self, upload: &Value) -> Result<(u64, Staged), Failure> {
        let number = upload.as_str().and_then(|number| number.parse().ok());
        number
            .and_then(|number| lock(&self.staged).remove_entry(&number))
            .ok_or_else(|| Failure::invalid("there is no such upload"))
    }
}

/// Only the files of running turns can be read.
pub fn read(shared: &Shared, file: &str, offset: u64) -> Result<Value, Failure> {
    let given = |turn: &crate::office::Turn| {
        turn.mail.body.iter().flat_map(|body| &body.files).any(|own| own.file == file)
    };
    if !lock(&shared.turns).values().any(|turn| given(turn)) {
        return Err(Failure::refused("no running turn has that file"));
    }
    if offset == 0 {
        shared
            .office
            .files()
            .verify(file)
            .map_err(|why| Failure::refused(format!("a file is lost: {why}")))?;
    }
    let mut chunk = Vec::new();
    let read = shared.office.files().open(file).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.take(CHUNK as u64).read_to_end(&mut chunk)
    });
    read.map_err(|error| Failure::refused(format!("the file cannot be read: {error}")))?;
    Ok(json!({"data": STANDARD.encode(chunk)}))
}

fn cannot_store(error: std::io::Error) -> Failure {
    Failure::refused(format!("it could not be stored: {error}"))
}
