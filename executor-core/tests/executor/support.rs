use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nioxide_executor_core::*;

/// The deadline of every wait. No passing test comes near it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const ZERO: Duration = Duration::ZERO;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) trait Outcome<T>: Sized {
    fn outcome(self) -> Result<T>;

    #[track_caller]
    fn value(self) -> T {
        self.outcome().unwrap()
    }

    #[track_caller]
    fn failure(self) -> ErrorKind {
        self.outcome().err().expect("a failure").kind()
    }
}

impl<T> Outcome<T> for PromiseFuture<T> {
    fn outcome(self) -> Result<T> {
        self.wait_timeout(PATIENCE)
    }
}

/// An executor that is shut down when the test ends.
pub(crate) struct Owned(SingleThreadEventExecutor);

impl Owned {
    pub(crate) fn new() -> Self {
        Self::with(ExecutorBuilder::new())
    }

    pub(crate) fn with(settings: ExecutorBuilder) -> Self {
        Self(DefaultEventExecutor::with_settings(&settings).unwrap().as_executor().clone())
    }

    pub(crate) fn with_manual_clock() -> (Self, ManualClock) {
        let clock = ManualClock::new();
        (Self::with(ExecutorBuilder::new().clock(clock.clone())), clock)
    }

    pub(crate) fn handle(&self) -> SingleThreadEventExecutor {
        self.0.clone()
    }

    /// Runs `code` on the loop, and waits for its value.
    #[track_caller]
    pub(crate) fn on_loop<T: Send + 'static>(
        &self,
        code: impl FnOnce(&LocalExecutor) -> T + Send + 'static,
    ) -> T {
        self.submit(|| code(&current())).value()
    }

    /// Keeps the loop inside a task until the sender is dropped.
    pub(crate) fn hold(&self) -> Sender<()> {
        let (block, inside, release) = gate();
        self.execute(block).unwrap();
        inside.value();
        release
    }
}

impl EventExecutor for Owned {
    fn as_executor(&self) -> &SingleThreadEventExecutor {
        &self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.shutdown();
    }
}

/// A task that blocks until the sender is dropped, and the future of its start.
pub(crate) fn gate() -> (impl FnOnce() + Send, PromiseFuture<()>, Sender<()>) {
    let ((entered, inside), (release, released)) = (promise(), mpsc::channel());
    let block = move || {
        entered.try_complete(Ok(()));
        _ = released.recv_timeout(PATIENCE);
    };
    (block, inside, release)
}

pub(crate) fn current() -> LocalExecutor {
    LocalExecutor::current().expect("a loop's thread")
}

/// What happened, in order, on any thread.
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Debug> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A task that adds `entry`.
    pub(crate) fn task(&self, entry: T) -> impl FnOnce() + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    /// A listener that adds `entry`.
    pub(crate) fn listener<R>(&self, entry: T) -> impl FnOnce(R) + use<T, R> {
        let log = self.clone();
        move |_| log.push(entry)
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) struct OnDrop<F: FnOnce()>(Option<F>);

pub(crate) fn on_drop<F: FnOnce()>(code: F) -> OnDrop<F> {
    OnDrop(Some(code))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A task that queues itself again for as long as the loop lets it.
pub(crate) fn requeue_for_ever() {
    _ = current().execute(requeue_for_ever);
}

/// For the few conditions that no event announces.
#[track_caller]
pub(crate) fn spin_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "the condition never held");
        std::thread::yield_now();
    }
}

type Hook<T> = Box<dyn Fn() -> T + Send>;

/// How a probed driver behaves. By default it has no events and nothing open.
pub(crate) struct Script {
    pub(crate) strategy: Box<dyn Fn(bool) -> Select + Send>,
    /// Runs as the loop prepares to sleep: after it has chosen to, and before it announces it.
    pub(crate) has_pending_work: Hook<bool>,
    pub(crate) wait: Hook<Result<()>>,
    pub(crate) process: Hook<Result<usize>>,
    pub(crate) wind_down: Hook<bool>,
    pub(crate) close_all: Hook<()>,
    pub(crate) returns_early: bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            strategy: Box::new(|_| Select::Select),
            has_pending_work: Box::new(|| false),
            wait: Box::new(|| Ok(())),
            process: Box::new(|| Ok(0)),
            wind_down: Box::new(|| true),
            close_all: Box::new(|| ()),
            returns_early: false,
        }
    }
}

/// Watches a loop from under it.
pub(crate) struct Probe {
    sleeps: Receiver<Option<Duration>>,
    causes: Receiver<WakeCause>,
    signals: Arc<AtomicUsize>,
}

impl Probe {
    pub(crate) fn start(settings: ExecutorBuilder, script: Script) -> (Owned, Self) {
        let (wake, woken) = mpsc::channel();
        let (slept, sleeps) = mpsc::channel();
        let (explained, causes) = mpsc::channel();
        let signals = Arc::<AtomicUsize>::default();
        let driver = ProbedDriver { script, woken, slept, explained };
        let executor = settings.build(CountingWaker(wake, signals.clone()), |_| Ok(driver));
        (Owned(executor.unwrap()), Self { sleeps, causes, signals })
    }

    /// A started loop that has gone to sleep with no deadline.
    pub(crate) fn asleep(settings: ExecutorBuilder) -> (Owned, Self) {
        let (executor, probe) = Self::start(settings, Script::default());
        assert_eq!(probe.sleep_after(&executor, |_| ()), None);
        (executor, probe)
    }

    /// Runs `code` on the loop, and returns the timeout of the sleep that follows.
    pub(crate) fn sleep_after(
        &self,
        executor: &Owned,
        code: impl FnOnce(&LocalExecutor) + Send + 'static,
    ) -> Option<Duration> {
        let (block, inside, release) = gate();
        executor
            .execute(move || {
                block();
                code(&current());
            })
            .unwrap();
        inside.value();
        self.sleeps.try_iter().for_each(drop);
        self.causes.try_iter().for_each(drop);
        self.signals.store(0, SeqCst);
        drop(release);
        self.next_sleep()
    }

    pub(crate) fn next_sleep(&self) -> Option<Duration> {
        self.sleeps.recv_timeout(PATIENCE).expect("the loop goes to sleep")
    }

    pub(crate) fn next_cause(&self) -> WakeCause {
        self.causes.recv_timeout(PATIENCE).expect("the loop wakes")
    }

    pub(crate) fn signals(&self) -> usize {
        self.signals.load(SeqCst)
    }
}

struct CountingWaker(Sender<()>, Arc<AtomicUsize>);

impl DriverWaker for CountingWaker {
    fn wake(&self) {
        self.1.fetch_add(1, SeqCst);
        _ = self.0.send(());
    }
}

struct ProbedDriver {
    script: Script,
    woken: Receiver<()>,
    slept: Sender<Option<Duration>>,
    explained: Sender<WakeCause>,
}

impl IoDriver for ProbedDriver {
    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        (self.script.wait)()?;
        if timeout == Some(ZERO) {
            self.woken.try_iter().for_each(drop);
        } else {
            _ = self.slept.send(timeout);
            if !self.script.returns_early {
                _ = self.woken.recv_timeout(timeout.unwrap_or(HOUR));
            }
        }
        Ok(())
    }

    fn process(&self) -> Result<usize> {
        (self.script.process)()
    }

    fn has_pending_work(&self) -> bool {
        (self.script.has_pending_work)()
    }

    fn select_strategy(&self, has_tasks: bool) -> Select {
        (self.script.strategy)(has_tasks)
    }

    fn after_wait(&self, cause: WakeCause) {
        _ = self.explained.send(cause);
    }

    fn wind_down(&self) -> bool {
        (self.script.wind_down)()
    }

    fn close_all(&self) {
        (self.script.close_all)();
    }
}
