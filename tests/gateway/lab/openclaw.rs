//! A real OpenClaw in a folder of its own, kept off the network and away from the user's own installation.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fakes::rig::{Process, Ran};
use fakes::wait::within;
use serde_json::{Value, json};

use super::{PATIENCE, script};

pub const GATEWAY_TOKEN: &str = "lab-gateway-token";
pub const HOOKS_TOKEN: &str = "lab-hooks-token";

pub struct OpenClaw {
    pub port: u16,
    gateway: Option<Process>,
    dir: PathBuf,
}

impl OpenClaw {
    /// As after onboarding: it has a model and a workspace, and knows nothing of clawpost.
    pub fn install(dir: &Path, model_port: u16) -> Self {
        let package = std::env::var("OPENCLAW_PACKAGE").expect("start this suite with tests/gateway/run");
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let this = Self { port, gateway: None, dir: dir.into() };
        for folder in ["bin", "home", "tmp", "state/workspace"] {
            fs::create_dir_all(dir.join(folder)).unwrap();
        }
        fs::write(this.state().join("openclaw.json"), format!("{:#}", this.bare_config(model_port))).unwrap();

        // The environment starts empty, so that no provider key or proxy of the caller's is in reach.
        let (dir, no_dns) = (dir.display(), script("no-dns.cjs"));
        let launcher = format!(
            "#!/bin/sh\nexec /usr/bin/env -i PATH='{path}' HOME='{dir}/home' TMPDIR='{dir}/tmp' OPENCLAW_STATE_DIR='{dir}/state' \
             NODE_OPTIONS='--require \"{no_dns}\"' NO_COLOR=1 DO_NOT_TRACK=1 npm_config_offline=true OPENCLAW_OFFLINE=1 \
             OPENCLAW_NO_AUTO_UPDATE=1 OPENCLAW_DISABLE_BONJOUR=1 OPENCLAW_NO_RESPAWN=1 OPENCLAW_EXEC_SHELL_SNAPSHOT=0 \
             node '{package}/openclaw.mjs' \"$@\"\n",
            path = std::env::var("PATH").unwrap(),
            no_dns = no_dns.display(),
        );
        fs::write(this.bin().join("openclaw"), launcher).unwrap();
        fs::set_permissions(this.bin().join("openclaw"), PermissionsExt::from_mode(0o700)).unwrap();
        this
    }

    /// The folder with the `openclaw` command.
    pub fn bin(&self) -> PathBuf {
        self.dir.join("bin")
    }

    pub fn state(&self) -> PathBuf {
        self.dir.join("state")
    }

    pub fn workspace(&self) -> PathBuf {
        self.state().join("workspace")
    }

    pub fn config(&self) -> Value {
        serde_json::from_slice(&fs::read(self.state().join("openclaw.json")).unwrap()).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join("gateway.log")).unwrap_or_default()
    }

    /// Starts the gateway unless it runs, and waits until it is ready.
    #[track_caller]
    pub fn start(&mut self) {
        if self.gateway.as_mut().is_none_or(|gateway| gateway.exit_code().is_some()) {
            let log = File::options().create(true).append(true).open(self.dir.join("gateway.log")).unwrap();
            let mut command = self.command(&["gateway", "run"]);
            self.gateway = Some(Process::start(command.stdout(log.try_clone().unwrap()).stderr(log)));
        }
        let ready = self.url("/readyz");
        within(PATIENCE, "the gateway to be ready", || {
            assert_eq!(self.gateway.as_mut().and_then(Process::exit_code), None, "the gateway exited");
            client().get(&ready).call().is_ok()
        });
    }

    /// SIGKILL. The suite has two to spend: after a third in five minutes, OpenClaw starts no channels.
    pub fn kill(&mut self) {
        self.gateway = None;
    }

    /// SIGTERM.
    pub fn stop(&mut self) {
        self.gateway.take().map(Process::terminate);
    }

    /// Runs the `openclaw` command to its end.
    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Posts to `/hooks/NAME`, as another program of the operator's would.
    #[track_caller]
    pub fn hook(&self, name: &str, body: Value) {
        let request = client().post(self.url(&format!("/hooks/{name}"))).content_type("application/json");
        request.header("authorization", format!("Bearer {HOOKS_TOKEN}")).send(body.to_string()).unwrap();
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.bin().join("openclaw"));
        command.args(args).current_dir(&self.dir).stdin(Stdio::null());
        command
    }

    /// Nothing under `tools` is set: the suite runs on OpenClaw's defaults.
    fn bare_config(&self, model_port: u16) -> Value {
        let model =
            json!({"id": "echo", "name": "echo", "input": ["text", "image"], "contextWindow": 200_000});
        json!({
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": GATEWAY_TOKEN},
                "controlUi": {"enabled": false},
            },
            "hooks": {"enabled": true, "token": HOOKS_TOKEN},
            "discovery": {"mdns": {"mode": "off"}},
            "update": {"checkOnStart": false},
            "telemetry": {"enabled": false},
            // A list keeps the other bundled plugins out, and the starts short.
            "plugins": {"allow": ["document-extract"], "slots": {"memory": "none"}},
            "logging": {"file": self.dir.join("openclaw.log")},
            "agents": {"defaults": {
                "workspace": self.workspace(),
                "skipBootstrap": true,
                "model": {"primary": "lab/echo"},
                "heartbeat": {"every": "0m"},
                "maxConcurrent": 12,
            }},
            "models": {
                "mode": "replace",
                "catalogRefresh": {"enabled": false},
                "providers": {"lab": {
                    "baseUrl": format!("http://127.0.0.1:{model_port}/v1"),
                    "apiKey": "lab-model-key",
                    "api": "openai-completions",
                    "models": [model],
                }},
            },
        })
    }
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into()
}
