//! Moving everything to a new selector.

use std::mem;

use mio::Registry;
use nioxide_executor_core::{Error, ErrorKind, Result};

use super::io::{NioBackend, token};
use super::poller::Poller;
use crate::seam::SocketKey;
use crate::sockets::Entry;

/// One or two early returns are ordinary, so a lower threshold turns rebuilding off.
const LOWEST_THRESHOLD: u32 = 3;

impl NioBackend {
    #[inline]
    pub(super) fn replace_selector_if_broken(&self, has_failed: bool) {
        let threshold = self.io.settings.rebuild_threshold;
        let early_returns = self.io.poller.borrow().early_returns();
        if has_failed {
            tracing::warn!("the selector failed; rebuilding it");
        } else if early_returns >= threshold && threshold >= LOWEST_THRESHOLD {
            tracing::warn!(early_returns, "the selector keeps returning early; rebuilding it");
        } else {
            return;
        }
        self.io.poller.borrow_mut().forgive_early_returns();
        if let Err(error) = self.rebuild_selector() {
            tracing::warn!(%error, "keeping the old selector");
        }
    }

    /// Tokens and remembered readiness stay as they are, and the new selector reports whatever is
    /// ready as it is registered. So an event that dies with the old one is not missed.
    #[cold]
    pub(super) fn rebuild_selector(&self) -> Result<()> {
        self.ensure_open()?;
        let (fresh, waker) = Poller::open(&*self.io.settings.provider)?;
        let old = mem::replace(&mut *self.io.poller.borrow_mut(), fresh);
        self.io.waker.replace(waker);

        // Nobody is told until all have moved, so that no callback finds the table half done.
        let keys = self.table.borrow().keys();
        let stranded: Vec<_> = keys
            .into_iter()
            .filter_map(|key| Some((key, self.move_entry(key, old.registry()).err()?)))
            .collect();
        drop(old);
        for (key, error) in stranded {
            let cause = Error::with_source(ErrorKind::Io, "cannot move to a new selector", error);
            self.evict(key, &cause);
        }
        Ok(())
    }

    fn move_entry(&self, key: SocketKey, old: &Registry) -> Result<()> {
        let mut table = self.table.borrow_mut();
        let endpoint = match table.get(key) {
            Some(Entry::Guest(_)) => {
                drop(table);
                return self.move_task(key, old);
            }
            entry => entry.filter(|entry| !entry.is_suspended()).and_then(Entry::endpoint),
        };
        let Some(endpoint) = endpoint else { return Ok(()) };
        // A broken selector may refuse. mio forgets the association all the same.
        let _ = endpoint.unwatch(old);
        Ok(endpoint.watch(self.io.poller.borrow().registry(), token(key))?)
    }
}
