//! The way back from a job to its caller.

use std::any::Any;
use std::marker::PhantomData;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

/// Boxed, since a channel compiled for each type of result would swell the binary.
type Boxed = Box<dyn Any + Send>;

pub struct Answer<R>(Sender<Boxed>, PhantomData<R>);
pub struct Awaited<R>(Receiver<Boxed>, PhantomData<R>);

pub fn answer<R>() -> (Answer<R>, Awaited<R>) {
    let (sender, receiver) = bounded(1);
    (Answer(sender, PhantomData), Awaited(receiver, PhantomData))
}

impl<R: Send + 'static> Answer<R> {
    pub fn give(self, result: R) {
        let _ = self.0.send(Box::new(result));
    }
}

impl<R: 'static> Awaited<R> {
    /// `None` if the job was dropped, or took too long.
    pub fn within(self, timeout: Duration) -> Option<R> {
        self.0.recv_timeout(timeout).ok()?.downcast().ok().map(|result| *result)
    }
}
