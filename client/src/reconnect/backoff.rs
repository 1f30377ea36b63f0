//! The pauses between attempts to connect.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

/// A connection that is lost sooner counts as one more failure, so that a server which accepts and
/// then closes is not dialled at the highest rate for ever.
const STABLE_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
    noise: DefaultHasher,
}

impl Backoff {
    pub(super) fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0, noise: DefaultHasher::new() }
    }

    /// Counts the end of a connection that was up for `uptime`, and returns the failures in a row.
    pub(super) fn count_failure(&mut self, uptime: Duration) -> u32 {
        self.failures = if uptime < STABLE_AFTER { self.failures.saturating_add(1) } else { 1 };
        self.failures
    }

    /// A pause in the upper half of a limit that doubles with each failure.
    ///
    /// The jitter follows from all the `entropy` so far and from nothing else, so a simulation
    /// replays it.
    pub(super) fn next_pause(&mut self, entropy: impl Hash) -> Duration {
        let factor = 2_u32.saturating_pow(self.failures.saturating_sub(1));
        let limit = self.first.saturating_mul(factor).min(self.longest);
        entropy.hash(&mut self.noise);
        let fraction = f64::from(self.noise.finish() as u32) / f64::from(u32::MAX);
        limit.saturating_sub((limit / 2).mul_f64(fraction))
    }
}
