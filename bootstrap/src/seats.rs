//! The limit on a server's connections, which all its listeners share.

use std::collections::VecDeque;
use std::sync::Arc;

use nioxide_channel::PromiseFuture;
use nioxide_channel::executor::{Promise, promise};
use parking_lot::Mutex;

#[derive(Clone, Debug)]
pub(crate) struct Seats(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    vacant: usize,
    /// At most one for each listener, and none while a seat is vacant.
    waiting: VecDeque<Promise<Seat>>,
}

/// The right to one open connection. Dropping it passes it to the listener that has waited longest.
#[derive(Debug)]
pub(crate) struct Seat(Seats);

impl Seats {
    pub(crate) fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(State { vacant: count, waiting: VecDeque::new() })))
    }

    /// A vacant seat, or else a place in the line for one.
    pub(crate) fn take(&self) -> Result<Seat, PromiseFuture<Seat>> {
        let mut state = self.0.lock();
        if state.vacant > 0 {
            state.vacant -= 1;
            return Ok(Seat(self.clone()));
        }
        let (promise, seat) = promise();
        state.waiting.push_back(promise);
        Err(seat)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        let Some(next) = state.waiting.pop_front() else { return state.vacant += 1 };
        drop(state);
        // If that listener has closed, this drops the new seat, which so moves on.
        next.try_complete(Ok(Self(self.0.clone())));
    }
}
