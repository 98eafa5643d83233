//! Our entries in OpenClaw's channel catalog. `openclaw channels add` knows a channel only from there, and a plugin's own
//! package can put just one there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use crate::agent::plugin;

/// A change to the catalog file.
pub struct Listing {
    pub file: PathBuf,
    catalog: Value,
}

impl Listing {
    /// `None` if the file lists just these channels of ours already, or has a form that we would not write back.
    pub fn plan(state_dir: &Path, plugin_dir: &Path, channels: &[Value]) -> Option<Self> {
        let file = state_dir.join("mpm/catalog.json");
        let before: Value = match fs::read(&file) {
            Ok(bytes) => serde_json::from_slice(&bytes).ok()?,
            Err(error) => (error.kind() == io::ErrorKind::NotFound).then(empty)?,
        };
        let mut catalog = before.clone();
        let entries = catalog.get_mut("entries")?.as_array_mut()?;
        entries.retain(|entry| entry["name"] != plugin::ID);
        entries.extend(channels.iter().map(|channel| entry(plugin_dir, channel)));
        (catalog != before).then_some(Self { file, catalog })
    }

    pub fn apply(&self) -> io::Result<()> {
        let dir = self.file.with_file_name("");
        if self.catalog == empty() {
            // The folder stays if anything else is in it.
            return fs::remove_file(&self.file).map(|()| drop(fs::remove_dir(dir)));
        }
        fs::create_dir_all(dir)?;
        fs::write(&self.file, format!("{:#}\n", self.catalog))
    }
}

fn empty() -> Value {
    json!({"entries": []})
}

fn entry(plugin_dir: &Path, channel: &Value) -> Value {
    let dir = plugin_dir.to_string_lossy();
    json!({"name": plugin::ID, "openclaw": {
        "plugin": {"id": plugin::ID},
        "channel": {"id": channel["id"], "label": channel["label"], "blurb": channel["blurb"]},
        // With no source named, OpenClaw would offer to install whatever npm has under our name.
        "install": {"npmSpec": format!("file:{dir}"), "localPath": dir, "defaultChoice": "local"},
    }})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_of_others_are_kept() {
        let state = tempfile::tempdir().unwrap();
        let plan = |channels: &[Value]| Listing::plan(state.path(), Path::new("/plugin"), channels);
        let (ours, theirs) = ([json!({"id": "post"})], json!({"entries": [{"name": "other"}]}));
        let listing = plan(&ours).unwrap();
        listing.apply().unwrap();
        assert!(plan(&ours).is_none());
        plan(&[]).unwrap().apply().unwrap();
        assert!(!state.path().join("mpm").exists());

        Listing { file: listing.file.clone(), catalog: theirs.clone() }.apply().unwrap();
        plan(&ours).unwrap().apply().unwrap();
        assert_eq!(plan(&[]).unwrap().catalog, theirs);
    }
}
