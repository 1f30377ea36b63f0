//! A server's listeners on their way through its addresses.

use std::vec;

use nioxide_channel::executor::{Promise, PromiseCombiner};
use nioxide_channel::{Address, Channel, Error, EventLoopGroupHandle};

use crate::Server;

pub(crate) struct Binding {
    /// At least one. The first finds the address, and the others join it there.
    listeners: Vec<Channel>,
    workers: EventLoopGroupHandle,
    promise: Promise<Server>,
    first_failure: Option<Error>,
}

impl Binding {
    pub(crate) fn new(
        listeners: Vec<Channel>,
        workers: EventLoopGroupHandle,
        promise: Promise<Server>,
    ) -> Self {
        let cancelled = listeners.clone();
        promise.on_cancel(move || close_all(&cancelled));
        Self { listeners, workers, promise, first_failure: None }
    }

    pub(crate) fn try_next(mut self, mut untried: vec::IntoIter<Address>) {
        let Some(address) = untried.next() else {
            return self.first_failure.take().map_or((), |error| self.fail(error));
        };
        self.listeners[0].bind(address.clone()).add_listener(move |outcome| match outcome {
            Ok(()) => self.bind_the_others(address),
            Err(error) => {
                self.first_failure.get_or_insert(error);
                self.try_next(untried);
            }
        });
    }

    pub(crate) fn fail(self, error: Error) {
        close_all(&self.listeners);
        self.promise.try_complete(Err(error));
    }

    fn bind_the_others(self, asked_for: Address) {
        // It has the port, if any would do.
        let address = self.listeners[0].local_addr().unwrap_or(asked_for);
        let mut others = PromiseCombiner::new();
        self.listeners[1..].iter().for_each(|other| others.add(other.bind(address.clone())));
        others.finish().add_listener(move |outcome| match outcome {
            Ok(()) => _ = self.promise.try_complete(Ok(Server::new(self.listeners, self.workers))),
            Err(error) => self.fail(error),
        });
    }
}

fn close_all(listeners: &[Channel]) {
    listeners.iter().for_each(|listener| _ = listener.close());
}
