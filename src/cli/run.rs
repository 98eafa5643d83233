//! `clawpost run`.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use crate::config::Home;
use crate::daemon;
use crate::exit::Exit;

/// Left to itself, glibc keeps freed memory in eight arenas for each core, and in each up to twice the largest
/// block ever freed. The daemon's memory would then depend on the machine, and on its own past.
const ALLOCATOR: [(&str, &str); 3] =
    [("MALLOC_ARENA_MAX", "8"), ("MALLOC_MMAP_THRESHOLD_", "131072"), ("MALLOC_TRIM_THRESHOLD_", "262144")];
/// Ours, since glibc removes its own variables from a binary that was given capabilities.
const ALLOCATOR_IS_SET: &str = "CLAWPOST_ALLOCATOR_IS_SET";

/// Run the daemon in the foreground; do nothing if one is running
#[derive(clap::Args)]
#[command(after_help = "Example, as a crontab line that is the whole supervisor:\n  * * * * * clawpost run")]
pub struct Args {}

impl Args {
    pub fn run(self, home: &Home) -> Result<(), Exit> {
        if env::var_os(ALLOCATOR_IS_SET).is_none() && daemon::take_lock(home)?.is_some() {
            start_again_with_allocator_set();
        }
        daemon::run(home)
    }
}

/// Without `unsafe`, the environment is the only way to set it. If that fails, the daemon runs as it is.
fn start_again_with_allocator_set() {
    let (mut arguments, Ok(program)) = (env::args_os(), env::current_exe()) else { return };
    let unset = ALLOCATOR.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let mut command = Command::new(program);
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    let _ = command.envs(unset).env(ALLOCATOR_IS_SET, "1").exec();
    // The attempt has put back the default, under which a closed pipe would end the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGPIPE, Arc::default());
}
