//! The back end, as the executor's run loop sees it.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nioxide_executor_core::{IoDriver, log_in};
use rustix::event::{EventfdFlags, eventfd};

use super::io::UringBackend;
use crate::current::{self, CurrentLoop};
use crate::waker::Signal;
use crate::{Error, ErrorKind, EventLoopHandle, Result};

/// Closing takes a turn or two. This only keeps a faulty kernel from holding the loop for ever.
const LONGEST_CLOSE: Duration = Duration::from_secs(10);

pub(super) struct UringDriver(Rc<UringBackend>);

impl UringDriver {
    /// Makes this the calling thread's loop, until the driver is dropped.
    pub(super) fn enter(handle: EventLoopHandle, backend: Rc<UringBackend>) -> Self {
        current::set(Some(CurrentLoop { handle, backend: backend.clone() }));
        Self(backend)
    }

    fn await_closes(&self) -> io::Result<()> {
        let deadline = Instant::now() + LONGEST_CLOSE;
        while self.0.table.borrow().entries().next().is_some() {
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or(io::ErrorKind::TimedOut)?;
            self.0.wait(Some(if self.has_pending_work() { Duration::ZERO } else { left }))?;
            self.0.serve_ready();
        }
        Ok(())
    }
}

impl IoDriver for UringDriver {
    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.0.wait(timeout).map_err(|e| Error::with_source(ErrorKind::Io, "io_uring failed", e))
    }

    fn process(&self) -> Result<usize> {
        Ok(self.0.serve_ready())
    }

    fn has_pending_work(&self) -> bool {
        self.0.has_pending_work() || self.0.io.has_starved_streams()
    }

    fn wind_down(&self) -> bool {
        self.0.wind_down()
    }

    fn close_all(&self) {
        self.0.close_all();
        if let Err(error) = self.await_closes() {
            log_in!(
                "event_loop",
                ERROR,
                error = error.to_string(),
                "io_uring did not close every socket of a loop"
            );
        }
    }
}

impl Drop for UringDriver {
    fn drop(&mut self) {
        current::set(None);
    }
}

/// An eventfd that the ring polls. Each write ends a wait, so it is never read.
#[derive(Clone)]
pub(super) struct Doorbell(pub(super) Arc<OwnedFd>);

impl Doorbell {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }
}

impl Signal for Doorbell {
    fn signal(&self) {
        if let Err(error) = rustix::io::write(&self.0, &1_u64.to_ne_bytes()) {
            log_in!("event_loop", ERROR, error = error.to_string(), "cannot wake an event loop");
        }
    }
}
