use crate::sync::{Arc, Mutex};
use crate::{Error, Promise, PromiseFuture, promise};

/// Joins many futures into one, which ends when all of them have.
///
/// It does not fail fast: it waits for every member, and then reports the first failure that it
/// saw. With no members it succeeds.
///
/// ```
/// use nioxide_executor_core::{DefaultEventExecutorGroup, EventExecutorGroup, PromiseCombiner};
///
/// let group = DefaultEventExecutorGroup::new(2)?;
/// let mut combiner = PromiseCombiner::new();
/// for part in 0..4 {
///     combiner.add(group.submit(move || println!("part {part}")));
/// }
/// combiner.finish().wait()?;
/// # Ok::<(), nioxide_executor_core::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "only `finish` gives the combined future"]
pub struct PromiseCombiner {
    tally: Arc<Tally>,
    combined: PromiseFuture<()>,
}

#[derive(Debug)]
struct Tally {
    promise: Promise<()>,
    progress: Mutex<Progress>,
}

#[derive(Debug)]
struct Progress {
    /// The unfinished members, and one for the combiner until `finish`.
    outstanding: usize,
    first_failure: Option<Error>,
}

impl PromiseCombiner {
    /// A combiner with no members yet.
    pub fn new() -> Self {
        let (promise, combined) = promise();
        let progress = Mutex::new(Progress { outstanding: 1, first_failure: None });
        Self { tally: Arc::new(Tally { promise, progress }), combined }
    }

    /// Adds a member, whose value is ignored.
    pub fn add<T: Send + 'static>(&mut self, member: PromiseFuture<T>) {
        self.tally.progress.lock().outstanding += 1;
        let tally = self.tally.clone();
        member.consume(move |result| tally.count(result.err()));
    }

    /// The future of all members. It cannot be cancelled, and belongs to no executor.
    #[must_use]
    pub fn finish(self) -> PromiseFuture<()> {
        self.tally.promise.set_uncancellable();
        self.tally.count(None);
        self.combined
    }
}

impl Default for PromiseCombiner {
    fn default() -> Self {
        Self::new()
    }
}

impl Tally {
    fn count(&self, mut failure: Option<Error>) {
        let mut progress = self.progress.lock();
        if progress.first_failure.is_none() {
            progress.first_failure = failure.take();
        }
        progress.outstanding -= 1;
        if progress.outstanding == 0 {
            let result = progress.first_failure.take().map_or(Ok(()), Err);
            drop(progress);
            self.promise.try_complete(result);
        }
    }
}
