//! `send`: hands the daemon a message and its files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::output::say_receipt;
use super::prompt::text_or_input;
use crate::api::control::{Client, Outgoing, Request};
use crate::config::Home;
use crate::exit::{self, Exit};
use crate::office::Address;

/// Queue a message, word for word; exit 0 means that it is on disk
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  df -h | clawpost send --channel fmsg --to @me@example.com --key \"disk-$(date +%F)\" -"
)]
pub struct Args {
    /// The network to send on
    #[arg(long)]
    channel: String,
    /// An fmsg address, an AMA2 thread or a hooks chat [default: the channel's own]
    #[arg(long, value_name = "ADDR", allow_negative_numbers = true)]
    to: Option<String>,
    /// Send it once, however often this command is repeated within a week
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// A file to attach; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The message, or - to read it from standard input
    text: String,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        let text = text_or_input(self.text)?;
        let (mut files, mut payload) = (Vec::new(), Box::new(io::empty()) as Box<dyn Read>);
        for path in &self.attach {
            let (file, size) =
                open(path).map_err(Exit::cannot(exit::USAGE, format_args!("attach {}", path.display())))?;
            files.push((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), size));
            payload = Box::new(payload.chain(file.take(size)));
        }
        let address = Address { to: self.to, ..Address::default() };
        let request = Request::Send(Outgoing { channel: self.channel, address, key: self.key, text, files });
        say_receipt(&Client::require(home)?.ask_with(&request, payload)?);
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let found = std::fs::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((File::open(path)?, found.len()))
}
