//! One pooled connection, from its connect to its close.
//!
//! ```text
//! Idle ──lend──▶ Leased ──take_back──▶ Settling ──the read burst is over──▶ Idle
//!   └───────────────┴─────────────────────┴──▶ Retired ──the channel closes──▶ Gone
//! ```
//!
//! A shared connection stays `Idle` while it has leases, but is `Full` while it has room for no more.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nioxide_bootstrap::executor::{ListenerId, TimerId, log_in};
use nioxide_bootstrap::prelude::*;

use super::loop_pool::LoopPool;
use super::shelf::Shelf;
use super::upstream::error_for;
use super::wire::{Settle, Traffic, Wire};
use super::{LeaseProgress, LocalLease, Poolable};

pub(super) struct Entry<C: Poolable> {
    shelf: Rc<Shelf<C>>,
    channel: Channel,
    wire: Rc<Wire>,
    /// `None` while a lease has it.
    connection: Cell<Option<C>>,
    state: Cell<State>,
    is_shared: bool,
    leases: Cell<usize>,
    is_new: Cell<bool>,
    opened: Instant,
    used: Cell<Instant>,
    checked: Cell<Instant>,
    is_being_checked: Cell<bool>,
    timer: Cell<Option<TimerId>>,
    listener: Cell<Option<ListenerId>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// On its shelf.
    Idle,
    /// It is shared, and off its shelf until a lease ends.
    Full,
    Leased,
    Settling,
    /// It gets no new lease, and is closed when it has none.
    Retired,
    /// The pool has forgotten it.
    Gone,
}

impl<C: Poolable> Entry<C> {
    /// It fails for a connection that is of no use, since opening another would go on for ever.
    pub(super) fn new(
        shelf: &Rc<Shelf<C>>,
        wire: &Rc<Wire>,
        mut connection: C,
    ) -> Result<Rc<Self>> {
        let undialed = || Error::new(ErrorKind::InvalidState, "the pool's dialer was not used");
        let channel = wire.channel().ok_or_else(undialed)?.clone();
        let (is_shared, now) = (connection.share().is_some(), shelf.pool().executor().now());
        if !is_alive(&channel) || !connection.recycle() || !is_shared && wire.has_leftovers() {
            let message = format!("a new connection to {} is of no use", shelf.key());
            let cause = error_for(channel.close_reason());
            return Err(Error::with_source(cause.kind(), message, cause));
        }
        Ok(Rc::new(Self {
            shelf: Rc::clone(shelf),
            channel,
            wire: Rc::clone(wire),
            connection: Cell::new(Some(connection)),
            state: Cell::new(State::Idle),
            is_shared,
            leases: Cell::new(0),
            is_new: Cell::new(true),
            opened: now,
            used: Cell::new(now),
            checked: Cell::new(now),
            is_being_checked: Cell::new(false),
            timer: Cell::new(None),
            listener: Cell::new(None),
        }))
    }

    pub(super) fn enter_pool(self: &Rc<Self>) {
        let this = Rc::clone(self);
        match self.channel.closed().add_local_listener(move |_| this.leave_pool()) {
            Ok(listener) => self.listener.set(Some(listener)),
            Err(_) => return self.leave_pool(),
        }
        if !self.is_shared {
            self.wire.end_lease();
        }
        self.look_later(self.opened);
        self.shelf.offer(self);
        self.is_new.set(false);
    }

    #[inline]
    pub(super) fn pool(&self) -> &Rc<LoopPool<C>> {
        self.shelf.pool()
    }

    #[inline]
    pub(super) fn channel(&self) -> &Channel {
        &self.channel
    }

    /// How many callers it serves at once. Ask while it has its connection.
    pub(super) fn capacity(&self) -> usize {
        let connection = self.connection.take();
        let capacity = connection.as_ref().filter(|_| self.is_shared).map_or(1, C::max_leases);
        self.connection.set(connection);
        capacity.max(1)
    }

    /// `None` if it is shared.
    pub(super) fn traffic(&self) -> Option<&Traffic> {
        (!self.is_shared).then(|| self.wire.traffic())
    }

    pub(super) fn progress(&self, is_reused: bool) -> LeaseProgress {
        self.traffic().map_or(LeaseProgress::Answered, |it| it.progress(is_reused))
    }
}

/// Leases.
impl<C: Poolable> Entry<C> {
    /// Leases a connection that has been taken off its shelf, unless it is full or has to retire.
    #[inline]
    pub(super) fn lend(self: Rc<Self>) -> Option<LocalLease<C>> {
        let mut connection = self.connection.take()?;
        if !is_alive(&self.channel) || !connection.recycle() {
            self.connection.set(Some(connection));
            self.retire();
            return None;
        }
        if self.is_shared
            && let Some(copy) = connection.share()
        {
            self.connection.set(Some(std::mem::replace(&mut connection, copy)));
            if self.leases.get() >= self.capacity() {
                self.state.set(State::Full);
                return None;
            }
            self.shelf.shelve(Rc::clone(&self));
        } else {
            self.state.set(State::Leased);
            self.wire.begin_lease();
        }
        self.leases.update(|leases| leases + 1);
        let is_reused = !self.is_new.replace(false);
        if is_reused && !self.is_being_checked.get() {
            self.pool().counters().reused.increment();
        }
        Some(LocalLease::new(self, connection, is_reused))
    }

    #[inline]
    pub(super) fn take_back(self: &Rc<Self>, mut connection: C) {
        self.leases.update(|leases| leases - 1);
        if !self.is_being_checked.replace(false) {
            self.used.set(self.pool().executor().now());
        }
        match self.state.get() {
            State::Leased if connection.recycle() => {
                self.connection.set(Some(connection));
                self.state.set(State::Settling);
                self.wire.end_lease();
                self.wire.after_burst(Rc::clone(self));
            }
            State::Idle => self.shelf.close_if_surplus(self),
            State::Full => {
                self.state.set(State::Idle);
                self.shelf.offer(self);
            }
            _ => self.retire(),
        }
    }

    /// A lease has been dropped, perhaps in the middle of an exchange.
    #[cold]
    pub(super) fn abandon(self: &Rc<Self>, connection: C) {
        if self.is_shared {
            return self.take_back(connection);
        }
        let error = Error::new(ErrorKind::Cancelled, "its lease was dropped without a release");
        self.channel.abort_with(error);
    }

    pub(super) fn detach(self: &Rc<Self>) {
        if let Some(listener) = self.listener.take() {
            self.channel.closed().remove_listener(listener);
        }
        self.leave_pool();
    }
}

impl<C: Poolable> Settle for Entry<C> {
    #[inline]
    fn settle(self: Rc<Self>) {
        if self.state.get() != State::Settling {
            return;
        }
        if is_alive(&self.channel) && !self.wire.has_leftovers() {
            self.state.set(State::Idle);
            self.shelf.offer(&self);
        } else {
            self.retire();
        }
    }
}

/// Its end.
impl<C: Poolable> Entry<C> {
    pub(super) fn close_if_idle(self: &Rc<Self>) {
        if self.is_idle() {
            self.retire();
        }
    }

    fn is_idle(&self) -> bool {
        self.state.get() == State::Idle && self.leases.get() == 0
    }

    #[cold]
    fn retire(self: &Rc<Self>) {
        match self.state.get() {
            State::Gone => return,
            State::Idle => self.shelf.unshelve(self),
            State::Full | State::Leased | State::Settling | State::Retired => {}
        }
        self.state.set(State::Retired);
        if self.leases.get() == 0 {
            self.channel.close();
        }
    }

    fn leave_pool(self: &Rc<Self>) {
        if self.state.replace(State::Gone) == State::Gone {
            return;
        }
        if let Some(timer) = self.timer.take() {
            self.pool().executor().cancel_timer(timer);
        }
        if let Some(reason) = self.channel.close_reason() {
            let reason = reason.to_string();
            log_in!("client", DEBUG, on = self.channel, reason, "a pooled connection has closed");
        }
        let _connection = self.connection.take();
        self.shelf.remove(self);
    }
}

/// Time. A lease touches no timer: the one timer looks again whenever a limit may have been reached.
impl<C: Poolable> Entry<C> {
    fn look(self: &Rc<Self>) {
        let now = self.pool().executor().now();
        let [lifetime, idleness, check] = self.time_left(now).map(|it| it == Some(Duration::ZERO));
        if lifetime || idleness {
            return self.retire();
        }
        if check && self.is_idle() {
            self.check_health(now);
        }
        if !matches!(self.state.get(), State::Retired | State::Gone) {
            self.look_later(now);
        }
    }

    fn look_later(self: &Rc<Self>, now: Instant) {
        let Some(delay) = self.time_left(now).into_iter().flatten().min() else { return };
        let this = Rc::clone(self);
        self.timer.set(self.pool().executor().schedule(delay, move || this.look()).ok());
    }

    /// Until the end of its lifetime, the idle timeout and the next health check.
    fn time_left(&self, now: Instant) -> [Option<Duration>; 3] {
        let settings = self.pool().settings();
        let is_in_use = self.leases.get() > usize::from(self.is_being_checked.get());
        let used = if is_in_use { now } else { self.used.get() };
        let checked = if self.is_idle() { used.max(self.checked.get()) } else { now };
        [
            (settings.max_lifetime, self.opened),
            (settings.idle_timeout, used),
            (settings.check_interval(), checked),
        ]
        .map(|(limit, since)| Some(limit?.saturating_sub(now.duration_since(since))))
    }

    fn check_health(self: &Rc<Self>, now: Instant) {
        self.checked.set(now);
        self.is_being_checked.set(true);
        self.shelf.unshelve(self);
        let Some(mut lease) = Rc::clone(self).lend() else { return };
        let pool = Rc::clone(self.pool());
        _ = self.pool().executor().spawn(async move {
            let Some((interval, check)) = &pool.settings().health_check else { return };
            let outcome = timeout(*interval, check(&mut lease)).await;
            match outcome.and_then(|checked| checked) {
                Ok(()) => lease.release(),
                Err(cause) => {
                    pool.counters().failed_checks.increment();
                    let error = Error::with_source(cause.kind(), "a health check failed", cause);
                    lease.channel().abort_with(error);
                }
            }
        });
    }
}

#[inline]
fn is_alive(channel: &Channel) -> bool {
    channel.is_active() && !channel.is_input_shutdown() && !channel.is_output_shutdown()
}
