//! The one thread that writes the ledger. All that is waiting goes into one fsync, and only then is
//! anything acknowledged or carried out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::{AfterCommit, Office, spawn, wall_time};
use crate::engine::{Compaction, Effect, Output};
use crate::exit;
use crate::ledger::{Disk, DiskFile, Error, Ledger, Millis, Rewrite};

const RETRY_FULL_DISK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Writer {
    orders: Sender<Order>,
    gauges: Arc<DiskGauges>,
}

#[derive(Default)]
pub struct DiskGauges {
    /// A commit is waiting for room.
    pub full: AtomicBool,
    pub commits: AtomicU64,
    pub commit_nanos: AtomicU64,
}

pub(super) struct Batch {
    pub at: Millis,
    pub output: Output,
    pub then: Vec<AfterCommit>,
}

enum Order {
    Commit(Batch),
    Adopt(Box<Rewrite>, Sender<Result<Arc<dyn DiskFile>, Error>>),
    Close(Sender<()>),
}

impl Writer {
    pub fn gauges(&self) -> &Arc<DiskGauges> {
        &self.gauges
    }

    /// Commits what is waiting, and takes no more.
    pub fn close(&self, deadline: Instant) {
        let (done, closed) = bounded(1);
        let _ = self.orders.send(Order::Close(done));
        let _ = closed.recv_deadline(deadline);
    }

    pub(super) fn start(
        ledger: Ledger,
        office: Office,
        carry_out: impl FnMut(Effect) + Send + 'static,
    ) -> Self {
        let (orders, waiting) = unbounded();
        let writer = Self { orders, gauges: Arc::default() };
        let handle = writer.clone();
        spawn("ledger", move || {
            // After a failed fsync the kernel may have dropped the data, and a second try would not say so.
            if let Err(error) = writer.write(ledger, &waiting, &office, carry_out) {
                exit::die(exit::DISK, format_args!("{error}; nothing unsynced was acknowledged"));
            }
        });
        handle
    }

    pub(super) fn commit(&self, batch: Batch) {
        let _ = self.orders.send(Order::Commit(batch));
    }

    fn write(
        &self,
        mut ledger: Ledger,
        orders: &Receiver<Order>,
        office: &Office,
        mut carry_out: impl FnMut(Effect),
    ) -> Result<(), Error> {
        let mut batches = Vec::new();
        while let Ok(first) = orders.recv() {
            let (mut other, mut written) = (None, false);
            for order in std::iter::once(first).chain(orders.try_iter()) {
                let Order::Commit(Batch { at, output, then }) = order else {
                    other = Some(order);
                    break;
                };
                written |= !output.records.is_empty();
                output.records.iter().try_for_each(|(seq, record)| ledger.append(*seq, at, record))?;
                batches.push((then, output.effects));
            }
            if written {
                self.sync(&mut ledger)?;
            }
            for (then, effects) in batches.drain(..) {
                then.into_iter().for_each(|after| after());
                for effect in effects {
                    match effect {
                        Effect::Compact(plan) => self.compact(plan, ledger.disk(), office),
                        Effect::Warn(message) => log::warn!("{message}"),
                        effect => carry_out(effect),
                    }
                }
            }
            match other {
                Some(Order::Adopt(rewrite, done)) => _ = done.send(ledger.adopt(*rewrite, wall_time())?),
                Some(Order::Close(done)) => {
                    return match ledger.close(wall_time()) {
                        Ok(()) | Err(Error::Full(_)) => Ok(_ = done.send(())),
                        Err(error) => Err(error),
                    };
                }
                Some(Order::Commit(_)) | None => {}
            }
        }
        Ok(())
    }

    fn sync(&self, ledger: &mut Ledger) -> Result<(), Error> {
        loop {
            let began = Instant::now();
            match ledger.commit() {
                Err(error @ Error::Full(_)) => {
                    if !self.gauges.full.swap(true, Relaxed) {
                        log::error!("{error}; nothing is acknowledged until there is room");
                    }
                    std::thread::sleep(RETRY_FULL_DISK);
                }
                result => {
                    if self.gauges.full.swap(false, Relaxed) && result.is_ok() {
                        log::info!("the disk has room again");
                    }
                    self.gauges.commits.fetch_add(1, Relaxed);
                    self.gauges.commit_nanos.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
                    return result;
                }
            }
        }
    }

    /// The copying has its own thread. The writer stops only to add the last few records and swap the files.
    fn compact(&self, plan: Compaction, disk: Arc<dyn Disk>, office: &Office) {
        let (orders, office) = (self.orders.clone(), office.clone());
        spawn("compaction", move || {
            let rewrite = || {
                let mut rewrite = Rewrite::begin(disk, wall_time())?;
                let unnamed = plan.write(&office.reader, &mut rewrite, wall_time())?;
                let (done, adopted) = bounded(1);
                let _ = orders.send(Order::Adopt(Box::new(rewrite), done));
                if let Ok(old_file) = adopted.recv() {
                    drop(old_file?);
                    unnamed.iter().for_each(|file| office.files.remove(file));
                }
                Ok::<_, Error>(())
            };
            let succeeded = rewrite().inspect_err(|error| log::error!("compaction failed: {error}")).is_ok();
            log::debug!("the ledger is now {} bytes", office.ledger_size());
            office.post(move |engine| engine.compacted(succeeded));
        });
    }
}
