//! The pool and a lease as a handler sees them, on its own loop.

use std::convert::identity;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use nioxide_bootstrap::channel::Channel;

use super::entry::Entry;
use super::loop_pool::LoopPool;
use super::{Acquire, LeaseProgress, Pool, PoolKey, Poolable};

pub(super) const HELD: &str = "a lease has its connection until it ends";

/// One loop's part of a [`Pool`]. It stays on that loop, and keeps the pool open.
pub struct LocalPool<C: Poolable> {
    here: Rc<LoopPool<C>>,
    _pool: Pool<C>,
}

impl<C: Poolable> LocalPool<C> {
    /// Leases the idle connection that was used last, if there is one. It takes no lock and allocates
    /// nothing.
    #[inline]
    pub fn take(&self, key: &PoolKey) -> Option<LocalLease<C>> {
        self.here.take(key)
    }

    /// [`Pool::acquire`] for this loop. A handler [spawns](nioxide_bootstrap::channel::HandlerContext::spawn)
    /// it when [`take`](Self::take) has given nothing.
    pub fn acquire(&self, key: &PoolKey) -> Acquire<LocalLease<C>> {
        self.here.acquire(key, identity, LocalLease::release)
    }

    pub(super) fn new(pool: Pool<C>, here: Rc<LoopPool<C>>) -> Self {
        Self { here, _pool: pool }
    }
}

impl<C: Poolable> Clone for LocalPool<C> {
    fn clone(&self) -> Self {
        Self { here: Rc::clone(&self.here), _pool: self._pool.clone() }
    }
}

impl<C: Poolable> fmt::Debug for LocalPool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalPool").finish_non_exhaustive()
    }
}

/// A [`Lease`](super::Lease) that stays on its connection's loop.
#[must_use = "dropping a lease aborts its connection"]
pub struct LocalLease<C: Poolable> {
    entry: Rc<Entry<C>>,
    connection: Option<C>,
    is_reused: bool,
}

impl<C: Poolable> LocalLease<C> {
    /// See [`Lease::release`](super::Lease::release). Drop any pause of your own first.
    #[inline]
    pub fn release(mut self) {
        self.entry.take_back(self.connection.take().expect(HELD));
    }

    /// See [`Lease::detach`](super::Lease::detach).
    pub fn detach(mut self) -> C {
        self.entry.detach();
        self.connection.take().expect(HELD)
    }

    /// How far the exchange has come. Drop the lease before repeating a request, so that a write
    /// which a stage holds back cannot leave after all.
    pub fn progress(&self) -> LeaseProgress {
        self.entry.progress(self.is_reused)
    }

    /// Whether the connection had been in the pool before, and was not opened for this lease.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// The connection's channel.
    #[inline]
    pub fn channel(&self) -> &Channel {
        self.entry.channel()
    }

    #[inline]
    pub(super) fn new(entry: Rc<Entry<C>>, connection: C, is_reused: bool) -> Self {
        Self { entry, connection: Some(connection), is_reused }
    }

    /// The opposite of `new`. The lease goes on counting.
    pub(super) fn into_parts(mut self) -> (Rc<Entry<C>>, C, bool) {
        (Rc::clone(&self.entry), self.connection.take().expect(HELD), self.is_reused)
    }
}

impl<C: Poolable> Deref for LocalLease<C> {
    type Target = C;

    #[inline]
    fn deref(&self) -> &C {
        self.connection.as_ref().expect(HELD)
    }
}

impl<C: Poolable> DerefMut for LocalLease<C> {
    #[inline]
    fn deref_mut(&mut self) -> &mut C {
        self.connection.as_mut().expect(HELD)
    }
}

impl<C: Poolable> Drop for LocalLease<C> {
    #[inline]
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.entry.abandon(connection);
        }
    }
}

impl<C: Poolable> fmt::Debug for LocalLease<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalLease").field(self.channel()).finish()
    }
}
