//! One life of the daemon. Events on the timeline stand in for its engine, writer and worker threads.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use clawpost::channels::hooks::Hooks;
use clawpost::engine::{ChoreOrder, Compaction, DAY, Effect, Engine, SECOND, Task};
use clawpost::ledger::{Error, Files, Millis};
use clawpost::net::Dialler;
use clawpost::office::{
    self, Batch, Committer, Context, Copied, Decider, Desk, Job, Office, Step, Switchboard, courier,
};

use crate::disk::Mount;
use crate::timeline::Slot;
use crate::world::{Sabotage, World};
use crate::{ama2, fmsg};

pub struct Process {
    pub world: Arc<World>,
    pub disk: Mount,
    pub office: Office,
    pub switchboard: Switchboard,
    decider: Slot<Decider>,
    jobs: Slot<VecDeque<Job>>,
    /// When the engine next runs.
    alarm: Slot<Option<Millis>>,
    committer: Slot<Option<Committer>>,
    batches: Slot<Vec<Batch>>,
    copied: Slot<Option<Copied>>,
    writer_is_due: Slot<bool>,
}

impl Drop for Process {
    /// A channel holds the switchboard that holds it.
    fn drop(&mut self) {
        self.switchboard.all().keys().for_each(|name| self.switchboard.unplug(name));
    }
}

impl Process {
    pub fn start(world: &Arc<World>) -> Result<Arc<Self>, Error> {
        let (disk, limits) = (world.drive.mount(), world.settings.limits.clone());
        let (decider, committer, _) = office::replay(Arc::new(disk.clone()), limits, world.time.now())?;
        world.journal.get().keep_through(committer.ledger().last_seq());
        let process = Arc::new_cyclic(|process| {
            let (desk, files) = (Arc::new(Counter(process.clone())), Files::new(&world.home.files()));
            let (jobs, alarm, batches, copied, writer_is_due) = Default::default();
            Self {
                world: world.clone(),
                disk,
                office: Office::new(desk, committer.ledger().reader(), files),
                switchboard: Switchboard::new(drop),
                decider: Slot::new(decider),
                committer: Slot::new(Some(committer)),
                jobs,
                alarm,
                batches,
                copied,
                writer_is_due,
            }
        });
        fmsg::open(&process);
        ama2::open(&process);
        let hooks = Hooks::new(process.settings("hooks"), world.hooks.client(&process.disk));
        process.switchboard.plug("hooks", Arc::new(hooks));
        process.wake(0);
        Ok(process)
    }

    pub fn is_alive(&self) -> bool {
        self.disk.is_alive()
    }

    pub fn after(self: &Arc<Self>, delay: Millis, event: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let process = self.clone();
        self.world.time.after(delay, move || _ = process.is_alive().then(|| event(&process)));
    }

    pub fn settings<T: Any + Send + Sync>(&self, channel: &str) -> Arc<T> {
        (self.world.settings.channels[channel].clone() as Arc<dyn Any + Send + Sync>).downcast().unwrap()
    }

    pub fn context(&self) -> Context {
        let (office, switchboard) = (self.office.clone(), self.switchboard.clone());
        let dialler = Dialler::new(self.world.settings.net.clone());
        Context { office, switchboard, dialler, home: self.world.home.clone() }
    }

    /// `None` unless all that the engine has decided is on the disk.
    pub fn at_rest<T>(&self, look: impl FnOnce(&Engine) -> T) -> Option<T> {
        let rests = self.jobs.get().is_empty() && !*self.writer_is_due.get() && self.is_alive();
        let is_behind = self.alarm.get().is_none_or(|alarm| alarm <= self.world.time.now());
        (rests && !is_behind).then(|| look(&self.decider.get().engine))
    }

    fn wake(self: &Arc<Self>, delay: Millis) {
        let at = self.world.time.now() + delay;
        if self.alarm.get().is_none_or(|alarm| at < alarm) {
            self.alarm.set(Some(at));
            self.after(delay, move |process| {
                if process.alarm.get().take_if(|alarm| *alarm == at).is_some() {
                    process.decide();
                }
            });
        }
    }

    fn decide(self: &Arc<Self>) {
        let (time, mut decider, mut jobs) = (&self.world.time, self.decider.get(), self.jobs.get());
        let taken = jobs.len().min(time.pick(&[1, 3, 128]));
        if let Some(batch) = decider.round(time.now(), time.now(), jobs.drain(..taken)) {
            self.world.journal.get().add(time, &batch.output.records);
            self.batches.get().push(batch);
            self.call_writer(time.latency());
        }
        let timer = decider.engine.next_wake().unwrap().saturating_sub(time.now());
        self.wake(if jobs.is_empty() { timer } else { 0 });
    }

    fn call_writer(self: &Arc<Self>, delay: Millis) {
        if !self.writer_is_due.set(true) {
            self.after(delay, |process| {
                process.writer_is_due.set(false);
                match process.write() {
                    Ok(()) => {}
                    Err(Error::Full(_)) => process.call_writer(SECOND),
                    Err(error) => {
                        process.world.time.note(format_args!("the daemon exits: {error}"));
                        process.world.drive.kill();
                    }
                }
            });
        }
    }

    fn write(self: &Arc<Self>) -> Result<(), Error> {
        let mut committer = self.committer.get();
        let committer = committer.as_mut().expect("the process is alive");
        self.batches.get().drain(..).try_for_each(|batch| committer.stage(batch))?;
        committer.commit()?.release(|effect| match effect {
            Effect::Chore(order) => self.start_chore(order),
            Effect::Compact(plan) => self.compact(plan),
            other => self.world.agent.carry_out(other),
        });
        if let Some(copied) = self.copied.set(None) {
            let swapped = committer.swap(copied, self.world.time.now())?;
            self.world.count(if swapped.is_ok() { "compactions" } else { "failed compactions" });
            self.after(self.world.time.latency(), |process| process.office.end_compaction(swapped));
        }
        Ok(())
    }

    fn start_chore(self: &Arc<Self>, mut order: ChoreOrder) {
        if let (Task::Send(position), Some(Sabotage::ForgetDraftId)) = (&mut order.task, self.world.sabotage)
        {
            position.state.take_if(|_| order.channel == "fmsg");
        }
        self.after(self.world.time.latency(), |it| courier::run(order, &it.office, &it.switchboard));
    }

    fn compact(self: &Arc<Self>, plan: Compaction) {
        self.after(self.world.time.latency(), |process| {
            match process.office.copy_ledger(plan, Arc::new(process.disk.clone())) {
                Ok(copied) => process.after(process.world.time.latency(), |process| {
                    process.copied.set(Some(copied));
                    process.call_writer(0);
                }),
                Err(error) => {
                    process.world.count("failed compactions");
                    process.office.end_compaction(Err(error));
                }
            }
        });
    }
}

/// Where the process takes its jobs.
struct Counter(Weak<Process>);

impl Counter {
    fn process(&self) -> Arc<Process> {
        self.0.upgrade().expect("only its own events run its code")
    }
}

impl Desk for Counter {
    fn submit(&self, job: Job) {
        let process = self.process();
        if process.is_alive() {
            process.jobs.get().push_back(job);
            process.wake(process.world.time.roll(0..=1));
        }
    }

    /// If the process dies first, the job is dropped, and its caller unwinds with a failure.
    fn submit_awaited(&self, mut job: Job) {
        let (process, done) = (self.process(), Arc::new(Slot::new(false)));
        let finished = done.clone();
        self.submit(Box::new(move |engine| match (job(engine), finished.clone()) {
            (Step::Then(answer), finished) => Step::Then(Box::new(move || {
                answer();
                finished.set(true);
            })),
            (step, finished) => {
                finished.set(true);
                step
            }
        }));
        // A mere look is served with nothing in between, since its caller may hold a lock.
        while process.is_alive() && !process.jobs.get().is_empty() {
            process.decide();
        }
        let time = &process.world.time;
        let ended = time.run_until(time.now() + DAY, || *done.get() || !process.is_alive());
        assert!(ended, "a job was never done");
        if !process.is_alive() {
            process.jobs.get().clear();
            process.batches.get().clear();
            process.committer.set(None);
        }
    }

    fn time_of_day(&self) -> Millis {
        self.process().world.time.now()
    }
}
