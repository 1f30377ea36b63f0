//! What the channels of one loop share, and how a handle finds its channel there.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_event_loop::executor::{LocalExecutor, Pulse};
use nioxide_event_loop::seam::{self, SocketBackend};
use nioxide_event_loop::{Error, ErrorKind, Result};
use slab::Slab;

use super::LocalChannel;
use super::outbound_buffer::OutboundBuffer;
use super::spare_buffers::SpareBuffers;
use crate::handle::Home;
use crate::{Channel, ChannelId, EncodeBuffer};

thread_local! {
    static CHANNELS: RefCell<Slab<Rc<LocalChannel>>> = const { RefCell::new(Slab::new()) };
    /// Weak, so that the selector is not kept open until the thread's very end.
    static HOST: RefCell<Weak<Host>> = const { RefCell::new(Weak::new()) };
}

pub(crate) struct Host {
    pub(super) executor: LocalExecutor,
    pub(super) backend: Rc<dyn SocketBackend>,
    pub(super) home: Home,
    pub(super) pulse: Option<Arc<Pulse>>,
    observer: Option<Rc<dyn Observer>>,
    spare_buffers: RefCell<SpareBuffers>,
    scratch: Cell<Option<Box<EncodeBuffer>>>,
    /// Read bursts in progress. Until the last ends, every channel of the loop holds its flushes.
    bursts: Cell<u32>,
    held_flushes: RefCell<Vec<Rc<LocalChannel>>>,
    /// Calls on channels whose initializers are running. One initializer may run inside another.
    pub(super) early_calls: RefCell<Vec<(ChannelId, EarlyCall)>>,
}

type EarlyCall = Box<dyn FnOnce()>;

/// Hears what would otherwise only be logged. An embedded channel has one.
pub(crate) trait Observer {
    fn unhandled_message(&self, message: Box<dyn Any>);
    fn unhandled_user_event(&self, event: Box<dyn Any>);
    fn unhandled_error(&self, error: &Error);
    fn panicked(&self, payload: Box<dyn Any + Send>);
}

impl Host {
    pub(crate) fn new(
        executor: LocalExecutor,
        backend: Rc<dyn SocketBackend>,
        home: Home,
        observer: Option<Rc<dyn Observer>>,
    ) -> Rc<Self> {
        Rc::new(Self {
            pulse: executor.handle().pulse().cloned(),
            executor,
            backend,
            home,
            observer,
            spare_buffers: RefCell::default(),
            scratch: Cell::new(None),
            bursts: Cell::new(0),
            held_flushes: RefCell::default(),
            early_calls: RefCell::default(),
        })
    }

    /// That of the calling thread's I/O loop.
    pub(super) fn current() -> Result<Rc<Self>> {
        if let Some(host) = HOST.with_borrow(Weak::upgrade) {
            return Ok(host);
        }
        let home = Home::current()?;
        let gone = || Error::new(ErrorKind::Shutdown, "the loop has shut down");
        let (executor, backend) =
            home.executor.local().zip(seam::current_backend()).ok_or_else(gone)?;
        let host = Self::new(executor, backend, home, None);
        HOST.set(Rc::downgrade(&host));
        Ok(host)
    }

    pub(super) fn observer(&self) -> Option<&dyn Observer> {
        self.observer.as_deref()
    }

    #[inline]
    pub(super) fn lend_buffer(&self) -> Box<OutboundBuffer> {
        self.spare_buffers.borrow_mut().take()
    }

    #[inline]
    pub(super) fn take_back_buffer(&self, buffer: Box<OutboundBuffer>) {
        self.spare_buffers.borrow_mut().put(buffer);
    }

    #[inline]
    pub(super) fn begin_burst(&self) {
        self.bursts.set(self.bursts.get() + 1);
    }

    #[inline]
    pub(super) fn is_in_burst(&self) -> bool {
        self.bursts.get() > 0
    }

    /// Remembers that `channel`, which is not the one being read, holds a flush.
    pub(super) fn hold_flush(&self, channel: &LocalChannel) {
        self.held_flushes.borrow_mut().extend(channel.this.upgrade());
    }

    #[inline]
    pub(super) fn end_burst(&self) {
        self.bursts.set(self.bursts.get() - 1);
        if !self.is_in_burst() && !self.held_flushes.borrow().is_empty() {
            self.release_held_flushes();
        }
    }

    fn release_held_flushes(&self) {
        let mut held = self.held_flushes.take();
        for channel in held.drain(..) {
            channel.enter(|| channel.release_held_flush());
        }
        // Keeps the allocation for the next burst.
        self.held_flushes.replace(held);
    }
}

impl LocalChannel {
    /// The local face of `handle`, if this is its loop and a call can go straight to it.
    ///
    /// It cannot while the initializer runs, or while an encoder has the outbound buffer.
    #[inline]
    pub(crate) fn ready_for(handle: &Channel) -> Option<Rc<Self>> {
        Self::of(handle).filter(|local| local.has_pipeline.get() && !local.writing.is_buffer_lent())
    }

    #[inline]
    pub(crate) fn of(handle: &Channel) -> Option<Rc<Self>> {
        let slot = handle.slot().load(Relaxed) as usize;
        // A handle may be used while the thread's locals are being destroyed.
        let found = CHANNELS.try_with(|all| {
            all.borrow().get(slot).filter(|local| local.handle == *handle).cloned()
        });
        found.ok().flatten()
    }

    pub(crate) fn handles_on_this_thread() -> Vec<Channel> {
        CHANNELS.with_borrow(|all| all.iter().map(|(_, local)| local.handle.clone()).collect())
    }

    pub(super) fn enlist(self: &Rc<Self>) {
        let slot = CHANNELS.with_borrow_mut(|all| all.insert(Rc::clone(self)));
        self.handle.slot().store(slot as u32, Relaxed);
    }

    pub(super) fn delist(&self) {
        let slot = self.handle.slot().swap(u32::MAX, Relaxed) as usize;
        _ = CHANNELS.try_with(|all| all.borrow_mut().try_remove(slot));
    }

    /// Lends an empty buffer to an encoder whose bytes pass through another stage.
    pub(crate) fn with_scratch<T>(&self, encode: impl FnOnce(&mut EncodeBuffer) -> T) -> T {
        let mut scratch = self.host.scratch.take().unwrap_or_default();
        let outcome = encode(&mut scratch);
        scratch.truncate(0);
        self.host.scratch.set(Some(scratch));
        outcome
    }
}
