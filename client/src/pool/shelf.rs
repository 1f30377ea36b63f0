//! One key's connections and waiters on one loop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nioxide_bootstrap::executor::{TimerId, log_in};
use nioxide_bootstrap::prelude::*;

use super::acquire::{Claim, Claimant};
use super::entry::Entry;
use super::loop_pool::LoopPool;
use super::wire::Wire;
use super::{Dialer, LocalLease, PoolKey, Poolable, shut_down};

/// While a caller waits, no connection is idle. A connect belongs to no waiter: whichever connection
/// comes first, new or released, goes to the oldest.
pub(super) struct Shelf<C: Poolable> {
    pool: Rc<LoopPool<C>>,
    key: PoolKey,
    /// The last was used last, so that a surplus at the front times out.
    idle: RefCell<Vec<Rc<Entry<C>>>>,
    /// By their number, which is the order of their calls.
    waiters: RefCell<BTreeMap<u64, Waiter<C>>>,
    next_number: Cell<u64>,
    open: Cell<usize>,
    connecting: Cell<usize>,
    /// How many waiters a connect is expected to serve: as many as the last one could.
    per_connect: Cell<usize>,
}

struct Waiter<C: Poolable> {
    claimant: Rc<dyn Claimant<C>>,
    timer: Option<TimerId>,
}

impl<C: Poolable> Shelf<C> {
    pub(super) fn new(pool: Rc<LoopPool<C>>, key: PoolKey) -> Self {
        let (idle, waiters, next_number, open, connecting) = Default::default();
        let per_connect = Cell::new(if (pool.settings().may_share)(&key) { usize::MAX } else { 1 });
        Self { pool, key, idle, waiters, next_number, open, connecting, per_connect }
    }

    #[inline]
    pub(super) fn pool(&self) -> &Rc<LoopPool<C>> {
        &self.pool
    }

    pub(super) fn key(&self) -> &PoolKey {
        &self.key
    }

    #[inline]
    pub(super) fn take(&self) -> Option<LocalLease<C>> {
        loop {
            let entry = self.idle.borrow_mut().pop()?;
            self.pool.counters().idle.decrement();
            if let Some(lease) = entry.lend() {
                return Some(lease);
            }
        }
    }

    /// Gives a connection that is fit for a lease to the waiters, or keeps it.
    #[inline]
    pub(super) fn offer(self: &Rc<Self>, entry: &Rc<Entry<C>>) {
        self.shelve(Rc::clone(entry));
        if !self.waiters.borrow().is_empty() {
            self.review();
        }
        self.close_if_surplus(entry);
    }

    #[inline]
    pub(super) fn close_if_surplus(&self, entry: &Rc<Entry<C>>) {
        if self.pool.is_draining() || self.idle.borrow().len() > self.pool.settings().max_idle {
            entry.close_if_idle();
        }
    }

    #[inline]
    pub(super) fn shelve(&self, entry: Rc<Entry<C>>) {
        self.pool.counters().idle.increment();
        self.idle.borrow_mut().push(entry);
    }

    pub(super) fn unshelve(&self, entry: &Rc<Entry<C>>) {
        let mut idle = self.idle.borrow_mut();
        if let Some(index) = idle.iter().position(|it| Rc::ptr_eq(it, entry)) {
            self.pool.counters().idle.decrement();
            idle.remove(index);
        }
    }

    /// A connection has closed, or has been detached.
    pub(super) fn remove(self: &Rc<Self>, entry: &Rc<Entry<C>>) {
        self.unshelve(entry);
        self.open.update(|open| open - 1);
        self.pool.remove_entry(entry.channel());
        self.review();
    }

    /// Does what a change has made due: it serves waiters, connects for the rest, and removes a shelf
    /// that is empty.
    fn review(self: &Rc<Self>) {
        while self.has_waiter()
            && let Some(lease) = self.take()
        {
            match self.pop_waiter() {
                Some(claimant) => claimant.complete(Ok(lease)),
                None => lease.release(),
            }
        }
        while self.lacks_a_connect() && self.room() > 0 {
            self.connect();
        }
        if self.open.get() + self.connecting.get() + self.waiters.borrow().len() == 0 {
            self.pool.remove_shelf(self);
        }
        self.pool.report_if_drained();
    }

    fn lacks_a_connect(&self) -> bool {
        self.waiters.borrow().len() > self.connecting.get().saturating_mul(self.per_connect.get())
    }

    fn room(&self) -> usize {
        self.pool.settings().max_connections - self.open.get() - self.connecting.get()
    }
}

/// Waiters.
impl<C: Poolable> Shelf<C> {
    pub(super) fn serve<L: 'static>(self: &Rc<Self>, claim: Claim<C, L>) {
        if let Some(lease) = self.take() {
            return claim.complete(Ok(lease));
        }
        match self.admit() {
            Ok(()) => self.enqueue(claim),
            Err(error) => claim.fail(error),
        }
        self.review();
    }

    pub(super) fn fail_waiters(self: &Rc<Self>, error: &Error) {
        while let Some(claimant) = self.pop_waiter() {
            claimant.complete(Err(error.clone()));
        }
        self.review();
    }

    fn admit(&self) -> Result<()> {
        let limit = self.pool.settings().max_waiters;
        let with_a_connect = self.connecting.get() + self.room();
        if self.waiters.borrow().len() < with_a_connect.saturating_add(limit) {
            return Ok(());
        }
        self.pool.counters().refused.increment();
        let message =
            format!("{limit} callers wait for a connection to {} (max_waiters)", self.key);
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    fn enqueue<L: 'static>(self: &Rc<Self>, claim: Claim<C, L>) {
        let (executor, number) = (self.pool.executor(), self.next_number.get());
        let timer = self.pool.settings().acquire_timeout.map(|limit| {
            let (this, waited) = (Rc::clone(self), executor.now().duration_since(claim.since()));
            executor.schedule(limit.saturating_sub(waited), move || this.time_out(number, limit))
        });
        let timer = match timer.transpose() {
            Ok(timer) => timer,
            Err(error) => return claim.fail(error),
        };
        self.next_number.set(number + 1);
        self.pool.counters().waiting.increment();
        let ((shared, _), key, claim) = (self.pool.address(), self.key.clone(), Rc::new(claim));
        self.waiters.borrow_mut().insert(number, Waiter { claimant: claim.clone(), timer });
        claim.on_leave(move || {
            if let Some(shelf) = LoopPool::here(&shared).and_then(|here| here.shelf(&key)) {
                shelf.withdraw(number);
            }
        });
    }

    /// The number may be another's by now, on a new shelf for the same key.
    fn withdraw(self: &Rc<Self>, number: u64) {
        if self.waiters.borrow().get(&number).is_some_and(|it| it.claimant.has_left()) {
            self.remove_waiter(number);
            self.review();
        }
    }

    fn time_out(self: &Rc<Self>, number: u64, limit: Duration) {
        let Some(claimant) = self.remove_waiter(number) else { return };
        self.pool.counters().timed_out.increment();
        let message =
            format!("waited {limit:?} for a connection to {} (acquire_timeout)", self.key);
        claimant.complete(Err(Error::new(ErrorKind::TimedOut, message)));
        self.review();
    }

    /// First removes those at the front who have left, and whose word of that is still on its way.
    fn has_waiter(&self) -> bool {
        loop {
            let first = self.waiters.borrow().values().next().map(|it| it.claimant.has_left());
            match first {
                Some(true) => drop(self.pop_waiter()),
                Some(false) => return true,
                None => return false,
            }
        }
    }

    fn pop_waiter(&self) -> Option<Rc<dyn Claimant<C>>> {
        let first = *self.waiters.borrow().keys().next()?;
        self.remove_waiter(first)
    }

    fn remove_waiter(&self, number: u64) -> Option<Rc<dyn Claimant<C>>> {
        let Waiter { claimant, timer } = self.waiters.borrow_mut().remove(&number)?;
        self.pool.counters().waiting.decrement();
        if let Some(timer) = timer {
            self.pool.executor().cancel_timer(timer);
        }
        Some(claimant)
    }
}

/// Connects.
impl<C: Poolable> Shelf<C> {
    fn connect(self: &Rc<Self>) {
        if self.pool.executor().handle().is_shutdown() {
            return self.fail_waiters(&shut_down());
        }
        self.connecting.update(|connecting| connecting + 1);
        self.pool.counters().connecting.increment();
        let (shelf, first_latecomer) = (Rc::clone(self), self.next_number.get());
        let attempt = Attempt { shelf, wire: Rc::default(), first_latecomer, outcome: None };
        // If the loop refuses, dropping the attempt reports that.
        _ = self.pool.executor().spawn(attempt.run());
    }

    fn end_connect(self: &Rc<Self>, outcome: Result<Rc<Entry<C>>>, first_latecomer: u64) {
        self.connecting.update(|connecting| connecting - 1);
        self.pool.counters().connecting.decrement();
        match outcome {
            Ok(entry) => {
                self.open.update(|open| open + 1);
                self.per_connect.set(entry.capacity());
                self.pool.add_entry(Rc::clone(&entry));
                entry.enter_pool();
            }
            Err(error) => self.report_failed_connect(&error, first_latecomer),
        }
        self.review();
    }

    /// The oldest waiter gets the error, unless each has another connect to wait for. So do the others
    /// whom it was to serve, if they have waited for all of it.
    fn report_failed_connect(&self, error: &Error, first_latecomer: u64) {
        self.pool.counters().failed_connects.increment();
        let mut told = 0;
        while told < self.per_connect.get()
            && self.has_waiter()
            && self.lacks_a_connect()
            && (told == 0 || self.waiters.borrow().range(..first_latecomer).next().is_some())
            && let Some(claimant) = self.pop_waiter()
        {
            claimant.complete(Err(error.clone()));
            told += 1;
        }
        if told > 0 {
            return;
        }
        let (remote, error) = (self.key.to_string(), error.to_string());
        log_in!("client", DEBUG, remote, error, "a connect that nobody waits for has failed");
    }
}

/// A connect in progress. It reports when it is dropped, so that not even a panic keeps its place.
struct Attempt<C: Poolable> {
    shelf: Rc<Shelf<C>>,
    wire: Rc<Wire>,
    /// The number of the first waiter who came after its start.
    first_latecomer: u64,
    outcome: Option<Result<Rc<Entry<C>>>>,
}

impl<C: Poolable> Attempt<C> {
    async fn run(mut self) {
        let connected = self.connect().await;
        self.outcome = Some(connected.and_then(|it| Entry::new(&self.shelf, &self.wire, it)));
    }

    async fn connect(&self) -> Result<C> {
        let Shelf { pool, key, .. } = &*self.shelf;
        let dialer = Dialer::new(pool.bootstrap().clone(), key.clone(), Rc::clone(&self.wire));
        let connecting = (pool.settings().connect)(dialer);
        let Some(limit) = pool.settings().connect_timeout else { return connecting.await };
        timeout(limit, connecting).await.map_err(|error| match error.kind() {
            ErrorKind::TimedOut => {
                let message = format!("cannot connect to {key} within {limit:?} (connect_timeout)");
                Error::new(ErrorKind::TimedOut, message)
            }
            _ => error,
        })?
    }
}

impl<C: Poolable> Drop for Attempt<C> {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| {
            Err(match self.shelf.pool.executor().handle().is_shutdown() {
                true => shut_down(),
                false => Error::new(ErrorKind::Panicked, "the pool's connect function panicked"),
            })
        });
        if let (Err(error), Some(channel)) = (&outcome, self.wire.channel()) {
            channel.abort_with(error.clone());
        }
        self.shelf.end_connect(outcome, self.first_latecomer);
    }
}
