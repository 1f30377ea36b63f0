//! The settings of a group.

use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use nioxide_executor_core::MultithreadEventExecutorGroup;

use super::settings::Settings;
use super::{NioEventLoop, NioEventLoopGroup, SelectStrategy, SelectorProvider};
use crate::{ExecutorBuilder, Result};

/// Builds a [`NioEventLoopGroup`]. Each setter names its default.
///
/// ```
/// use nioxide_event_loop::NioEventLoopGroup;
///
/// let workers = NioEventLoopGroup::builder()
///     .threads(4)
///     .io_ratio(70)
///     .executor(|executor| executor.thread_name("worker").max_pending_tasks(100_000))
///     .build()?;
/// # workers.shutdown_gracefully().wait()?;
/// # Ok::<(), nioxide_event_loop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NioEventLoopGroupBuilder {
    threads: usize,
    executor: ExecutorBuilder,
    settings: Settings,
}

impl NioEventLoopGroupBuilder {
    pub(super) fn new() -> Self {
        let executor = ExecutorBuilder::new().thread_name("nio");
        Self { threads: 0, executor, settings: Settings::default() }
    }

    /// How many loops there are. Zero, the default, means twice the cores.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// The percentage of a busy loop's time that is meant for I/O: from 1 to 100, by default 50.
    /// [`ExecutorBuilder::io_ratio`] has the details.
    pub fn io_ratio(self, percent: u8) -> Self {
        self.executor(|executor| executor.io_ratio(percent))
    }

    /// Changes what all executors have: the threads, whose names start with `nio` by default, the
    /// queue's bound, the clock, the chooser and the pause after an error.
    pub fn executor(mut self, change: impl FnOnce(ExecutorBuilder) -> ExecutorBuilder) -> Self {
        self.executor = change(self.executor);
        self
    }

    /// Where the loops get their selectors. The default is [`mio::Poll::new`].
    pub fn selector_provider(mut self, provider: impl SelectorProvider) -> Self {
        self.settings.provider = Arc::new(provider);
        self
    }

    /// How the loops wait; each gets a clone of its own. By default a loop polls while it has
    /// work, and otherwise blocks.
    pub fn select_strategy(mut self, strategy: impl SelectStrategy + Clone + Sync) -> Self {
        self.settings.new_strategy = Some(Arc::new(move || Box::new(strategy.clone())));
        self
    }

    /// How many waits in a row may return early and empty before the selector is rebuilt. The
    /// default is 512, and anything under 3 means never.
    pub fn rebuild_threshold(mut self, early_returns: u32) -> Self {
        self.settings.rebuild_threshold = early_returns;
        self
    }

    /// How many sockets of closed channels a loop may keep open, so that a reset does not destroy
    /// their last bytes. One more closes the oldest. The default is 1,024.
    pub fn max_lingering(mut self, sockets: usize) -> Self {
        self.settings.max_lingering = sockets;
        self
    }

    /// Opens a selector for each loop. The threads start on first use.
    ///
    /// It fails if a setting is out of range or a selector cannot be opened, and then leaves no
    /// thread or descriptor behind.
    pub fn build(&self) -> Result<NioEventLoopGroup> {
        let threads = match self.threads {
            0 => 2 * thread::available_parallelism().map_or(1, NonZero::get),
            threads => threads,
        };
        let new_loop = |executor: &_| NioEventLoop::open(executor, &self.settings);
        MultithreadEventExecutorGroup::from_fn(threads, &self.executor, new_loop)
            .map(NioEventLoopGroup::own)
    }
}
