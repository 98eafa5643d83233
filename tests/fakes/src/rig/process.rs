//! A child process that never outlives its test.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait::until;

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// SIGKILL.
    pub fn kill(self) {}

    /// SIGTERM. Gives the exit code.
    #[track_caller]
    pub fn terminate(self) -> i32 {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn hang_up(&self) {
        self.signal(Signal::HUP);
    }

    /// The exit code, or -1 after a signal.
    #[track_caller]
    pub fn wait(mut self) -> i32 {
        until("the process to exit", || self.exit_code())
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.0.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }

    /// A number from `/proc/PID/status`, such as `VmHWM` (peak resident KiB), `VmRSS` or `Threads`.
    pub fn figure(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
