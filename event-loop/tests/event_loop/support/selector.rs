//! The real selector, watched by the test and broken on demand.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use nioxide_event_loop::mio::{Events, Poll, Registry};
use nioxide_event_loop::{Selector, SelectorProvider};

/// What one blocking select does, in place of simply waiting.
pub(crate) enum Fault {
    ReturnEarly,
    Fail(io::ErrorKind),
    /// Runs after the loop has decided to sleep, and before it does.
    Before(Box<dyn FnOnce() + Send>),
}

type Sabotage = Box<dyn FnOnce(&Registry) -> io::Result<()> + Send>;

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) opened: usize,
    pub(crate) closed: usize,
    /// The timeout of every select so far.
    pub(crate) selects: Vec<Option<Duration>>,
    pub(crate) is_blocked: bool,
    pub(crate) faults: VecDeque<Fault>,
    /// Applied to the next selector as it opens.
    pub(crate) sabotage: Option<Sabotage>,
}

#[derive(Clone, Default)]
pub(crate) struct Selectors(Arc<Mutex<Record>>);

impl Selectors {
    pub(crate) fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    /// Whether the loop is in a real wait, with no fault left to come.
    pub(crate) fn is_asleep(&self) -> bool {
        let record = self.record();
        record.is_blocked && record.faults.is_empty()
    }
}

impl SelectorProvider for Selectors {
    fn open_selector(&self) -> io::Result<Box<dyn Selector>> {
        let poll = Poll::new()?;
        let sabotage = self.record().sabotage.take();
        sabotage.map_or(Ok(()), |sabotage| sabotage(poll.registry()))?;
        self.record().opened += 1;
        Ok(Box::new(Watched { poll, selectors: self.clone() }))
    }
}

struct Watched {
    poll: Poll,
    selectors: Selectors,
}

impl Selector for Watched {
    fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    fn select(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let blocks = timeout != Some(Duration::ZERO);
        let mut record = self.selectors.record();
        record.selects.push(timeout);
        let fault = if blocks { record.faults.pop_front() } else { None };
        record.is_blocked = blocks && fault.is_none();
        drop(record);
        match fault {
            Some(Fault::ReturnEarly) => return Ok(()),
            Some(Fault::Fail(kind)) => return Err(kind.into()),
            Some(Fault::Before(action)) => action(),
            None => {}
        }
        let result = self.poll.select(events, timeout);
        self.selectors.record().is_blocked = false;
        result
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.selectors.record().closed += 1;
    }
}
