//! OpenClaw's side of set-up: the plugin's folder, the entries in its config, and the identity block.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::catalog::Listing;
use super::identity::Edit;
use super::{Draft, OpenClaw, differences};
use crate::agent::plugin;
use crate::config::{Home, write_private};
use crate::daemon::Settings;
use crate::exit::{self, Exit};
use crate::office::wall_time;
use crate::redact::Secret;

/// The channel whose account the identity block names.
const IDENTITY_CHANNEL: &str = "ama2";

pub fn plugin_dir(home: &Home) -> PathBuf {
    home.dir().join("plugin")
}

/// All that OpenClaw's side needs to know. Written out it holds no secret, so another user can apply it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wiring {
    /// False once no channel is left.
    pub needed: bool,
    pub link: PathBuf,
    pub channels: Vec<Value>,
    /// The `store` references by channel, which only OpenClaw can resolve.
    references: BTreeMap<String, Map<String, Value>>,
    wishes: Wishes,
}

/// What this run was asked for, beyond what the config says.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wishes {
    pub added: Option<String>,
    pub removed: Option<String>,
    /// Disable the other plugin that serves the added channel, or enable the one for the removed channel.
    pub swap_plugin: bool,
    /// To add to `commands.ownerAllowFrom`.
    pub owners: Vec<String>,
    pub identity: Option<String>,
    pub workspace: Option<PathBuf>,
    /// Turns OpenClaw's hooks on, with this token. We made it up: nobody typed it.
    #[serde(skip)]
    pub hooks_token: Option<Secret>,
}

impl Wiring {
    pub fn new(draft: &Draft, settings: &Settings, wishes: Wishes) -> Self {
        let stored = |name: &str| {
            (
                name.to_owned(),
                draft.store_references(name).map(|(key, it)| (key.clone(), it.clone())).collect(),
            )
        };
        Self {
            needed: !settings.channels.is_empty(),
            link: settings.link.path.clone(),
            channels: settings.channels.values().filter_map(|channel| channel.plugin_description()).collect(),
            references: settings.channels.keys().map(|name| stored(name)).collect(),
            wishes,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.channels.iter().filter_map(|channel| channel["id"].as_str())
    }
}

/// The changes that make an OpenClaw agree with a [`Wiring`].
pub struct Rewiring<'a> {
    wiring: &'a Wiring,
    openclaw: &'a OpenClaw,
    dir: PathBuf,
    /// The channels that the plugin has now and is to lose.
    leaving: Vec<Value>,
    files_change: bool,
    /// OpenClaw's config as it will be, and the patch that makes it so.
    config: Value,
    patch: Value,
    backup: Option<PathBuf>,
    identity: Option<Edit>,
    listing: Option<Listing>,
}

impl<'a> Rewiring<'a> {
    pub fn plan(wiring: &'a Wiring, openclaw: &'a OpenClaw, home: &Home) -> Result<Self, Exit> {
        let (dir, wishes) = (plugin_dir(home), &wiring.wishes);
        let mut leaving = plugin::written_channels(&dir);
        leaving.retain(|channel| wiring.ids().all(|id| channel["id"] != id));
        let files_change = match wiring.needed {
            true => !plugin::is_written(&dir, &wiring.link, &wiring.channels),
            false => dir.exists(),
        };
        let mut identity = None;
        if wishes.identity.is_some() || wishes.removed.as_deref() == Some(IDENTITY_CHANNEL) {
            let workspace =
                wishes.workspace.clone().map_or_else(|| openclaw.workspace(IDENTITY_CHANNEL), Ok)?;
            identity = Edit::plan(&workspace, wishes.identity.as_deref())
                .map_err(|why| Exit::new(exit::CONFIG, why))?;
        }
        let config = openclaw.config.clone();
        let listing = Listing::plan(&openclaw.state_dir(), &dir, &wiring.channels);
        let mut plan = Self {
            wiring,
            openclaw,
            dir,
            leaving,
            files_change,
            config,
            patch: Value::Null,
            backup: None,
            identity,
            listing,
        };
        plan.load_plugin();
        plan.join_channels()?;
        plan.leave_channels();
        plan.grant();
        let file = &openclaw.config_file;
        let is_json5 = fs::read(file).is_ok_and(|bytes| serde_json::from_slice::<Value>(&bytes).is_err());
        let copy = file.with_added_extension(format!("before-clawpost-{}", wall_time() / 1000));
        plan.backup = (is_json5 && !plan.patch.is_null()).then_some(copy);
        Ok(plan)
    }

    /// For each file that changes, its name and what happens to it.
    pub fn describe(&self) -> Vec<(PathBuf, Vec<String>)> {
        let verb = |present: bool| if present { "write" } else { "remove" };
        let files = self.files_change.then(|| format!("{} the plugin", verb(self.wiring.needed)));
        let mut changes = vec![
            (self.dir.clone(), Vec::from_iter(files)),
            (self.openclaw.config_file.clone(), differences(&self.openclaw.config, &self.config)),
        ];
        let kept = vec!["keep a copy, since OpenClaw drops comments when it writes its config".into()];
        changes.extend(self.backup.clone().map(|copy| (copy, kept)));
        let block = format!("{} the AMA2 identity block", verb(self.wiring.wishes.identity.is_some()));
        changes.extend(self.identity.as_ref().map(|edit| (edit.file.clone(), vec![block])));
        let listed = || vec!["list clawpost's channels for `openclaw channels add`".into()];
        changes.extend(self.listing.as_ref().map(|listing| (listing.file.clone(), listed())));
        changes
    }

    /// True if the gateway must be restarted.
    pub fn apply(&self) -> Result<bool, Exit> {
        let Wiring { link, channels, needed, .. } = self.wiring;
        let cannot_write = Exit::cannot_write(&self.dir);
        // OpenClaw refuses a config with a channel that no plugin declares, before the patch and after it.
        if *needed && self.files_change {
            plugin::write(&self.dir, link, &[&channels[..], &self.leaving].concat()).map_err(cannot_write)?;
        }
        if let Some(copy) = &self.backup {
            let copied = fs::read(&self.openclaw.config_file).and_then(|bytes| write_private(copy, &bytes));
            copied.map_err(Exit::cannot_write(copy))?;
        }
        let asks_for_restart = !self.patch.is_null() && self.openclaw.patch(&self.patch)?;
        if !needed && self.files_change {
            fs::remove_dir_all(&self.dir).map_err(cannot_write)?;
        } else if !self.leaving.is_empty() {
            plugin::write(&self.dir, link, channels).map_err(cannot_write)?;
        }
        if let Some(edit) = &self.identity {
            edit.apply().map_err(Exit::cannot_write(&edit.file))?;
        }
        if let Some(listing) = &self.listing {
            listing
                .apply()
                .map_err(Exit::cannot(exit::DISK, format_args!("write {}", listing.file.display())))?;
        }
        // A gateway watches its config, but not the files of a plugin that it has loaded.
        Ok(asks_for_restart || (*needed && self.files_change && self.openclaw.loads_our_plugin()))
    }

    fn load_plugin(&mut self) {
        let (needed, dir) = (self.wiring.needed, json!(self.dir.to_string_lossy()));
        self.list(&["plugins", "load", "paths"], |paths| include(paths, dir, needed));
        // An empty allow list allows every plugin, so it must neither begin nor cease to be empty.
        self.list(&["plugins", "allow"], |allowed| {
            if allowed.iter().any(|id| id != plugin::ID) {
                include(allowed, json!(plugin::ID), needed);
            }
        });
        match needed {
            true => self.set(&["plugins", "entries", plugin::ID, "enabled"], json!(true)),
            false => self.set(&["plugins", "entries", plugin::ID], Value::Null),
        }
    }

    fn join_channels(&mut self) -> Result<(), Exit> {
        let (wiring, openclaw) = (self.wiring, self.openclaw);
        for id in wiring.ids() {
            let asked = wiring.wishes.added.as_deref() == Some(id);
            for rival in openclaw.rivals(id).filter(|rival| rival.enabled) {
                if !(asked && wiring.wishes.swap_plugin) {
                    let fix = format!(
                        "`clawpost setup {id} --replace-plugin` disables it, and `clawpost remove {id}` leaves {id} to it"
                    );
                    return Err(Exit::new(
                        exit::CONFIG,
                        format!("OpenClaw's plugin {} serves {id}; {fix}", rival.id),
                    ));
                }
                self.set(&["plugins", "entries", &rival.id, "enabled"], json!(false));
            }
            if asked || self.config["channels"][id].is_null() {
                self.set(&["channels", id, "enabled"], json!(true));
            }
            for (key, reference) in wiring.references.get(id).into_iter().flatten() {
                self.set(&["channels", id, key], reference.clone());
            }
        }
        Ok(())
    }

    fn leave_channels(&mut self) {
        let (wishes, openclaw) = (&self.wiring.wishes, self.openclaw);
        let leaving = self.leaving.iter().filter_map(|channel| channel["id"].as_str().map(String::from));
        for id in leaving.chain(wishes.removed.clone()).collect::<Vec<_>>() {
            let asked = wishes.removed.as_ref() == Some(&id);
            match openclaw.rivals(&id).next() {
                Some(rival) if asked && wishes.swap_plugin => {
                    self.set(&["plugins", "entries", &rival.id, "enabled"], json!(true));
                }
                // The block and the owners were there before we came, and are the way back.
                Some(_) => {}
                None => {
                    self.set(&["channels", &id], Value::Null);
                    let is_its = |owner: &str| asked && owner.to_lowercase().starts_with(&format!("{id}:"));
                    self.list(&OWNERS, |owners| owners.retain(|owner| !owner.as_str().is_some_and(is_its)));
                }
            }
        }
    }

    fn grant(&mut self) {
        let (wishes, openclaw) = (&self.wiring.wishes, self.openclaw);
        let new = wishes.owners.iter().filter(|owner| !openclaw.has_owner(owner));
        self.list(&OWNERS, |owners| new.for_each(|owner| include(owners, json!(owner), true)));
        if let Some(token) = &wishes.hooks_token {
            self.set(&["hooks", "enabled"], json!(true));
            self.set(&["hooks", "token"], json!(token.expose()));
        }
    }

    /// A list that ends up empty goes.
    fn list(&mut self, path: &[&str], change: impl FnOnce(&mut Vec<Value>)) {
        let before = self.get(path).as_array().cloned().unwrap_or_default();
        let mut items = before.clone();
        change(&mut items);
        if items != before {
            self.set(path, if items.is_empty() { Value::Null } else { items.into() });
        }
    }

    fn get(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.config, |value, key| &value[key])
    }

    fn set(&mut self, path: &[&str], value: Value) {
        if *self.get(path) == value {
            return;
        }
        for mut place in [&mut self.config, &mut self.patch] {
            for key in path {
                if !place.is_object() {
                    *place = json!({});
                }
                place = &mut place[key];
            }
            *place = value.clone();
        }
    }
}

const OWNERS: [&str; 2] = ["commands", "ownerAllowFrom"];

fn include(items: &mut Vec<Value>, item: Value, wanted: bool) {
    if !wanted {
        items.retain(|other| *other != item);
    } else if !items.contains(&item) {
        items.push(item);
    }
}
