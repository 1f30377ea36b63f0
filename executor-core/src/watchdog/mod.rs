//! Noticing a loop that is stuck, from a thread of its own.
//!
//! Each loop shows its progress in a [`pulse`]. The watchdog's thread samples those on its
//! [`patrol`], and rests for as long as every loop's [`presence`] says that it sleeps.

mod patrol;
mod presence;
mod pulse;
mod stall;
#[allow(unsafe_code)]
mod static_ref;

use std::fmt;
use std::time::Duration;

use self::presence::Bell;
pub use self::pulse::{HandlerName, OuterHandler, Pulse};
pub(crate) use self::pulse::{Origin, Watched};
pub use self::stall::Stall;
use crate::sync::{Arc, Mutex, ThreadBuilder};
use crate::{Error, ErrorKind, Result};

/// Reports a loop that spends too long on one task, one poll of a future or one socket's turn:
/// once while it is still stuck, and once more when it has recovered.
///
/// Give it to [`ExecutorBuilder::watchdog`](crate::ExecutorBuilder::watchdog). Clones share one
/// thread, which ends with the last of their loops and does not wake while they are all idle. While
/// any works, it looks eight times per threshold, but at most every millisecond and at least every
/// 250 ms. So a report may come two looks late, and a stall that ends within those is missed.
///
/// ```
/// use std::{sync::mpsc, time::Duration};
/// use nioxide_executor_core::*;
///
/// let (report, reports) = mpsc::channel();
/// let watchdog = Watchdog::with_callback(Duration::from_millis(50), move |stall| {
///     _ = report.send(stall.clone());
/// });
/// let settings = ExecutorBuilder::new().watchdog(watchdog);
/// let group = DefaultEventExecutorGroup::with_settings(1, &settings)?;
///
/// let (release, held) = mpsc::channel::<()>();
/// group.submit(move || held.recv()); // never block a loop like this
/// let stall = reports.iter().find(|stall| stall.task.is_some()).unwrap();
/// assert_eq!(stall.task.unwrap().file(), file!());
/// drop(release);
/// assert!(reports.recv().unwrap().is_over);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Watchdog(Arc<Shared>);

struct Shared {
    threshold: Duration,
    report: Box<dyn Fn(&Stall) + Send + Sync>,
    bell: Arc<Bell>,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    /// The loops that the thread has yet to take over.
    newcomers: Vec<Arc<Pulse>>,
    has_thread: bool,
}

impl Watchdog {
    /// Logs through `tracing`, with the target `nioxide::watchdog`: a warning for a stall, and
    /// information for its end. A threshold of zero fails the executor's build.
    pub fn new(threshold: Duration) -> Self {
        Self::with_callback(threshold, Stall::log)
    }

    /// Calls `report` in place of logging. That runs on the watchdog's thread, which looks at no
    /// loop meanwhile.
    pub fn with_callback(
        threshold: Duration,
        report: impl Fn(&Stall) + Send + Sync + 'static,
    ) -> Self {
        let (bell, roster) = Default::default();
        Self(Arc::new(Shared { threshold, report: Box::new(report), bell, roster }))
    }

    /// Takes on a loop that has not started.
    pub(crate) fn watch(&self) -> Result<Watched> {
        if self.0.threshold.is_zero() {
            let message = "a watchdog's threshold must be above zero";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut roster = self.0.roster.lock();
        if !roster.has_thread {
            let shared = self.0.clone();
            let thread = ThreadBuilder::new().name("nioxide-watchdog".to_owned());
            thread.spawn(move || patrol::run(&shared)).map_err(|cause| {
                Error::with_source(ErrorKind::Io, "cannot start the watchdog's thread", cause)
            })?;
            roster.has_thread = true;
        }
        let pulse = Arc::new(Pulse::new(self.0.bell.clone()));
        roster.newcomers.push(pulse.clone());
        Ok(Watched(pulse))
    }
}

impl fmt::Debug for Watchdog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watchdog").field("threshold", &self.0.threshold).finish_non_exhaustive()
    }
}
