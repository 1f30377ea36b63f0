//! A lease that any thread may hold.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;

use nioxide_bootstrap::channel::{Channel, EventExecutor};

use super::entry::Entry;
use super::local::HELD;
use super::loop_pool::LoopPool;
use super::wire::Traffic;
use super::{LeaseProgress, LocalLease, Poolable, Shared};

/// The use of a pooled connection, to which it dereferences.
///
/// [`release`](Self::release) it when the exchange is over. Dropping it, as an early return or a
/// cancelled future does, aborts the connection: a late reply must not reach the next caller.
#[must_use = "dropping a lease aborts its connection"]
pub struct Lease<C: Poolable + Send> {
    connection: Option<C>,
    channel: Channel,
    /// `None` for a shared connection.
    traffic: Option<Traffic>,
    is_reused: bool,
    pool: Arc<Shared<C>>,
    member: usize,
}

impl<C: Poolable + Send> Lease<C> {
    /// Gives the connection back. It is closed instead if it has ended, if input is left over, or if
    /// the pool has no more use for it.
    pub fn release(mut self) {
        let connection = self.connection.take().expect(HELD);
        self.on_its_loop(|entry| entry.take_back(connection));
    }

    /// Takes the connection out of the pool for good, as after an upgrade. It no longer counts against
    /// the limit, and a drain does not close it.
    pub fn detach(mut self) -> C {
        self.on_its_loop(|entry| entry.detach());
        self.connection.take().expect(HELD)
    }

    /// How far the exchange has come. A write may be on its way to the loop, so this is never
    /// [`Unsent`](LeaseProgress::Unsent) while the channel still takes writes.
    pub fn progress(&self) -> LeaseProgress {
        let is_final = self.channel.is_output_shutdown();
        match self.traffic.as_ref().map(|it| it.progress(self.is_reused)) {
            Some(LeaseProgress::Unsent) if !is_final => {
                LeaseProgress::Unanswered { was_reused: self.is_reused }
            }
            Some(progress) => progress,
            None => LeaseProgress::Answered,
        }
    }

    /// Whether the connection had been in the pool before, and was not opened for this lease.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// The connection's channel.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    pub(super) fn new(lease: LocalLease<C>) -> Self {
        let (entry, connection, is_reused) = lease.into_parts();
        let (pool, member) = entry.pool().address();
        let (channel, traffic) = (entry.channel().clone(), entry.traffic().cloned());
        Self { connection: Some(connection), channel, traffic, is_reused, pool, member }
    }

    /// Drops `call` if the connection has closed.
    fn on_its_loop(&self, call: impl FnOnce(&Rc<Entry<C>>) + Send + 'static) {
        let (pool, id) = (Arc::clone(&self.pool), self.channel.id());
        let task = move || {
            if let Some(entry) = LoopPool::here(&pool).and_then(|here| here.entry(id)) {
                call(&entry);
            }
        };
        let home = &self.pool.members[self.member].event_loop;
        if home.in_event_loop() {
            task();
        } else {
            // A loop that refuses has shut down, and closed its channels.
            _ = home.as_executor().force_execute(task);
        }
    }
}

impl<C: Poolable + Send> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.connection.as_ref().expect(HELD)
    }
}

impl<C: Poolable + Send> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut C {
        self.connection.as_mut().expect(HELD)
    }
}

impl<C: Poolable + Send> Drop for Lease<C> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.on_its_loop(|entry| entry.abandon(connection));
        }
    }
}

impl<C: Poolable + Send> fmt::Debug for Lease<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.channel).finish()
    }
}
