//! A disk that promises only what POSIX does. What is not synced when the power goes is kept, dropped or
//! garbled, piece by piece. A failed fsync loses data that the cache goes on showing, as on Linux.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use clawpost::ledger::{Disk, DiskFile};
use fastrand::Rng;

use crate::timeline::Slot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The call fails, and may have done some of its work.
    Error,
    /// From this call on, so many writes find no room.
    Full(u32),
    /// The process dies in the call.
    Kill,
}

#[derive(Clone)]
pub struct Drive(Arc<Slot<State>>);

/// One process's access. Once that process is dead, every call fails and does nothing.
#[derive(Clone)]
pub struct Mount {
    drive: Drive,
    life: u64,
}

#[derive(Default)]
struct State {
    dice: Rng,
    life: u64,
    files: Vec<File>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_names: Vec<Renaming>,
    /// With how many calls go well before it.
    fault: Option<(u64, Fault)>,
    full_for: u32,
    syncs_late: bool,
}

#[derive(Default)]
struct File {
    cache: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    /// A sync has returned, and is yet to be done.
    owes_sync: bool,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

/// Creation, renaming or removal, each of which is atomic.
struct Renaming {
    from: Option<String>,
    to: Option<(String, usize)>,
}

impl Drive {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Slot::new(State { dice: Rng::with_seed(seed), ..State::default() })))
    }

    /// A drive that durably holds one file.
    pub fn holding(seed: u64, name: &str, bytes: &[u8]) -> Self {
        let drive = Self::new(seed);
        let mount = drive.mount();
        let file = mount.create(name).unwrap();
        file.write_at(bytes, 0).and(file.sync()).and(mount.sync_dir()).unwrap();
        drive
    }

    pub fn mount(&self) -> Mount {
        Mount { drive: self.clone(), life: self.0.get().life }
    }

    pub fn plan(&self, calls_before: u64, fault: Fault) {
        self.0.get().fault = Some((calls_before, fault));
    }

    /// Whether a planned fault was still to come.
    pub fn heal(&self) -> bool {
        let mut state = self.0.get();
        state.full_for = 0;
        state.fault.take().is_some()
    }

    /// Makes each sync return before it is done, which is the same as acknowledging before it.
    pub fn sync_late(&self) {
        self.0.get().syncs_late = true;
    }

    /// The cache outlives the process.
    pub fn kill(&self) {
        self.0.get().life += 1;
    }

    pub fn cut_power(&self) {
        let state = &mut *self.0.get();
        state.life += 1;
        for file in &mut state.files {
            file.write_some(&mut state.dice);
            file.cache.clone_from(&file.durable);
        }
        for renaming in state.unsynced_names.drain(..).filter(|_| state.dice.bool()) {
            renaming.apply(&mut state.durable_names);
        }
        state.names.clone_from(&state.durable_names);
    }

    /// Every file, as a reader would see it.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.get();
        state.names.iter().map(|(name, file)| (name.clone(), state.files[*file].cache.clone())).collect()
    }
}

impl Mount {
    pub fn is_alive(&self) -> bool {
        self.drive.0.get().life == self.life
    }

    /// `act` is told whether the call fails.
    fn call<T>(&self, writes: bool, act: impl FnOnce(&mut State, bool) -> io::Result<T>) -> io::Result<T> {
        let state = &mut *self.drive.0.get();
        if state.life != self.life {
            return Err(io::Error::other("the process is dead"));
        }
        let fault = state.fault.take_if(|(calls, _)| *calls == 0).map(|(_, fault)| fault);
        state.fault.iter_mut().for_each(|(calls, _)| *calls -= 1);
        let error = match fault {
            Some(Fault::Error) => Some(io::Error::other("input/output error")),
            Some(Fault::Kill) => {
                state.life += 1;
                // A write can be cut short. Any other call is done or not.
                if writes || state.dice.bool() {
                    let _ = act(state, writes);
                }
                return Err(io::Error::other("killed"));
            }
            Some(Fault::Full(count)) => {
                state.full_for = count;
                None
            }
            None => None,
        };
        let no_room = writes && state.full_for > 0;
        state.full_for -= u32::from(no_room);
        let error = error.or(no_room.then(|| ErrorKind::StorageFull.into()));
        let result = act(state, error.is_some());
        error.map_or(result, Err)
    }

    fn handle(&self, file: usize) -> Arc<dyn DiskFile> {
        Arc::new(Handle { mount: self.clone(), file })
    }

    fn move_name(&self, from: &str, to: Option<&str>) -> io::Result<()> {
        self.call(false, |state, fails| {
            let file = *state.names.get(from).ok_or(ErrorKind::NotFound)?;
            if !fails || state.dice.bool() {
                state.rename(Renaming { from: Some(from.into()), to: to.map(|to| (to.into(), file)) });
            }
            Ok(())
        })
    }
}

impl Disk for Mount {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = self.call(false, |state, _| Ok(*state.names.get(name).ok_or(ErrorKind::NotFound)?))?;
        Ok(self.handle(file))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = self.call(true, |state, _| {
            if !state.names.contains_key(name) {
                state.rename(Renaming { from: None, to: Some((name.into(), state.files.len())) });
                state.files.push(File::default());
            }
            state.files[state.names[name]].change(Change::Resize(0));
            Ok(state.names[name])
        })?;
        Ok(self.handle(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.move_name(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.move_name(name, None)
    }

    fn sync_dir(&self) -> io::Result<()> {
        self.call(false, |state, fails| {
            if !fails {
                state.unsynced_names.clear();
                state.durable_names.clone_from(&state.names);
            }
            Ok(())
        })
    }

    fn describe(&self, name: &str) -> String {
        name.into()
    }
}

struct Handle {
    mount: Mount,
    file: usize,
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        self.mount.call(false, |state, _| Ok(state.files[self.file].cache.len() as u64))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.mount.call(false, |state, _| {
            io::Read::read(&mut state.files[self.file].cache.get(offset as usize..).unwrap_or(&[]), buffer)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.mount.call(true, |state, fails| {
            let written = if fails { state.dice.usize(..=bytes.len()) } else { bytes.len() };
            state.files[self.file].change(Change::Write(offset as usize, bytes[..written].into()));
            Ok(())
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.mount.call(false, |state, fails| {
            if !fails || state.dice.bool() {
                state.files[self.file].change(Change::Resize(size as usize));
            }
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.mount.call(false, |state, fails| {
            let file = &mut state.files[self.file];
            if fails {
                file.lose_writes(&mut state.dice);
            } else if state.syncs_late && !file.durable.is_empty() {
                file.owes_sync = true;
            } else {
                file.write_all();
            }
            Ok(())
        })
    }

    fn drop_cache(&self) {
        let file = &mut self.mount.drive.0.get().files[self.file];
        file.cache.clone_from(&file.durable);
        file.unsynced.iter().for_each(|change| change.apply(&mut file.cache));
    }
}

impl State {
    fn rename(&mut self, renaming: Renaming) {
        renaming.apply(&mut self.names);
        self.unsynced_names.push(renaming);
    }
}

impl Renaming {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        self.from.iter().for_each(|from| _ = names.remove(from));
        names.extend(self.to.clone());
    }
}

impl File {
    fn change(&mut self, change: Change) {
        if self.owes_sync {
            self.write_all();
        }
        change.apply(&mut self.cache);
        self.unsynced.push(change);
    }

    fn write_all(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
        self.owes_sync = false;
    }

    /// The size gets there. The data counts as written, whether it is or not.
    fn lose_writes(&mut self, dice: &mut Rng) {
        for change in self.unsynced.drain(..) {
            if matches!(change, Change::Resize(_)) || dice.bool() {
                change.apply(&mut self.durable);
            }
        }
        self.durable.resize(self.cache.len(), 0);
    }

    fn write_some(&mut self, dice: &mut Rng) {
        let (sector, kept) = (dice.usize(1..=512), [0, 50, 90, 100][dice.usize(..4)]);
        for change in self.unsynced.drain(..) {
            let Change::Write(offset, bytes) = change else {
                dice.bool().then(|| change.apply(&mut self.durable));
                continue;
            };
            for (piece, offset) in bytes.chunks(sector).zip((offset..).step_by(sector)) {
                let piece = match (dice.u8(..100) < kept, dice.bool()) {
                    (true, _) => piece.into(),
                    (false, true) if kept > 0 => piece.iter().map(|byte| byte ^ dice.u8(1..)).collect(),
                    (false, _) => continue,
                };
                Change::Write(offset, piece).apply(&mut self.durable);
            }
        }
    }
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Resize(size) => content.resize(*size, 0),
            Self::Write(offset, bytes) => {
                content.resize(content.len().max(offset + bytes.len()), 0);
                content[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}
