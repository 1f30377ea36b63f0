//! Timers in the order of their deadlines, with ties in the order of arming.
//!
//! Values live in a registry and the heap holds only keys. Cancelling frees the value at once and
//! leaves a stale key, which is skipped when it surfaces or swept out when three in four are
//! stale. So cancelling takes amortised constant time, and sifting touches nothing but the heap.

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
        Self { timers: Registry::new(), heap: BinaryHeap::new(), next_sequence: 0 }
    }

    #[inline]
    pub(super) fn insert(&mut self, deadline: Tick, value: T) -> Key {
        let key = self.timers.insert_with(|_| value);
        self.arm(key, deadline);
        key
    }

    /// Gives a deadline to a timer that has none: a new one, or one that `pop_due` returned.
    pub(super) fn arm(&mut self, key: Key, deadline: Tick) {
        self.heap.push(Reverse(Armed { deadline, sequence: self.next_sequence, key }));
        self.next_sequence += 1;
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.timers.len()
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.timers.get_mut(key)
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<T> {
        let value = self.timers.remove(key)?;
        let live = self.timers.len();
        if self.heap.len() > 4 * live + TOLERATED_STALE {
            self.heap.retain(|Reverse(armed)| self.timers.get_mut(armed.key).is_some());
        }
        if self.heap.capacity() > RETAINED_CAPACITY.max(16 * live) {
            self.heap.shrink_to(8 * live);
        }
        Some(value)
    }

    pub(super) fn next_deadline(&mut self) -> Tick {
        while let Some(Reverse(first)) = self.heap.peek() {
            if self.timers.get_mut(first.key).is_some() {
                return first.deadline;
            }
            self.heap.pop();
        }
        Tick::NEVER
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
        self.heap = BinaryHeap::new();
        self.timers.take_all()
    }
}
