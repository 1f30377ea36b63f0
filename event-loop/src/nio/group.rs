//! The owner of a group of loops.

use std::slice;

use nioxide_executor_core::MultithreadEventExecutorGroup;

use super::{NioEventLoop, NioEventLoopGroupBuilder};
use crate::sealed::Sealed;
use crate::{
    EventExecutorGroup, EventLoopGroup, EventLoopGroupHandle, EventLoopHandle, GroupHandle,
    PromiseFuture, Result,
};

/// The owner of a group of [`NioEventLoop`]s, each with a thread that starts on first use.
///
/// Dropping it asks for a [graceful shutdown](Self::shutdown_gracefully) and does not wait. Most
/// of its methods are those of [`EventExecutorGroup`].
#[derive(Debug)]
#[must_use = "dropping a group shuts it down; `detach` lets it run on"]
pub struct NioEventLoopGroup(MultithreadEventExecutorGroup<NioEventLoop>);

impl NioEventLoopGroup {
    /// A group of `threads` loops with the default settings. Zero means twice the cores.
    ///
    /// It fails if a selector cannot be opened, as when the process is out of descriptors.
    pub fn new(threads: usize) -> Result<Self> {
        Self::builder().threads(threads).build()
    }

    /// For a group with other settings.
    pub fn builder() -> NioEventLoopGroupBuilder {
        NioEventLoopGroupBuilder::new()
    }

    pub(super) fn own(loops: MultithreadEventExecutorGroup<NioEventLoop>) -> Self {
        Self(loops)
    }

    /// Asks every loop to end, and returns a future that completes when the last one has.
    ///
    /// Each loop has its listeners close, then its other channels, and cancels its
    /// [`NioTask`](super::NioTask)s. It goes on serving them until all have closed and no task has
    /// run for 100 ms, and after 15 s aborts what is left.
    /// [`shutdown_gracefully_with`](EventExecutorGroup::shutdown_gracefully_with) takes other times.
    pub fn shutdown_gracefully(&self) -> PromiseFuture<()> {
        self.0.shutdown_gracefully()
    }

    /// Gives up ownership: the loops run until a shutdown is requested through a handle.
    pub fn detach(self) -> GroupHandle<NioEventLoop> {
        self.0.detach()
    }
}

impl EventExecutorGroup for NioEventLoopGroup {
    type Executor = NioEventLoop;

    fn handle(&self) -> &GroupHandle<NioEventLoop> {
        self.0.handle()
    }
}

impl Sealed for NioEventLoopGroup {}

impl EventLoopGroup for NioEventLoopGroup {
    fn group_handle(&self) -> EventLoopGroupHandle {
        self.handle().group_handle()
    }

    fn next_loop(&self) -> EventLoopHandle {
        self.handle().next_loop()
    }
}

impl<'a> IntoIterator for &'a NioEventLoopGroup {
    type Item = &'a NioEventLoop;
    type IntoIter = slice::Iter<'a, NioEventLoop>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
