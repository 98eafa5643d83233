//! `setup`, `remove` and `check`, beside a stand-in for OpenClaw's command line.

mod ama2;
mod check;
mod document;
mod fmsg;
mod identity;
mod migration;
mod notices;
mod terminal;

use std::fs;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fakes::fmsg::{Generation, Host};
use fakes::hooks::Gateway;
use fakes::rig::{Ran, Rig};
use rustix::net::{AddressFamily, SocketType};
use serde_json::{Value, json};

use crate::fmsg::{OWNER, US};

/// Answers from files, and keeps each patch for [`Site::absorb`] to apply.
const OPENCLAW: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
cd "$(dirname "$0")/../state"
echo "$*" >> calls
case "$*" in
  --version) cat version ;;
  "config file") echo "$PWD/openclaw.json" ;;
  "plugins list --json") cat plugins ;;
  "agents list --json") cat agents ;;
  "config patch --stdin") if [ -e refusal ]; then cat refusal >&2; exit 1; fi; cat > patch; cat hint ;;
  *) exit 2 ;;
esac
"#;

/// A machine with OpenClaw on it, an fmsg host, and no clawpost config yet.
struct Site {
    rig: Rig,
    host: Host,
    key: String,
    /// Holds OpenClaw's `gateway.port` without listening, as if the gateway were stopped.
    _port: OwnedFd,
}

impl Site {
    fn new() -> Self {
        let (rig, host) = (crate::rig(json!({})), Host::start(Generation::New));
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let port = SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap().port();
        let site = Self { key: host.account(US), rig, host, _port: socket };
        fs::remove_file(site.config_file()).unwrap();
        site.write("bin/openclaw", OPENCLAW);
        set_mode(&site.rig.scratch("bin/openclaw"), 0o755);
        site.rig.set_variable("PATH", &site.path("bin"));
        site.rig.set_variable("HOME", &site.path("user"));
        site.write("state/version", "OpenClaw 2026.9.6 (eb377ac)\n");
        site.write(
            "state/hint",
            "Applied 4 config update(s). Change will apply without restarting the gateway.\n",
        );
        site.write(
            "state/agents",
            &json!([{"id": "main", "workspace": site.path("workspace"), "isDefault": true}]).to_string(),
        );
        site.write("state/openclaw.json", "{}");
        site.change_openclaw(json!({"gateway": {"port": port}}));
        site
    }

    fn start_gateway(&self) -> Gateway {
        let gateway = Gateway::start();
        self.change_openclaw(json!({"gateway": {"port": gateway.port()}}));
        gateway
    }

    fn with_fmsg() -> Self {
        let site = Self::new();
        site.set_up_fmsg(&[]).exits(0);
        site
    }

    fn set_up_fmsg(&self, more: &[&str]) -> Ran {
        let url = self.host.url();
        let args = ["setup", "fmsg", "--url", &url, "--home-channel", OWNER, "--key-stdin"];
        self.run_with_input(&[&args, more].concat(), &format!("{}\r\n", self.key))
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, "")
    }

    fn run_with_input(&self, args: &[&str], input: &str) -> Ran {
        let ran = self.rig.run_with_input(args, input.as_bytes());
        self.absorb();
        ran
    }

    fn absorb(&self) {
        if let Ok(patch) = fs::read(self.rig.scratch("state/patch")) {
            fs::remove_file(self.rig.scratch("state/patch")).unwrap();
            self.change_openclaw(serde_json::from_slice(&patch).unwrap());
        }
    }

    /// Each of `plugins.entries` is an installed plugin, which declares the channel that its id begins with.
    fn change_openclaw(&self, patch: Value) {
        let mut config = self.openclaw();
        merge(&mut config, patch);
        self.write("state/openclaw.json", &format!("{config:#}"));
        let entries = config["plugins"]["entries"].as_object().into_iter().flatten();
        let plugins: Vec<_> = entries
            .map(|(id, entry)| json!({"id": id, "enabled": entry["enabled"], "channelIds": [id.split('-').next()]}))
            .collect();
        self.write("state/plugins", &json!({"plugins": plugins}).to_string());
    }

    fn openclaw(&self) -> Value {
        clawpost::config::read_json5(&self.rig.scratch("state/openclaw.json")).unwrap().unwrap()
    }

    fn config(&self) -> Value {
        clawpost::config::read_json5(&self.config_file()).unwrap().unwrap()
    }

    fn config_file(&self) -> PathBuf {
        self.rig.home().join("config.json")
    }

    fn plugin_channels(&self) -> Value {
        serde_json::from_str::<Value>(&self.read("home/plugin/openclaw.plugin.json")).unwrap()["channels"]
            .take()
    }

    fn patches(&self) -> usize {
        self.read("state/calls").matches("config patch").count()
    }

    fn path(&self, name: &str) -> String {
        self.rig.scratch(name).to_str().unwrap().to_owned()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.rig.scratch(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.rig.scratch(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn merge(into: &mut Value, patch: Value) {
    let Value::Object(members) = patch else { return *into = patch };
    if !into.is_object() {
        *into = json!({});
    }
    for (key, value) in members {
        match value {
            Value::Null => _ = into.as_object_mut().unwrap().shift_remove(&key),
            value => merge(&mut into[key], value),
        }
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}
