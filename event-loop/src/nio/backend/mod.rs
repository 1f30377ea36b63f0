//! The sockets of one loop, on mio.
//!
//! A turn has two steps. [`wait`](NioBackend::wait) copies the selector's events into the table
//! and runs no callback. [`serve_ready`](NioBackend::serve_ready) then gives each entry on the
//! ready list one turn, and an entry that stops on its budget goes to the back of the list. So no
//! event is in hand while user code closes sockets, reuses slots or rebuilds the selector.
//!
//! No cell is borrowed while an owner, a callback or a message is called or dropped.

mod connect;
mod endpoint;
mod linger;
mod reading;
mod rebuild;
mod registration;
mod requests;
mod sending;
mod shutdown;
mod table;
mod tasks;

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use mio::Waker;
use nioxide_executor_core::{Error, ErrorKind, Result};
use slab::Slab;

use self::linger::LingerQueue;
use self::shutdown::Phase;
pub(super) use self::shutdown::shut_down;
use self::table::{Entry, Table};
use super::poller::Poller;
use super::replaceable_waker::ReplaceableWaker;
use crate::buffer_pool::BufferPool;
use crate::counters::Counters;
use crate::seam::{SendBatch, SocketKey};
use crate::settings::Settings;

pub(super) struct NioBackend {
    table: RefCell<Table>,
    poller: RefCell<Poller>,
    pool: RefCell<BufferPool>,
    /// Sends that wait for room. They are kept apart so that an idle socket does not pay for one.
    parked_sends: RefCell<Slab<SendBatch>>,
    lingering: RefCell<LingerQueue>,
    phase: Cell<Phase>,
    /// Registrations and tasks that have yet to hear of the shutdown.
    untold: RefCell<Vec<SocketKey>>,
    waker: Arc<ReplaceableWaker<Waker>>,
    counters: Arc<Counters>,
    settings: Settings,
    this: Weak<Self>,
}

impl NioBackend {
    pub(super) fn new(
        poller: Poller,
        waker: Arc<ReplaceableWaker<Waker>>,
        counters: Arc<Counters>,
        settings: Settings,
    ) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            table: RefCell::default(),
            poller: RefCell::new(poller),
            pool: RefCell::new(BufferPool::new()),
            parked_sends: RefCell::default(),
            lingering: RefCell::default(),
            phase: Cell::new(Phase::Running),
            untold: RefCell::default(),
            waker,
            counters,
            settings,
            this: this.clone(),
        })
    }

    pub(super) fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let selected = self.poller.borrow_mut().select(timeout).map(|events| {
            let mut table = self.table.borrow_mut();
            events.iter().for_each(|event| table.note(event));
        });
        self.replace_selector_if_broken(selected.is_err());
        selected.map_err(|error| Error::with_source(ErrorKind::Io, "the selector failed", error))
    }

    /// Returns how many entries were on the list. Those that join it meanwhile wait for the next
    /// turn, so that no socket can keep the loop from its tasks or from the selector.
    pub(super) fn serve_ready(&self) -> usize {
        let ready = self.ready_count();
        for _ in 0..ready {
            self.serve_next();
        }
        ready
    }

    pub(super) fn ready_count(&self) -> usize {
        self.table.borrow().queued()
    }

    pub(super) fn has_pending_work(&self) -> bool {
        self.ready_count() > 0 || !self.untold.borrow().is_empty()
    }

    fn serve_next(&self) {
        let mut table = self.table.borrow_mut();
        let Some((key, entry)) = table.dequeue() else { return };
        match entry {
            Entry::Channel(registration) => {
                let owner = registration.owner.clone();
                let (can_send, kind) = (registration.can_send(), registration.readable_kind());
                drop(table);
                if can_send {
                    self.resume_send(key, &*owner);
                }
                if let Some(kind) = kind {
                    self.read_burst(key, kind, &*owner);
                }
            }
            Entry::Connecting(_) => {
                drop(table);
                self.finish_connect(key);
            }
            Entry::Lingering(_) => {
                drop(table);
                self.serve_lingering(key);
            }
            Entry::Task(_) => {
                drop(table);
                self.run_task(key);
            }
        }
    }

    /// Ends an entry of any kind against its will.
    fn evict(&self, key: SocketKey, cause: &Error) {
        let mut table = self.table.borrow_mut();
        match table.get(key) {
            Some(Entry::Channel(registration)) => {
                let owner = registration.owner.clone();
                drop(table);
                log_panic("an evicted channel", || owner.evicted(cause.clone()));
                self.close_registration(key, None);
            }
            Some(Entry::Connecting(_)) => {
                drop(table);
                self.conclude_connect(key, Err(io::Error::other(cause.clone())));
            }
            Some(Entry::Lingering(_)) => {
                drop(table);
                self.stop_lingering(key);
            }
            Some(Entry::Task(_)) => {
                drop(table);
                self.unregister_task(key, Some(cause.clone()));
            }
            None => {}
        }
    }
}

impl Drop for NioBackend {
    fn drop(&mut self) {
        self.waker.close();
    }
}

fn catch_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
}

/// For callbacks whose failure has nobody left to hear of it.
pub(super) fn log_panic(culprit: &str, call: impl FnOnce()) {
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(call)) {
        tracing::warn!("{culprit} {}", Error::from_panic(&*payload));
    }
}
