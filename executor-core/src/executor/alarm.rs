//! The sleep and wake handshake: no lost wake-up, and at most one signal per sleep.
//!
//! One word holds either `AWAKE` or the time until which the loop means to sleep.
//!
//! | the loop                      | a producer                                   |
//! |-------------------------------|----------------------------------------------|
//! | store the deadline            | put a message in the inbox                   |
//! | fence                         | fence                                        |
//! | look at the inbox again       | load the deadline                            |
//! | block, if the inbox was empty | if that is too late, swap in `AWAKE`         |
//! | swap in `AWAKE`               | signal the driver, if that displaced a sleep |
//!
//! One of the two fences comes first. If it is the producer's, the loop sees the message and does
//! not block. If it is the loop's, the producer sees that sleep or something later, and a later
//! sleep begins with another fence and another look. Only one swap can displace a given sleep.
//!
//! The signal may land before the loop blocks, which is why a driver must remember it.

use crate::sync::{AtomicU64, Ordering, fence};
use crate::time::Tick;
use crate::{DriverWaker, unwind};

/// No deadline is earlier, so nobody signals a loop that is awake.
const AWAKE: u64 = Tick::ORIGIN.0;

pub(super) struct Alarm {
    asleep_until: AtomicU64,
    waker: Box<dyn DriverWaker>,
}

impl Alarm {
    pub(super) fn new(waker: Box<dyn DriverWaker>) -> Self {
        Self { asleep_until: AtomicU64::new(AWAKE), waker }
    }

    /// The loop must look at its inbox again between this and blocking.
    pub(super) fn announce_sleep(&self, until: Tick) {
        self.asleep_until.store(until.0.max(AWAKE + 1), Ordering::Relaxed);
        // Pairs with the fence in `wake_by`.
        fence(Ordering::SeqCst);
    }

    /// Returns whether a producer ended the sleep.
    pub(super) fn announce_awake(&self) -> bool {
        self.asleep_until.swap(AWAKE, Ordering::Relaxed) == AWAKE
    }

    /// Makes sure that the loop sees, by `deadline`, what this thread has put in the inbox.
    pub(super) fn wake_by(&self, deadline: Tick) {
        // Pairs with the fence in `announce_sleep`.
        fence(Ordering::SeqCst);
        if deadline.0 < self.asleep_until.load(Ordering::Relaxed)
            && self.asleep_until.swap(AWAKE, Ordering::Relaxed) != AWAKE
        {
            unwind::contain("a driver's waker", || self.waker.wake());
        }
    }
}
