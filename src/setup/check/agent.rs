//! Findings about the agent's side: OpenClaw, the plugin in it, and what the agent could reach.

use std::os::unix::fs::MetadataExt;

use super::Report;
use crate::agent::link::LinkStatus;
use crate::agent::plugin;
use crate::api::Status;
use crate::daemon::Settings;
use crate::exit::Exit;
use crate::setup::{Draft, OpenClaw, Wiring, plugin_dir};

/// The oldest and the newest version that the plugin is tested on.
const TESTED: [[u32; 3]; 2] = [[2026, 8, 2], [2026, 9, 6]];
const REWRITE: &str = "run `clawpost setup plugin`";

/// `search` is `None` where OpenClaw belongs to another user.
pub fn examine(
    report: &mut Report,
    draft: &Draft,
    settings: &Settings,
    search: Option<Result<Option<OpenClaw>, Exit>>,
    daemon: Option<&Status>,
) {
    let linked = daemon.map(|status| &status.agent).filter(|agent| agent.linked);
    let wiring = Wiring::new(draft, settings, Default::default());
    let dir = plugin_dir(&draft.home);
    if search.is_some() && dir.exists() && !plugin::is_written(&dir, &wiring.link, &wiring.channels) {
        let message =
            format!("the plugin in {} is stale: it is for another version or other channels", dir.display());
        report.fail("plugin", message, format!("{REWRITE}, then restart the gateway"));
    } else if let Some(build) =
        linked.and_then(|agent| agent.plugin.as_ref()).filter(|it| **it != plugin::build())
    {
        let message = format!("the plugin in the gateway is stale: build {build}, not {}", plugin::build());
        let first =
            if search.is_some() && dir.exists() { String::new() } else { format!("{REWRITE}, then ") };
        report.fail("plugin", message, format!("{first}restart the gateway"));
    }
    let mut workspace_only = linked.map(|agent| agent.workspace_only);
    match (search, linked) {
        (Some(Ok(Some(openclaw))), _) => {
            version(report, &openclaw.version);
            installed(report, &openclaw, &wiring, dir.exists());
            concurrency(report, &openclaw, settings.limits.concurrent_turns);
            workspace_only.get_or_insert(openclaw.config["tools"]["fs"]["workspaceOnly"] == true);
        }
        (Some(Err(error)), _) => report.fail("openclaw", error.message, "run `openclaw doctor`"),
        (_, Some(agent)) => match agent.name.as_deref().and_then(|name| name.strip_prefix("openclaw ")) {
            Some(running) => version(report, running),
            None => report.ok("agent", format!("{} is linked", agent.name.as_deref().unwrap_or("a program"))),
        },
        (Some(Ok(None)), None) => report.warn(
            "openclaw",
            "it is not on the PATH and no agent is linked, so its side is not checked",
            "run `clawpost setup plugin --openclaw PATH`",
        ),
        (None, None) => report.warn(
            "openclaw",
            "it runs as another user and is not linked, so its side is not checked",
            "start the daemon and the gateway, whose user must be in link.group",
        ),
    }
    if settings.guests.files && workspace_only == Some(false) {
        report.warn(
            "guests",
            "guestFiles is on, but files are withheld while the gateway lacks tools.fs.workspaceOnly",
            "run `openclaw config set tools.fs.workspaceOnly true`",
        );
    }
    user(report, draft, settings, linked);
}

fn version(report: &mut Report, version: &str) {
    let [oldest, newest] = TESTED.map(|numbers| numbers.map(|number| number.to_string()).join("."));
    match numbers(version) {
        Some(found) if found < TESTED[0] => {
            report.fail("openclaw", format!("version {version} is older than {oldest}"), "upgrade OpenClaw");
        }
        Some(found) if found <= TESTED[1] => report.ok("openclaw", format!("version {version}")),
        _ => report.warn(
            "openclaw",
            format!("version {version} is untested, and its plugin interface may have changed"),
            format!("send a message to try it; {oldest} and {newest} are tested"),
        ),
    }
}

fn installed(report: &mut Report, openclaw: &OpenClaw, wiring: &Wiring, is_written: bool) {
    let before = report.0.len();
    if let Some(ban) = openclaw.ban() {
        report.fail("plugin", "OpenClaw's config keeps it from loading", ban);
    } else if !(is_written && openclaw.loads_our_plugin()) {
        report.fail("plugin", "it is not installed and enabled in OpenClaw", REWRITE);
    } else {
        for id in wiring.ids() {
            let block = &openclaw.config["channels"][id];
            if let Some(rival) = openclaw.rivals(id).find(|rival| rival.enabled) {
                let message =
                    format!("OpenClaw's plugin {} serves {id} too, so mail may be answered twice", rival.id);
                report.fail(
                    "plugin",
                    message,
                    format!("run `clawpost setup {id} --replace-plugin`, or `clawpost remove {id}`"),
                );
            } else if block.is_null() || block["enabled"] == false {
                report.fail(
                    "plugin",
                    format!("{id} is switched off in OpenClaw"),
                    format!("run `clawpost setup {id}`"),
                );
            }
        }
    }
    if report.0.len() == before {
        report.ok("plugin", format!("enabled in {}", openclaw.config_file.display()));
    }
}

fn concurrency(report: &mut Report, openclaw: &OpenClaw, wanted: usize) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // The defaults, as the docs of each tested version give them.
    let usual =
        if numbers(&openclaw.version) < Some(TESTED[1]) { cores.clamp(8, 16) } else { (cores * 4).max(8) };
    let allowed =
        openclaw.config["agents"]["defaults"]["maxConcurrent"].as_u64().map_or(usual, |set| set as usize);
    if allowed < wanted {
        report.warn(
            "turns",
            format!("OpenClaw runs {allowed} turns side by side (agents.defaults.maxConcurrent), and maxConcurrentTurns is {wanted}"),
            format!("run `openclaw config set agents.defaults.maxConcurrent {wanted}`, or lower maxConcurrentTurns"),
        );
    }
}

fn user(report: &mut Report, draft: &Draft, settings: &Settings, linked: Option<&LinkStatus>) {
    let ours = draft.home.dir().metadata().map_or(rustix::process::geteuid().as_raw(), |home| home.uid());
    match linked.and_then(|agent| agent.uid) {
        Some(uid) if uid != ours && uid != 0 => report.ok("user", format!("the agent runs as another OS user (uid {uid})")),
        None if settings.link.group.is_some() => report.ok("user", "the link is open to another OS user, by link.group"),
        _ => report.warn(
            "user",
            "the agent runs as clawpost's own OS user or as root, so with a shell it can read the credentials and forge approvals",
            "if that matters, give clawpost a user of its own: see --link-group in `clawpost setup --help`",
        ),
    }
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let mut parts = version.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}
