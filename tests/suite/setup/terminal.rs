//! The wizard, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};

use fakes::rig::Process;
use fakes::wait::until;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use super::Site;
use crate::fmsg::OWNER;

struct Terminal {
    keyboard: File,
    line: File,
    screen: String,
    seen: usize,
}

impl Terminal {
    fn start(site: &Site, args: &[&str]) -> (Self, Process) {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let line = File::from(rustix::fs::open(ptsname(&master, []).unwrap(), flags, 0.into()).unwrap());
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let end = || line.try_clone().unwrap();
        let process = Process::start(site.rig.command(args).stdin(end()).stdout(end()).stderr(end()));
        (Self { keyboard: master.into(), line, screen: String::new(), seen: 0 }, process)
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        self.seen += until(text, || {
            let mut bytes = Vec::new();
            let _ = self.keyboard.read_to_end(&mut bytes);
            self.screen += &String::from_utf8_lossy(&bytes);
            self.screen[self.seen..].find(text)
        }) + text.len();
    }

    #[track_caller]
    fn answer(&mut self, question: &str, answer: &str) {
        self.expect(question);
        writeln!(self.keyboard, "{answer}").unwrap();
    }

    fn echoes(&self) -> bool {
        tcgetattr(&self.line).unwrap().local_modes.contains(LocalModes::ECHO)
    }
}

#[test]
fn the_wizard_hides_the_key_asks_again_after_a_slip_and_makes_no_owner_by_default() {
    let site = Site::new();
    let (mut terminal, setup) = Terminal::start(&site, &["setup"]);
    terminal.answer("Choice", "");
    terminal.answer("URL", "fmsg example");
    terminal.answer("URL of", &format!(" {}/ ", site.host.url()));
    terminal.answer("address", OWNER);
    terminal.answer("Choice", "1");
    terminal.answer("not shown", "fmsgk_a_slip");
    terminal.answer("again?", "Y");
    terminal.answer("URL of", "");
    terminal.answer("Keep the API key?", "n");
    terminal.answer("Choice", "");
    terminal.answer("not shown", &site.key);
    terminal.answer("owner rights", "");
    terminal.answer("Make these changes?", "");
    terminal.expect("Done");
    assert_eq!(setup.wait(), 0);
    site.absorb();
    assert!(terminal.echoes() && !terminal.screen.contains(&site.key));
    assert_eq!(site.config()["channels"]["fmsg"]["apiKey"], site.key);
    assert!(site.openclaw()["commands"].is_null());
}

#[test]
fn an_interrupted_secret_leaves_the_terminal_as_it_was() {
    let site = Site::new();
    let (mut terminal, setup) =
        Terminal::start(&site, &["setup", "fmsg", "--url", &site.host.url(), "--key-stdin", "-y"]);
    terminal.expect("not shown");
    assert!(!terminal.echoes());
    assert_eq!(setup.terminate(), -1);
    assert!(terminal.echoes() && !site.config_file().exists());
}
