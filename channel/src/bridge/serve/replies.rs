//! The requests in flight, and whose reply goes out next.

use std::collections::VecDeque;

pub(super) struct Replies<T> {
    /// Oldest first. `None` keeps the place of a request that is running.
    queue: VecDeque<Option<T>>,
    /// How many have left the queue, which turns a [`Place`] into an index.
    taken: usize,
    /// Running requests that have no place, because their replies are unordered.
    unplaced: usize,
}

/// Where the reply to a running request belongs.
pub(super) struct Place(Option<usize>);

impl<T> Replies<T> {
    pub(super) fn new() -> Self {
        Self { queue: VecDeque::new(), taken: 0, unplaced: 0 }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.queue.len() + self.unplaced
    }

    /// Whether a reply that is ready now would have to wait for another.
    pub(super) fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn begin(&mut self, is_ordered: bool) -> Place {
        if !is_ordered {
            self.unplaced += 1;
            return Place(None);
        }
        let number = self.taken.wrapping_add(self.queue.len());
        self.queue.push_back(None);
        Place(Some(number))
    }

    pub(super) fn finish(&mut self, place: Place, reply: T) {
        match place.0 {
            Some(number) => self.queue[number.wrapping_sub(self.taken)] = Some(reply),
            None => {
                self.unplaced -= 1;
                self.push(reply);
            }
        }
    }

    /// Adds the reply to a request that ended as it began.
    pub(super) fn push(&mut self, reply: T) {
        self.queue.push_back(Some(reply));
    }

    /// The reply whose turn it is, if that is ready.
    pub(super) fn take_next(&mut self) -> Option<T> {
        let reply = self.queue.front_mut()?.take()?;
        self.queue.pop_front();
        self.taken = self.taken.wrapping_add(1);
        Some(reply)
    }

    /// Gives back what a burst of requests added. There must be none in flight.
    pub(super) fn shrink(&mut self) {
        self.queue.shrink_to(4);
    }
}
