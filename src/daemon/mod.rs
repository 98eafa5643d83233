//! Starts the threads, applies a new config, and stops them. It decides nothing about mail.

mod settings;
mod watchdog;

use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub use settings::{LinkSettings, Settings};

use crate::agent::link::Link;
use crate::api::{Command, Services, control, http};
use crate::config::Home;
use crate::engine::{Effect, Engine};
use crate::exit::{self, Exit};
use crate::ledger::Lock;
use crate::logging;
use crate::net::{Dialler, local};
use crate::office::{self, Context, Pool, Signal, Writer, courier, spawn};
use watchdog::Watchdog;

/// Of the five seconds that stopping may take, the last is for closing sockets and the ledger.
const TIME_TO_STOP: Duration = Duration::from_secs(5);
const TIME_TO_DRAIN: Duration = Duration::from_secs(4);

/// Creates the home, and takes the ledger's lock. `None` if another process has it.
pub fn take_lock(home: &Home) -> Result<Option<Lock>, Exit> {
    let locked = home.create().and_then(|()| Lock::take(home.dir()));
    locked.map_err(Exit::cannot(exit::DISK, format_args!("use the home {}", home.dir().display())))
}

/// Runs until it is told to stop. Does nothing if a daemon already runs, or the home is on hold.
pub fn run(home: &Home) -> Result<(), Exit> {
    let Some(_lock) = take_lock(home)?.filter(|_| !home.hold_file().exists()) else { return Ok(()) };
    rustix::process::umask(0o077.into());
    std::panic::set_hook(Box::new(|panic| exit::die(exit::BUG, panic)));
    let (commands, received) = bounded(16);
    forward_signals(commands.clone())?;

    let settings = Settings::load(home)?;
    if settings.channels.is_empty() {
        let file = home.config();
        return Err(Exit::new(
            exit::CONFIG,
            format!("no channel is configured in {}; run `clawpost setup`", file.display()),
        ));
    }
    logging::init(&settings.log)?;
    // Callers that come during replay wait in the socket's backlog.
    let control_socket = listen(&home.control_socket(), None)?;
    // A `stop --hold` that came before this socket was there has already said that nothing runs.
    if home.hold_file().exists() {
        return Ok(());
    }
    let link_socket = listen(&settings.link.path, settings.link.group)?;
    let http_socket = settings.api.listen.map(listen_for_http).transpose()?;
    let mut daemon = Daemon::start(home, settings, commands)?;
    daemon.services.link.serve(link_socket);
    control::start(control_socket, daemon.services.clone());
    if let Some(socket) = http_socket {
        http::start(socket, daemon.services.clone());
    }
    log::info!("clawpost {} is running in {}", env!("CARGO_PKG_VERSION"), home.dir().display());

    daemon.serve(&received);
    daemon.stop();
    Ok(())
}

struct Daemon {
    settings: Settings,
    context: Context,
    services: Services,
    writer: Writer,
}

impl Daemon {
    fn start(home: &Home, settings: Settings, commands: Sender<Command>) -> Result<Self, Exit> {
        let opened = office::open(home, settings.limits.clone())?;
        let office = opened.office.clone();
        let (link, switchboard) = Link::start(office.clone(), settings.guests.clone());
        let dialler = Dialler::new(settings.net.clone());
        let context =
            Context { office: office.clone(), switchboard: switchboard.clone(), dialler, home: home.clone() };
        open_channels(&settings, &context);
        Watchdog::measure_disk(&office, settings.limits.min_free_bytes);

        let (workers, turns, chores) = (Pool::new("worker"), link.clone(), context.clone());
        let writer = opened.start(move |effect| match effect {
            Effect::Chore(order) => {
                let (office, switchboard) = (chores.office.clone(), chores.switchboard.clone());
                workers.run(move || courier::run(order, &office, &switchboard));
            }
            other => turns.carry_out(other),
        });
        let disk = writer.gauges().clone();
        let services = Services {
            office,
            switchboard,
            link,
            disk,
            daemon: commands,
            started: Instant::now(),
            settings: Arc::new(settings.api.clone().into()),
            doorkeeper: Arc::default(),
        };
        Ok(Self { settings, context, services, writer })
    }

    fn serve(&mut self, commands: &Receiver<Command>) {
        let mut watchdog = Watchdog::new();
        loop {
            match commands.recv_timeout(watchdog::TICK) {
                Ok(Command::Stop) => return,
                Ok(Command::Reload(done)) => {
                    let result = self.reload().inspect_err(|why| log::error!("the old config stays: {why}"));
                    let _ = done.send(result);
                }
                Err(_) => watchdog.tick(&self.services, self.settings.limits.min_free_bytes),
            }
        }
    }

    fn reload(&mut self) -> Result<Vec<String>, String> {
        let mut new = Settings::load(&self.context.home).map_err(|error| error.to_string())?;
        logging::init(&new.log).map_err(|error| error.to_string())?;
        if new.link != self.settings.link {
            new.link = self.settings.link.clone();
            new.warnings.push("the change to link takes effect after `clawpost stop`".into());
        }
        if new.api.listen != self.settings.api.listen {
            Arc::make_mut(&mut new.api).listen = self.settings.api.listen;
            new.warnings.push("the change to http.listen takes effect after `clawpost stop`".into());
        }
        let (switchboard, same_network) = (&self.services.switchboard, new.net == self.settings.net);
        for (name, channel) in switchboard.all() {
            let settings = new.channels.get(name.as_str());
            if !settings.is_some_and(|settings| same_network && channel.reconfigure(settings.clone())) {
                switchboard.unplug(&name);
                channel.stop(Instant::now() + TIME_TO_STOP - TIME_TO_DRAIN);
            }
        }
        if !same_network {
            self.context.dialler = Dialler::new(new.net.clone());
        }
        open_channels(&new, &self.context);
        self.services.link.set_guests(new.guests.clone());
        *office::lock(&self.services.settings) = new.api.clone();
        let limits = new.limits.clone();
        self.services.office.post_anyway(|engine| engine.configure(limits));
        switchboard.signal(Signal::Changed);
        log::info!("the config is reloaded");
        self.settings = new;
        Ok(self.settings.warnings.clone())
    }

    fn stop(self) {
        log::info!("stopping");
        let (deadline, office) = (Instant::now() + TIME_TO_STOP, &self.services.office);
        office.post_anyway(Engine::begin_stop);
        if office.wait(TIME_TO_DRAIN, |engine| engine.is_idle().then_some(())).is_none() {
            log::warn!("drain_deadline_exceeded: what is unfinished goes on at the next start");
        }
        let closing = deadline - (TIME_TO_STOP - TIME_TO_DRAIN) / 4;
        std::thread::scope(|threads| {
            for channel in self.services.switchboard.all().into_values() {
                threads.spawn(move || channel.stop(closing));
            }
        });
        self.writer.close(deadline);
        for socket in [&self.context.home.control_socket(), &self.settings.link.path] {
            let _ = std::fs::remove_file(socket);
        }
    }
}

/// Opens those that are not running.
fn open_channels(settings: &Settings, context: &Context) {
    settings.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    for (name, channel) in &settings.channels {
        if context.switchboard.channel(name).is_err() {
            context.switchboard.plug(name, channel.clone().open(context.clone()));
        }
    }
}

fn listen(path: &Path, group: Option<u32>) -> Result<UnixListener, Exit> {
    local::listen(path, group)
        .map_err(Exit::cannot(exit::CONFIG, format_args!("listen on {}", path.display())))
}

fn listen_for_http(address: SocketAddr) -> Result<TcpListener, Exit> {
    let listener = TcpListener::bind(address).and_then(|listener| {
        log::info!("serving http://{}", listener.local_addr()?);
        Ok(listener)
    });
    listener.map_err(Exit::cannot(exit::CONFIG, format_args!("listen on {address} (http.listen)")))
}

fn forward_signals(commands: Sender<Command>) -> Result<(), Exit> {
    let mut signals =
        Signals::new([SIGTERM, SIGINT, SIGHUP]).map_err(Exit::cannot(exit::BUG, "handle signals"))?;
    spawn("signals", move || {
        for signal in &mut signals {
            let _ =
                commands.send(if signal == SIGHUP { Command::Reload(bounded(1).0) } else { Command::Stop });
        }
    });
    Ok(())
}
