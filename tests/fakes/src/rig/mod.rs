//! The real binary in a scratch home, driven from outside as a user would.
//!
//! ```text
//! let rig = Rig::new(BINARY, json!({"channels": {"fmsg": {…}}}));
//! let (daemon, agent) = (rig.start(), rig.echo(&[]));
//! daemon.kill();
//! ```

mod agent;
mod build;
mod process;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::Value;
use tempfile::TempDir;

pub use agent::Agent;
pub use build::{debug_binary, static_binary};
pub use process::Process;

use crate::http::Ca;
use crate::wait::{Condition, until};

pub struct Rig {
    binary: PathBuf,
    dir: TempDir,
    variables: Mutex<Vec<(String, String)>>,
}

/// A command that has finished.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Asserts that the output or the error output holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Rig {
    pub fn new(binary: impl Into<PathBuf>, config: Value) -> Self {
        let rig = Self { binary: binary.into(), dir: TempDir::new().unwrap(), variables: Mutex::default() };
        fs::create_dir(rig.home()).unwrap();
        restrict(&rig.home(), 0o700);
        rig.write_config(&config);
        rig
    }

    pub fn home(&self) -> PathBuf {
        self.dir.path().join("home")
    }

    /// A place for the test's own files.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn configure(&self, change: impl FnOnce(&mut Value)) {
        let mut config = serde_json::from_slice(&fs::read(self.home().join("config.json")).unwrap()).unwrap();
        change(&mut config);
        self.write_config(&config);
    }

    /// Sets a key of the config, named with dots.
    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.configure(|config| *key.split('.').fold(config, |block, key| &mut block[key]) = value.into());
    }

    /// Names this authority as the config's `caFile`.
    pub fn trust(&self, ca: &Ca) {
        let file = self.scratch("ca.pem");
        fs::write(&file, ca.pem()).unwrap();
        self.set("caFile", file.to_str());
    }

    /// Commands start with no other variable than these and `CLAWPOST_HOME`.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.variables.lock().unwrap().push((name.into(), value.into()));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.env_clear().env("CLAWPOST_HOME", self.home()).envs(self.variables.lock().unwrap().clone());
        command.args(args).stdin(Stdio::null());
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, b"")
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut command = self.command(args);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap().into()
    }

    /// Starts a command in the background. Its output goes to [`output`](Self::output), its errors to [`log`](Self::log).
    pub fn spawn(&self, args: &[&str]) -> Process {
        let append =
            |name: String| File::options().create(true).append(true).open(self.scratch(&name)).unwrap();
        Process::start(
            self.command(args).stdout(append(format!("{}.out", args[0]))).stderr(append("log".into())),
        )
    }

    /// Starts the daemon, and waits until it listens.
    #[track_caller]
    pub fn start(&self) -> Process {
        let mut daemon = self.spawn(&["run"]);
        until("the daemon to listen", || {
            match daemon.exit_code() {
                // A process that another test was forking can hold a dead daemon's lock for an instant.
                Some(0) => daemon = self.spawn(&["run"]),
                Some(code) => panic!("the daemon exited with {code}"),
                None => return UnixStream::connect(self.home().join("control.sock")).is_ok(),
            }
            false
        });
        daemon
    }

    /// Starts `clawpost echo` with these options.
    pub fn echo(&self, options: &[&str]) -> Process {
        self.spawn(&[&["echo"], options].concat())
    }

    /// The turns that the echo agents have begun.
    pub fn turns(&self) -> Vec<Value> {
        json_lines(&self.output("echo")).into_iter().filter(|frame| frame["type"] == "turn").collect()
    }

    /// Links an agent that the test scripts frame by frame. `hello` holds any members beyond the required.
    #[track_caller]
    pub fn agent(&self, hello: Value) -> Agent {
        Agent::link(&self.home().join("link.sock"), hello)
    }

    /// What background runs of a command have printed.
    pub fn output(&self, command: &str) -> String {
        read_text(&self.scratch(&format!("{command}.out")))
    }

    pub fn log(&self) -> String {
        read_text(&self.scratch("log"))
    }

    /// Where the daemon that started last serves HTTP.
    pub fn http_address(&self) -> String {
        // The address is logged before the control socket answers.
        self.status();
        self.log().rsplit_once("serving http://").unwrap().1.split_whitespace().next().unwrap().to_owned()
    }

    /// `status --json`.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run(&["status", "--json"]).json()
    }

    #[track_caller]
    pub fn until_status<C: Condition>(&self, what: &str, mut check: impl FnMut(&Value) -> C) -> C::Value {
        until(what, || check(&self.status()))
    }

    /// Waits until this many entries of a channel have ever ended this way.
    #[track_caller]
    pub fn until_ended(&self, channel: &str, outcome: &str, count: u64) {
        self.until_status(&format!("{count} {outcome} on {channel}"), |status| {
            status["channels"][channel]["queue"]["totals"][outcome].as_u64() >= Some(count)
        });
    }

    /// Waits until nothing is left to do.
    #[track_caller]
    pub fn wait_until_empty(&self) {
        self.until_status("an empty queue", |status| status["ledger"]["open"] == 0);
    }

    pub fn ledger_path(&self) -> PathBuf {
        self.home().join("ledger.jsonl")
    }

    pub fn ledger(&self) -> String {
        read_text(&self.ledger_path())
    }

    /// The ledger's records of one type, each with its `seq` added.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let of_kind = |mut line: Value| {
            let mut record = line["record"].get_mut(kind).filter(|record| record.is_object())?.take();
            record["seq"] = line["seq"].take();
            Some(record)
        };
        json_lines(&self.ledger()).into_iter().filter_map(of_kind).collect()
    }

    /// Every `{outcome, reason}` in the ledger, in order.
    pub fn endings(&self) -> Vec<Value> {
        let ending = |line: Value| {
            ["ended", "received"].iter().find_map(|kind| line["record"][kind].get("ending").cloned())
        };
        json_lines(&self.ledger()).into_iter().filter_map(ending).collect()
    }

    /// Waits for an entry to end this way, and gives the reason.
    #[track_caller]
    pub fn wait_for_ending(&self, outcome: &str) -> String {
        let find = || self.endings().into_iter().find(|ending| ending["outcome"] == outcome);
        until(&format!("an entry to end {outcome}"), find)["reason"].as_str().unwrap_or_default().to_owned()
    }

    fn write_config(&self, config: &Value) {
        let path = self.home().join("config.json");
        fs::write(&path, format!("{config:#}")).unwrap();
        restrict(&path, 0o600);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let tail = |text: String| {
                text.lines().rev().take(40).map(|line| format!("{line:.400}\n")).collect::<Vec<_>>()
            };
            for (name, text) in [("log", self.log()), ("ledger", self.ledger())] {
                eprintln!("--- the end of the {name}\n{}", tail(text).into_iter().rev().collect::<String>());
            }
        }
    }
}

fn restrict(path: &Path, mode: u32) {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// A line that is still being written is left out.
fn json_lines(text: &str) -> Vec<Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
