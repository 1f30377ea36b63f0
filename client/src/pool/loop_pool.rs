//! One loop's part of a pool.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nioxide_bootstrap::channel::{ChannelId, LocalExecutor};
use nioxide_bootstrap::executor::{Promise, TimerId, context};
use nioxide_bootstrap::prelude::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::acquire::Claim;
use super::builder::Settings;
use super::entry::Entry;
use super::metrics::Counters;
use super::shelf::Shelf;
use super::{Acquire, LocalLease, PoolKey, Poolable, Shared};

/// Its shelves and its [`LocalPool`](super::LocalPool)s keep it alive. Without those it has no state,
/// and is made again when it is needed.
pub(super) struct LoopPool<C: Poolable> {
    shared: Arc<Shared<C>>,
    member: usize,
    executor: LocalExecutor,
    /// Those that have a connection, a connect or a waiter.
    shelves: RefCell<FxHashMap<PoolKey, Rc<Shelf<C>>>>,
    entries: RefCell<BTreeMap<ChannelId, Rc<Entry<C>>>>,
    drains: RefCell<Vec<(Arc<Tally>, TimerId)>>,
}

/// The pools that have a part on a loop.
#[derive(Default)]
struct Registry(RefCell<Vec<Weak<dyn Any>>>);

impl<C: Poolable> LoopPool<C> {
    /// The running loop's part, if that is one of the pool's loops.
    pub(super) fn here(shared: &Arc<Shared<C>>) -> Option<Rc<Self>> {
        let member = shared.members.iter().position(|it| it.event_loop.in_event_loop())?;
        let registry = context::get::<Registry>()?;
        let mut parts = registry.0.borrow_mut();
        let mut alive = parts.iter().filter_map(|it| it.upgrade()?.downcast::<Self>().ok());
        if let Some(known) = alive.find(|it| Arc::ptr_eq(&it.shared, shared)) {
            return Some(known);
        }
        let new = Rc::new(Self {
            shared: Arc::clone(shared),
            member,
            executor: LocalExecutor::current()?,
            shelves: RefCell::default(),
            entries: RefCell::default(),
            drains: RefCell::default(),
        });
        parts.retain(|it| it.strong_count() > 0);
        parts.push(Rc::downgrade(&new) as _);
        Some(new)
    }

    /// What another thread needs to find this part again.
    pub(super) fn address(&self) -> (Arc<Shared<C>>, usize) {
        (Arc::clone(&self.shared), self.member)
    }

    #[inline]
    pub(super) fn settings(&self) -> &Settings<C> {
        &self.shared.settings
    }

    #[inline]
    pub(super) fn counters(&self) -> &Counters {
        &self.shared.members[self.member].counters
    }

    pub(super) fn bootstrap(&self) -> &Bootstrap {
        &self.shared.members[self.member].bootstrap
    }

    #[inline]
    pub(super) fn executor(&self) -> &LocalExecutor {
        &self.executor
    }

    #[inline]
    pub(super) fn is_draining(&self) -> bool {
        self.shared.is_draining.load(Relaxed)
    }
}

/// Leasing.
impl<C: Poolable> LoopPool<C> {
    #[inline]
    pub(super) fn take(&self, key: &PoolKey) -> Option<LocalLease<C>> {
        self.shelf(key).filter(|_| !self.is_draining())?.take()
    }

    pub(super) fn acquire<L: 'static>(
        self: &Rc<Self>,
        key: &PoolKey,
        convert: fn(LocalLease<C>) -> L,
        release: fn(L),
    ) -> Acquire<L> {
        if let Some(lease) = self.take(key) {
            return Acquire::ready(convert(lease), release);
        }
        let (claim, acquire) = Acquire::pending(self.executor.handle(), convert, release);
        self.serve(key, claim);
        acquire
    }

    pub(super) fn serve<L: 'static>(self: &Rc<Self>, key: &PoolKey, claim: Claim<C, L>) {
        if self.is_draining() {
            return claim.fail(Error::new(ErrorKind::Closed, "the pool is being drained"));
        }
        let shelf = self.shelf(key).unwrap_or_else(|| {
            let shelf = Rc::new(Shelf::new(Rc::clone(self), key.clone()));
            self.shelves.borrow_mut().insert(key.clone(), Rc::clone(&shelf));
            shelf
        });
        shelf.serve(claim);
    }

    #[inline]
    pub(super) fn shelf(&self, key: &PoolKey) -> Option<Rc<Shelf<C>>> {
        self.shelves.borrow().get(key).cloned()
    }

    pub(super) fn remove_shelf(&self, shelf: &Rc<Shelf<C>>) {
        if self.shelf(shelf.key()).is_some_and(|it| Rc::ptr_eq(&it, shelf)) {
            self.shelves.borrow_mut().remove(shelf.key());
        }
    }

    pub(super) fn entry(&self, id: ChannelId) -> Option<Rc<Entry<C>>> {
        self.entries.borrow().get(&id).cloned()
    }

    pub(super) fn add_entry(&self, entry: Rc<Entry<C>>) {
        self.counters().opened.increment();
        self.counters().open.increment();
        self.entries.borrow_mut().insert(entry.channel().id(), entry);
    }

    /// The connection has closed, or has been detached.
    pub(super) fn remove_entry(&self, channel: &Channel) {
        self.counters().open.decrement();
        let _entry = self.entries.borrow_mut().remove(&channel.id());
        for (tally, _) in &*self.drains.borrow() {
            tally.count(channel.close_reason());
        }
    }
}

/// Draining.
impl<C: Poolable> LoopPool<C> {
    pub(super) fn drain(self: &Rc<Self>, deadline: Option<(Arc<Tally>, Duration)>) {
        if let Some((tally, timeout)) = deadline {
            let this = Rc::clone(self);
            if let Ok(timer) = self.executor.schedule(timeout, move || this.end_drain(timeout)) {
                self.drains.borrow_mut().push((tally, timer));
            }
        }
        for entry in self.all_entries() {
            entry.close_if_idle();
        }
        self.report_if_drained();
    }

    /// A connect that nobody waits for does not hold the report up. Its connection is closed at once.
    pub(super) fn report_if_drained(&self) {
        if self.entries.borrow().is_empty() && self.counters().waiting.get() == 0 {
            for (_tally, timer) in self.drains.take() {
                self.executor.cancel_timer(timer);
            }
        }
    }

    fn end_drain(&self, timeout: Duration) {
        let message = format!("the pool was not drained within {timeout:?}");
        let error = Error::new(ErrorKind::TimedOut, message);
        let shelves: Vec<_> = self.shelves.borrow().values().cloned().collect();
        for shelf in shelves {
            shelf.fail_waiters(&error);
        }
        for entry in self.all_entries() {
            entry.channel().abort_with(error.clone());
        }
    }

    fn all_entries(&self) -> Vec<Rc<Entry<C>>> {
        self.entries.borrow().values().cloned().collect()
    }
}

/// Adds up a drain's report. Each loop holds it until it is done, and the last to drop it sends the report.
pub(super) struct Tally {
    total: Mutex<DrainReport>,
    promise: Promise<DrainReport>,
}

impl Tally {
    pub(super) fn new() -> (Arc<Self>, PromiseFuture<DrainReport>) {
        let (promise, report) = promise();
        promise.set_uncancellable();
        (Arc::new(Self { total: Mutex::default(), promise }), report)
    }

    fn count(&self, reason: Option<CloseReason>) {
        let mut total = self.total.lock();
        match reason {
            Some(CloseReason::Aborted | CloseReason::Shutdown | CloseReason::Error(_)) => {
                total.cut += 1;
            }
            _ => total.finished += 1,
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let total = self.total.get_mut();
        self.promise.try_complete(Ok(*total));
    }
}
