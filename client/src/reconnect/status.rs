//! Whether the client has a connection, for its handles to see and to wait for.

use std::mem;

use nioxide_bootstrap::channel::{Channel, PromiseFuture};
use nioxide_bootstrap::executor::{Promise, promise};
use parking_lot::Mutex;

use super::queue::closed;
use crate::{Error, Result};

pub(super) struct Status {
    state: Mutex<State>,
    stopped: Promise<()>,
}

struct State {
    link: Link,
    last_error: Option<Error>,
    /// Those who wait for the next connection.
    waiters: Option<Promise<Channel>>,
}

enum Link {
    Down,
    Up(Channel),
    Stopped(Error),
}

impl Status {
    pub(super) fn new() -> Self {
        let (stopped, _) = promise();
        stopped.set_uncancellable();
        let state = State { link: Link::Down, last_error: None, waiters: None };
        Self { state: Mutex::new(state), stopped }
    }

    pub(super) fn connection(&self) -> Option<Channel> {
        match &self.state.lock().link {
            Link::Up(channel) => Some(channel.clone()),
            Link::Down | Link::Stopped(_) => None,
        }
    }

    pub(super) fn connected(&self) -> PromiseFuture<Channel> {
        let mut state = self.state.lock();
        match &state.link {
            Link::Up(channel) if channel.is_active() => PromiseFuture::ready(Ok(channel.clone())),
            Link::Stopped(error) => PromiseFuture::ready(Err(error.clone())),
            Link::Up(_) | Link::Down => {
                let waiters = state.waiters.get_or_insert_with(|| promise().0);
                waiters.set_uncancellable();
                waiters.future()
            }
        }
    }

    pub(super) fn last_error(&self) -> Option<Error> {
        self.state.lock().last_error.clone()
    }

    pub(super) fn stopped(&self) -> PromiseFuture<()> {
        self.stopped.future()
    }

    pub(super) fn note_up(&self, channel: &Channel) {
        let mut state = self.state.lock();
        if let Link::Stopped(_) = state.link {
            // The supervisor's loop has ended before this one.
            drop(state);
            channel.close();
            return;
        }
        (state.link, state.last_error) = (Link::Up(channel.clone()), None);
        let Some(waiters) = state.waiters.take() else { return };
        drop(state);
        waiters.try_complete(Ok(channel.clone()));
    }

    pub(super) fn note_down(&self, cause: Error) {
        let mut state = self.state.lock();
        state.last_error = Some(cause);
        let lost = mem::replace(&mut state.link, Link::Down);
        drop((state, lost));
    }

    /// Returns the connection, if one is still up.
    pub(super) fn note_stopped(&self, outcome: Result<()>) -> Option<Channel> {
        let error = outcome.clone().err().unwrap_or_else(closed);
        let mut state = self.state.lock();
        let link = mem::replace(&mut state.link, Link::Stopped(error.clone()));
        let waiters = state.waiters.take();
        drop(state);
        if let Some(waiters) = waiters {
            waiters.try_complete(Err(error));
        }
        self.stopped.try_complete(outcome);
        if let Link::Up(channel) = link { Some(channel) } else { None }
    }
}
