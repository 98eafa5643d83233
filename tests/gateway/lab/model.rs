//! The scripted model. `model.mjs` lists the markers that steer it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use fakes::rig::Process;
use fakes::wait::{until, within};
use serde::Deserialize;
use serde_json::Value;

use super::{PATIENCE, script};

pub struct Model {
    pub port: u16,
    dir: PathBuf,
    _process: Process,
}

#[derive(Debug, Deserialize)]
pub struct Request {
    /// The user's last text, without what OpenClaw adds to it.
    pub user: String,
    /// All that the model was shown.
    pub prompt: String,
    pub images: usize,
}

/// The marker that makes the model call a tool.
pub fn tool(name: &str, arguments: Value) -> String {
    format!("<<tool {name} {arguments}>>")
}

impl Model {
    pub fn start(dir: &Path) -> Self {
        fs::create_dir(dir).unwrap();
        let output = File::create(dir.join("port")).unwrap();
        let process = Process::start(Command::new("node").arg(script("model.mjs")).arg(dir).stdout(output));
        let port = || fs::read_to_string(dir.join("port")).ok()?.strip_suffix('\n')?.parse().ok();
        Self { port: until("the model to listen", port), dir: dir.into(), _process: process }
    }

    /// The requests whose user text holds `text`.
    pub fn requests(&self, text: &str) -> Vec<Request> {
        let log = fs::read_to_string(self.dir.join("model.jsonl")).unwrap_or_default();
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Request>(line).ok());
        requests.filter(|request| request.user.contains(text)).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str, count: usize) {
        let what = format!("{count} model request(s) with {text:?}");
        within(PATIENCE, &what, || self.requests(text).len() >= count);
    }

    /// Ends every `<<wait NAME>>` of this name.
    pub fn release(&self, name: &str) {
        fs::write(self.dir.join(name), "").unwrap();
    }

    /// Whether OpenClaw has hung up on a request that waited under this name.
    pub fn was_abandoned(&self, name: &str) -> bool {
        fs::read_to_string(self.dir.join("abandoned")).is_ok_and(|names| names.lines().any(|one| one == name))
    }
}
