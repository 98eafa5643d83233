//! The networks, a folder each. None knows another, or the agent.

pub mod ama2;
pub mod dialling;
pub mod fmsg;
pub mod hooks;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use fmsg::address::approver;

use crate::config::{Block, ConfigError};
use crate::office::{Kind, Settings};

pub const KINDS: &[Kind] = &[fmsg::KIND, ama2::KIND, hooks::KIND];

/// The channels that the config's `channels` block switches on, by name.
pub fn read(block: &mut Block) -> Result<BTreeMap<&'static str, Arc<dyn Settings>>, ConfigError> {
    let mut channels = BTreeMap::new();
    for kind in KINDS {
        channels.extend((kind.read)(&mut block.block(kind.name)?)?.map(|settings| (kind.name, settings)));
    }
    // `--route` takes the name of either.
    let hooks =
        channels.get(hooks::KIND.name).and_then(|settings| settings.clone().downcast::<hooks::Config>());
    let mut routes = hooks.iter().flat_map(|hooks| &hooks.routes).map(|route| &route.name);
    if let Some(name) = routes.find(|name| KINDS.iter().any(|kind| kind.name == *name)) {
        let why = format!("the route {name} has the name of a channel; give it another");
        return Err(block.invalid(hooks::KIND.name, why));
    }
    block.finish().map(|()| channels)
}
