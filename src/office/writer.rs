//! The one thread that writes the ledger. All that is waiting goes into one fsync, and only then is
//! anything acknowledged or carried out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::{Batch, Committed, Committer, Copied, Office, Pool, Swapped, spawn, wall_time};
use crate::engine::{Compaction, Effect};
use crate::exit;
use crate::ledger::{Disk, Error};

const RETRY_FULL_DISK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Writer {
    orders: Sender<Order>,
    gauges: Arc<DiskGauges>,
    /// One thread after another would each leave freed memory in an arena of the allocator.
    compactor: Pool,
}

#[derive(Default)]
pub struct DiskGauges {
    /// A commit is waiting for room.
    pub full: AtomicBool,
    pub commits: AtomicU64,
    pub commit_nanos: AtomicU64,
}

enum Order {
    Commit(Batch),
    Swap(Box<Copied>, Sender<Result<Swapped, Error>>),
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
        committer: Committer,
        office: Office,
        carry_out: impl FnMut(Effect) + Send + 'static,
    ) -> Self {
        let (orders, waiting) = unbounded();
        let writer = Self { orders, gauges: Arc::default(), compactor: Pool::new("compaction") };
        let handle = writer.clone();
        spawn("ledger", move || {
            // After a failed fsync the kernel may have dropped the data, and a second try would not say so.
            if let Err(error) = writer.write(committer, &waiting, &office, carry_out) {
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
        mut committer: Committer,
        orders: &Receiver<Order>,
        office: &Office,
        mut carry_out: impl FnMut(Effect),
    ) -> Result<(), Error> {
        while let Ok(first) = orders.recv() {
            let (mut other, mut written) = (None, false);
            for order in std::iter::once(first).chain(orders.try_iter()) {
                let Order::Commit(batch) = order else {
                    other = Some(order);
                    break;
                };
                written |= !batch.output.records.is_empty();
                committer.stage(batch)?;
            }
            let committed = if written { self.sync(&mut committer) } else { committer.commit() };
            committed?.release(|effect| match effect {
                Effect::Compact(plan) => self.compact(plan, committer.ledger().disk(), office),
                Effect::Warn(message) => log::warn!("{message}"),
                effect => carry_out(effect),
            });
            match other {
                Some(Order::Swap(copied, done)) => _ = done.send(committer.swap(*copied, wall_time())?),
                Some(Order::Close(done)) => return committer.close(wall_time()).map(|()| _ = done.send(())),
                Some(Order::Commit(_)) | None => {}
            }
        }
        Ok(())
    }

    fn sync(&self, committer: &mut Committer) -> Result<Committed, Error> {
        loop {
            let began = Instant::now();
            match committer.commit() {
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
        self.compactor.run(move || match office.copy_ledger(plan, disk) {
            Ok(copied) => {
                let (done, swapped) = bounded(1);
                let _ = orders.send(Order::Swap(Box::new(copied), done));
                if let Ok(result) = swapped.recv() {
                    office.end_compaction(result);
                }
            }
            Err(error) => office.end_compaction(Err(error)),
        });
    }
}
