//! The routes that move bodies and attachments.

use memchr::memmem;
use serde_json::json;

use super::routes::{Call, Outcome, require};
use super::{Attachment, Core, Message, error};
use crate::http::{Request, Response, decode};

impl Core {
    pub(super) fn upload(&mut self, call: &Call) -> Outcome {
        let draft = self.own_draft(call, 403, "attachments cannot be added to a sent message")?;
        let file = file_part(call.request).ok_or_else(|| error(400, "file field required"))?;
        require(file.bytes.len() <= self.config.max_part, 413, "attachment exceeds maximum size")?;
        let replaced = draft.attachments.iter().find(|old| old.filename == file.filename);
        let total = draft.total_size() + file.bytes.len() - replaced.map_or(0, |old| old.bytes.len());
        require(total <= 2 * self.config.max_part, 413, "total message size exceeds maximum")?;
        if file.filename.len() > 255 {
            self.violations.push(format!("a filename of {} bytes can hang a real host", file.filename.len()));
            return Err(error(500, "failed to save attachment"));
        }
        let answer = json!({"filename": file.filename, "size": file.bytes.len()});
        let files = &mut self.stored_mut(call.id).attachments;
        files.retain(|old| old.filename != file.filename);
        files.push(file);
        Ok(Response::of_json(201, &answer))
    }

    pub(super) fn delete_attachment(&mut self, call: &Call) -> Outcome {
        let draft = self.own_draft(call, 403, "attachments cannot be removed from a sent message")?;
        let index = named_attachment(draft, call.request)?;
        self.stored_mut(call.id).attachments.remove(index);
        Ok(Response::empty(204))
    }

    pub(super) fn download_body(&mut self, call: &Call) -> Outcome {
        let message = self.readable(call)?;
        let name = if message.media_type.starts_with("text/") { "data.asc" } else { "data.bin" };
        download(call.request, name, &message.media_type, message.current_body())
    }

    pub(super) fn download_attachment(&mut self, call: &Call) -> Outcome {
        let message = self.readable(call)?;
        let file = &message.attachments[named_attachment(message, call.request)?];
        download(call.request, &file.filename, media_type(file), &file.bytes)
    }
}

fn named_attachment(message: &Message, request: &Request) -> Result<usize, Response> {
    let name = decode(request.path().rsplit('/').next().unwrap_or_default());
    let index = message.attachments.iter().position(|file| file.filename == name);
    index.ok_or_else(|| error(404, "attachment not found"))
}

fn download(request: &Request, name: &str, media_type: &str, bytes: &[u8]) -> Outcome {
    let response =
        match request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-')) {
            None => Response::bytes(200, media_type, bytes),
            Some((first, last)) => {
                let end =
                    last.parse().map_or(bytes.len(), |last: usize| bytes.len().min(last.saturating_add(1)));
                let start =
                    first.parse().ok().filter(|&start| start < end).ok_or_else(|| Response::empty(416))?;
                Response::bytes(206, media_type, &bytes[start..end])
                    .with_header("Content-Range", &format!("bytes {start}-{}/{}", end - 1, bytes.len()))
            }
        };
    let length = response.body.len().to_string();
    Ok(response
        .with_header("Content-Disposition", &format!("attachment; filename={name:?}"))
        .with_header("Accept-Ranges", "bytes")
        .with_header("Content-Length", &length))
}

/// From the extension, else from the content; never from the upload.
fn media_type(file: &Attachment) -> &'static str {
    match file.filename.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref() {
        Some("txt") => "text/plain; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("png") => "image/png",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("gif") => "image/gif",
        Some("pdf") => "application/pdf",
        Some("json") => "application/json",
        None if file.bytes.starts_with(b"\x89PNG") => "image/png",
        None if str::from_utf8(&file.bytes).is_ok() => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

/// The part named `file` of a well-formed multipart body, without any directory in its name.
fn file_part(request: &Request) -> Option<Attachment> {
    let parameters = request.header("content-type")?.strip_prefix("multipart/form-data")?;
    let delimiter = format!("\r\n--{}", parameter(parameters, "boundary")?);
    let body = [b"\r\n", request.body.as_slice()].concat();
    let starts: Vec<usize> = memmem::find_iter(&body, &delimiter).collect();
    starts.windows(2).find_map(|bounds| {
        let part = &body[bounds[0] + delimiter.len()..bounds[1]];
        let (head, rest) = part.split_at(memmem::find(part, b"\r\n\r\n")?);
        let head = str::from_utf8(head).ok()?;
        let disposition =
            head.lines().find(|line| line.to_lowercase().starts_with("content-disposition:"))?;
        let filename = parameter(disposition, "filename")?.rsplit('/').next()?.to_owned();
        (parameter(disposition, "name")? == "file" && !filename.is_empty())
            .then(|| Attachment { filename, bytes: rest[4..].into() })
    })
}

/// The value of `; name=value` or `; name="value"` in a header.
fn parameter(header: &str, name: &str) -> Option<String> {
    let mut rests = header.match_indices(';').map(|(at, _)| header[at + 1..].trim_start());
    let value = rests.find_map(|rest| rest.strip_prefix(name)?.strip_prefix('='))?;
    let Some(quoted) = value.strip_prefix('"') else { return Some(value.split(';').next()?.trim().into()) };
    let (mut characters, mut value) = (quoted.chars(), String::new());
    loop {
        match characters.next()? {
            '"' => return Some(value),
            '\\' => value.push(characters.next()?),
            other => value.push(other),
        }
    }
}
