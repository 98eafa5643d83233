//! Findings about this machine: who can read the home, free disk, and the way out to the network.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;

use rustix::fs::{Access, access, statvfs};

use super::Report;
use crate::config::Home;
use crate::daemon::Settings;

pub fn modes(report: &mut Report, home: &Home) {
    let before = report.0.len();
    let mut files = vec![home.dir().to_owned(), home.config(), home.ledger(), home.files()];
    files.retain(|path| path.exists());
    let is_shut = fs::metadata(home.dir()).is_ok_and(|dir| dir.mode() & 0o011 == 0);
    for (path, found) in files.iter().filter_map(|path| Some((path, fs::metadata(path).ok()?))) {
        let (name, mode) = (path.display(), found.mode() & 0o777);
        let needed =
            if *path == home.config() { Access::READ_OK } else { Access::READ_OK | Access::WRITE_OK };
        let (open, fix) =
            (format!("{name} is open to other users (mode {mode:o})"), format!("chmod go= {name}"));
        if let Err(error) = access(path, needed) {
            report.fail(
                "files",
                format!("{name} cannot be used: {error}"),
                "chown it to the user that runs clawpost",
            );
        } else if mode & 0o077 != 0 && (is_shut || found.is_dir() && mode & 0o022 == 0) {
            report.warn("files", open, fix);
        } else if mode & 0o077 != 0 {
            report.fail("files", open, fix);
        }
    }
    if SocketAddr::from_pathname(home.control_socket()).is_err() {
        report.fail("files", "the home's path is too long for a socket in it", "use a shorter --home");
    }
    if report.0.len() == before && !files.is_empty() {
        report.ok("files", format!("{} is private to its user", home.dir().display()));
    }
}

pub fn disk(report: &mut Report, home: &Home, settings: &Settings) {
    if let Err(error) = crate::office::has_ledger(home) {
        report.fail("disk", error, "restore it from a backup, or run `clawpost ledger repair`");
    }
    let Some(disk) = home.dir().ancestors().find_map(|dir| statvfs(dir).ok()) else { return };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // As the daemon reckons it: compaction needs room for a second ledger.
    let needed =
        settings.limits.min_free_bytes + fs::metadata(home.ledger()).map_or(0, |ledger| ledger.len());
    let message = format!("{} MiB free; below {} MiB no new mail is taken", free >> 20, needed >> 20);
    let fix = "free some space, or run `clawpost ledger compact`";
    match free {
        _ if free < needed => report.fail("disk", message, fix),
        _ if free / 2 < needed => report.warn("disk", message, fix),
        _ => report.ok("disk", message),
    }
}

/// What is in force. Each channel's own finding shows whether it works.
pub fn network(report: &mut Report, settings: &Settings) {
    let net = &settings.net;
    if let Some((file, error)) =
        net.ssl_cert_file.as_ref().and_then(|file| Some((file, fs::File::open(file).err()?)))
    {
        let message = format!("SSL_CERT_FILE names {}, which cannot be read: {error}", file.display());
        return report.warn("network", message, "unset it, or set caFile");
    }
    let extra = net.ca_file.iter().chain(&net.ssl_cert_file).map(|file| format!(" and {}", file.display()));
    let proxy = if net.proxy.is_some() { "through the proxy, except for noProxy" } else { "with no proxy" };
    report.ok(
        "network",
        format!("TLS trusts the usual authorities{}; it connects {proxy}", extra.collect::<String>()),
    );
}
