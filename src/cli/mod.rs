//! The command line: a file or folder for each command. They share `entries`, `offline`, `output` and `prompt`.

mod approve;
mod ask;
mod check;
mod echo;
mod entries;
mod ledger;
mod notify;
mod offline;
mod output;
mod prompt;
mod queue;
mod reload;
mod remove;
mod run;
mod send;
mod setup;
mod status;
mod stop;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Home;
use crate::exit::{self, Exit};
use crate::logging::{self, LogSettings};
use crate::redact::redact;

/// A post office for an OpenClaw agent. Kill it at any instant: no message is lost or answered twice.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  clawpost setup && clawpost run")]
struct Cli {
    /// Where the config and the ledger are [default: $CLAWPOST_HOME, else ~/.clawpost]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Stop(stop::Args),
    Reload(reload::Args),
    Status(status::Args),
    Check(check::Args),
    Setup(Box<setup::Args>),
    Remove(remove::Args),
    Send(send::Args),
    Notify(notify::Args),
    Ask(ask::Args),
    Approve(approve::Approve),
    Deny(approve::Deny),
    Queue(queue::Args),
    Trace(trace::Args),
    Ledger(ledger::Args),
    Echo(echo::Args),
}

pub fn main() -> ExitCode {
    let Err(Exit { code, message }) = run() else { return ExitCode::SUCCESS };
    if !message.is_empty() {
        output::remark(format_args!("clawpost: {}", redact(&message)));
    }
    ExitCode::from(code)
}

fn run() -> Result<(), Exit> {
    let cli = Cli::try_parse().map_err(|error| {
        let _ = error.print();
        Exit::new(if error.use_stderr() { exit::USAGE } else { 0 }, "")
    })?;
    logging::init(&LogSettings::default())?;
    let home = Home::find(cli.home)?;
    match cli.command {
        Command::Run(args) => args.run(&home),
        Command::Stop(args) => args.run(&home),
        Command::Reload(args) => args.run(&home),
        Command::Status(args) => args.run(&home),
        Command::Check(args) => args.run(&home),
        Command::Setup(args) => args.run(&home),
        Command::Remove(args) => args.run(&home),
        Command::Send(args) => args.run(&home),
        Command::Notify(args) => args.run(&home),
        Command::Ask(args) => args.run(&home),
        Command::Approve(args) => args.run(&home),
        Command::Deny(args) => args.run(&home),
        Command::Queue(args) => args.run(&home),
        Command::Trace(args) => args.run(&home),
        Command::Ledger(args) => args.run(&home),
        Command::Echo(args) => args.run(&home),
    }
}
