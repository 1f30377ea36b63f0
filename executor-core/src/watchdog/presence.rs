//! How the watchdog rests while its loops sleep, and yet misses none that wakes.
//!
//! The watchdog may rest only after turning every loop's `ASLEEP` into `UNWATCHED`, and a loop wakes
//! by swapping in `AWAKE`. Both are read-modify-writes of one word, so one comes first: either the
//! watchdog's fails and it keeps looking, or the loop finds `UNWATCHED` and rings the bell, which
//! remembers that. No other memory hangs on the word.
//!
//! Modelled in `loom-tests/tests/models/watchdog.rs`, so it imports only from `crate::sync`.

use crate::sync::Ordering::Relaxed;
use crate::sync::{Arc, AtomicU8, Condvar, Mutex};

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const UNWATCHED: u8 = 2;
const GONE: u8 = 3;

pub(crate) struct Presence {
    state: AtomicU8,
    bell: Arc<Bell>,
}

/// The loop's side.
impl Presence {
    pub(crate) fn new(bell: Arc<Bell>) -> Self {
        Self { state: AtomicU8::new(UNWATCHED), bell }
    }

    pub(crate) fn wake_up(&self) {
        if self.state.swap(AWAKE, Relaxed) == UNWATCHED {
            self.bell.ring();
        }
    }

    pub(crate) fn fall_asleep(&self) {
        self.state.store(ASLEEP, Relaxed);
    }

    pub(crate) fn leave(&self) {
        self.state.store(GONE, Relaxed);
        self.bell.ring();
    }
}

/// The watchdog's side.
impl Presence {
    pub(crate) fn is_awake(&self) -> bool {
        self.state.load(Relaxed) == AWAKE
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.state.load(Relaxed) == GONE
    }

    /// Returns whether the loop will ring the bell before it does any more work.
    pub(crate) fn look_away(&self) -> bool {
        self.state.compare_exchange(ASLEEP, UNWATCHED, Relaxed, Relaxed) != Err(AWAKE)
    }
}

#[derive(Default)]
pub(crate) struct Bell {
    has_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    fn ring(&self) {
        *self.has_rung.lock() = true;
        self.rung.notify_all();
    }

    /// Returns at once if it has rung since the last call.
    pub(crate) fn wait(&self) {
        *self.rung.wait_while(self.has_rung.lock(), None, |has_rung| !*has_rung) = false;
    }
}
