//! Reading standard input: texts, and the answers to questions that go to standard error.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::{Mutex, Once};

use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::output::remark;
use crate::exit::{self, Exit};
use crate::office::{MAX_TEXT, lock, spawn};
use crate::redact::Secret;

const LONGEST_ANSWER: u64 = 16 << 10;

pub fn has_terminal() -> bool {
    io::stdin().is_terminal()
}

/// Asks until `parse` takes the answer. An empty answer stands for `default`.
pub fn ask<T>(
    question: &str,
    default: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Exit> {
    loop {
        show(&format!("{question}{}: ", default.map(|default| format!(" [{default}]")).unwrap_or_default()));
        let answer = read_line()?;
        match parse(default.filter(|_| answer.is_empty()).unwrap_or(&answer)) {
            Ok(value) => return Ok(value),
            Err(why) => remark(format_args!("  That {why}.")),
        }
    }
}

/// Any answer but an empty one.
pub fn text(question: &str) -> Result<String, Exit> {
    ask(question, None, |answer| if answer.is_empty() { Err("is needed".into()) } else { Ok(answer.into()) })
}

pub fn confirm(question: &str, default: bool) -> Result<bool, Exit> {
    ask(&format!("{question} [{}]", if default { "Y/n" } else { "y/N" }), None, |answer| {
        match answer.to_lowercase().as_str() {
            "" => Ok(default),
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("must be y or n".into()),
        }
    })
}

/// Gives the place of the chosen option. The first is the default.
pub fn choose(question: &str, options: &[impl AsRef<str>]) -> Result<usize, Exit> {
    remark(question);
    (1..).zip(options).for_each(|(number, option)| remark(format_args!("  {number}) {}", option.as_ref())));
    ask("Choice", Some("1"), |answer| {
        let place = answer.trim_end_matches([')', '.']).parse().ok().and_then(|n: usize| n.checked_sub(1));
        place
            .filter(|place| *place < options.len())
            .ok_or_else(|| format!("must be a number from 1 to {}", options.len()))
    })
}

/// One line, which a terminal does not show. From a pipe or a file it is read without the question.
pub fn secret(question: &str) -> Result<Secret, Exit> {
    if !has_terminal() {
        return read_line().map(Secret::new);
    }
    hide_typing().map_err(Exit::cannot(exit::USAGE, "hide what is typed"))?;
    show(&format!("{question} (not shown): "));
    let answer = read_line();
    show_typing();
    answer.map(Secret::new)
}

/// `-` stands for standard input.
pub fn text_or_input(argument: String) -> Result<String, Exit> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_TEXT as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(Exit::cannot(exit::USAGE, "read standard input"))?;
    if bytes.len() > MAX_TEXT {
        return Err(Exit::new(exit::USAGE, format!("the text is longer than the limit of {MAX_TEXT} bytes")));
    }
    String::from_utf8(bytes).map_err(Exit::cannot(exit::USAGE, "read standard input as UTF-8 text"))
}

fn show(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn read_line() -> Result<String, Exit> {
    let mut line = String::new();
    let read = io::stdin().lock().take(LONGEST_ANSWER).read_line(&mut line);
    match read.map_err(Exit::cannot(exit::USAGE, "read standard input"))? as u64 {
        0 => Err(Exit::new(exit::USAGE, "standard input ended before the answer")),
        LONGEST_ANSWER => {
            Err(Exit::new(exit::USAGE, format!("the answer is longer than {LONGEST_ANSWER} bytes")))
        }
        _ => Ok(line.trim_start_matches('\u{feff}').trim().to_owned()),
    }
}

/// The terminal's own settings, while typing is hidden.
static USUAL: Mutex<Option<Termios>> = Mutex::new(None);

fn hide_typing() -> io::Result<()> {
    static WATCH: Once = Once::new();
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
    // A handler cannot be taken back, so this thread stays, and ends the process as the signal would have.
    WATCH.call_once(|| {
        spawn("terminal", move || {
            for signal in &mut signals {
                show_typing();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    });
    let mut usual = lock(&USUAL);
    let mut hidden = usual.insert(tcgetattr(io::stdin())?).clone();
    hidden.local_modes = (hidden.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    Ok(tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?)
}

fn show_typing() {
    if let Some(usual) = lock(&USUAL).take() {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &usual);
    }
}
