//! A pool's figures.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The figures of a [`Pool`](crate::Pool), over all its keys and loops. They are read one by one, so
/// they need not add up while it is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolMetrics {
    /// Connections that are open now, whether idle or leased.
    pub open: u64,
    /// Those of them that are ready to be leased.
    pub idle: u64,
    /// Connects in progress.
    pub connecting: u64,
    /// Callers that wait for a connection.
    pub waiting: u64,
    /// Connections opened so far.
    pub opened: u64,
    /// Leases so far of a connection that was not opened for them.
    pub reused: u64,
    /// Connects that have failed.
    pub failed_connects: u64,
    /// Health checks that have failed.
    pub failed_checks: u64,
    /// Callers that have waited for the whole acquire timeout.
    pub timed_out: u64,
    /// Callers that were refused because too many waited.
    pub refused: u64,
}

/// One loop's part. Each has a cache line of its own, since a loop writes to it for every lease.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Counters {
    pub(super) open: Counter,
    pub(super) idle: Counter,
    pub(super) connecting: Counter,
    pub(super) waiting: Counter,
    pub(super) opened: Counter,
    pub(super) reused: Counter,
    pub(super) failed_connects: Counter,
    pub(super) failed_checks: Counter,
    pub(super) timed_out: Counter,
    pub(super) refused: Counter,
}

impl Counters {
    pub(super) fn add_to(&self, total: &mut PoolMetrics) {
        total.open += self.open.get();
        total.idle += self.idle.get();
        total.connecting += self.connecting.get();
        total.waiting += self.waiting.get();
        total.opened += self.opened.get();
        total.reused += self.reused.get();
        total.failed_connects += self.failed_connects.get();
        total.failed_checks += self.failed_checks.get();
        total.timed_out += self.timed_out.get();
        total.refused += self.refused.get();
    }
}

/// It has one writer, so counting is a plain load and store.
#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn increment(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }

    #[inline]
    pub(super) fn decrement(&self) {
        self.0.store(self.get() - 1, Relaxed);
    }
}
