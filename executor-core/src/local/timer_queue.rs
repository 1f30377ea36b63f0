//! Timers in the order of their deadlines, with ties in the order of arming.
//!
//! Values live in a registry and the heap holds only keys. Cancelling frees the value at once and
//! leaves a stale key, which is skipped when it surfaces or swept out when three in four are
//! stale. So cancelling takes amortised constant time, and sifting touches nothing but the heap.
//!
//! Most timers are timeouts, which are cancelled long before they are due. So one that is not the
//! next to fire waits in a plain list, whose survivors are sorted when no earlier timer is left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::RETAINED_CAPACITY;
use super::registry::{Key, Registry};
use crate::time::Tick;

/// So few stale keys are not worth a sweep.
const TOLERATED_STALE: usize = 64;

pub(super) struct TimerQueue<T> {
    timers: Registry<T>,
    heap: BinaryHeap<Reverse<Armed>>,
    unsorted: Vec<Reverse<Armed>>,
    /// No deadline in `unsorted` is earlier.
    unsorted_from: Tick,
    next_sequence: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Armed {
    deadline: Tick,
    sequence: u64,
    key: Key,
}

impl<T> TimerQueue<T> {
    pub(super) fn new() -> Self {
        Self {
            timers: Registry::new(),
            heap: BinaryHeap::new(),
            unsorted: Vec::new(),
            unsorted_from: Tick::NEVER,
            next_sequence: 0,
        }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, deadline: Tick, value: T) -> Key {
        let key = self.timers.insert_with(|_| value);
        self.arm(key, deadline);
        key
    }

    /// Gives a deadline to a timer that has none: a new one, or one that `pop_due` returned.
    #[inline]
    pub(super) fn arm(&mut self, key: Key, deadline: Tick) {
        let armed = Reverse(Armed { deadline, sequence: self.next_sequence, key });
        self.next_sequence += 1;
        if self.heap.peek().is_some_and(|Reverse(first)| first.deadline < deadline) {
            self.unsorted_from = self.unsorted_from.min(deadline);
            self.unsorted.push(armed);
        } else {
            self.heap.push(armed);
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.timers.len()
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.timers.get_mut(key)
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> Option<T> {
        let value = self.timers.remove(key)?;
        let live = self.timers.len();
        if self.heap.len() + self.unsorted.len() > 4 * live + TOLERATED_STALE {
            self.sweep();
        }
        if self.heap.capacity().max(self.unsorted.capacity()) > RETAINED_CAPACITY.max(16 * live) {
            self.heap.shrink_to(8 * live);
            self.unsorted.shrink_to(8 * live);
        }
        Some(value)
    }

    #[cold]
    fn sweep(&mut self) {
        self.heap.retain(|Reverse(armed)| self.timers.contains(armed.key));
        self.unsorted.retain(|Reverse(armed)| self.timers.contains(armed.key));
    }

    #[inline]
    pub(super) fn next_deadline(&mut self) -> Tick {
        if self.timers.len() == 0 { Tick::NEVER } else { self.bring_first_to_the_top() }
    }

    fn bring_first_to_the_top(&mut self) -> Tick {
        loop {
            let first = match self.heap.peek() {
                Some(Reverse(first)) if self.timers.contains(first.key) => first.deadline,
                Some(_) => {
                    self.heap.pop();
                    continue;
                }
                None => Tick::NEVER,
            };
            if first < self.unsorted_from || self.unsorted.is_empty() {
                return first;
            }
            let is_live = |Reverse(armed): &Reverse<Armed>| self.timers.contains(armed.key);
            self.heap.extend(self.unsorted.drain(..).filter(is_live));
            self.unsorted_from = Tick::NEVER;
        }
    }

    /// Disarms the first timer if it is due. Its value stays, so it can still be cancelled.
    pub(super) fn pop_due(&mut self, now: Tick) -> Option<Key> {
        let deadline = self.next_deadline();
        if deadline > now || deadline == Tick::NEVER {
            return None;
        }
        self.heap.pop().map(|Reverse(armed)| armed.key)
    }

    pub(super) fn take_all(&mut self) -> Vec<T> {
        (self.heap, self.unsorted) = Default::default();
        self.timers.take_all()
    }
}
