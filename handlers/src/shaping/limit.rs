//! A rate, and what one channel has reserved of it.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use super::bucket::Bucket;
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

/// A number of bytes a second, for a [`TrafficShaper`](super::TrafficShaper).
///
/// **Clones share it**, across channels, directions and loops, and take no lock. For a limit of
/// each channel's own, make a new one in the initializer.
///
/// After a quiet time, a tenth of a second's worth passes at once. Beyond that bytes pass in pieces
/// of a fiftieth of a second's worth, or 16 KiB if that is less. Channels that wait take turns, a
/// piece each, so a newcomer waits for one piece of every other.
#[derive(Clone)]
pub struct RateLimit(Arc<Shared>);

struct Shared {
    bytes_per_second: AtomicU64,
    /// The zero of the bucket's clock. It is a loop's time, which may be virtual.
    first_use: OnceLock<Instant>,
    bucket: Bucket,
}

impl RateLimit {
    /// A limit of `bytes_per_second`, or none if that is zero.
    pub fn new(bytes_per_second: u64) -> Self {
        let (first_use, bucket) = Default::default();
        Self(Arc::new(Shared { bytes_per_second: bytes_per_second.into(), first_use, bucket }))
    }

    /// Changes it, from any thread. A channel that waits notices after its next piece.
    pub fn set(&self, bytes_per_second: u64) {
        self.0.bytes_per_second.store(bytes_per_second, Relaxed);
    }

    /// The rate in force.
    pub fn bytes_per_second(&self) -> u64 {
        self.0.bytes_per_second.load(Relaxed)
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimit").field(&self.bytes_per_second()).finish()
    }
}

/// One direction of one channel's use of a limit.
#[derive(Debug)]
pub(super) struct Share {
    limit: RateLimit,
    credit: Option<Credit>,
}

/// Bytes that are reserved, and have not passed yet.
#[derive(Debug)]
struct Credit {
    bytes: usize,
    due: Instant,
    rate: NonZeroU64,
}

impl Share {
    pub(super) fn new(limit: RateLimit) -> Self {
        Self { limit, credit: None }
    }

    /// How many of the `wanted` bytes are reserved, and when they may pass.
    pub(super) fn reserve(&mut self, wanted: usize, now: Instant) -> (usize, Instant) {
        if let Some(credit) = &self.credit {
            return (credit.bytes.min(wanted), credit.due);
        }
        let Some(rate) = NonZeroU64::new(self.limit.bytes_per_second()) else {
            return (wanted, now);
        };
        let Shared { first_use, bucket, .. } = &*self.limit.0;
        let clock = now.saturating_duration_since(*first_use.get_or_init(|| now));
        let reserved = bucket.reserve(rate, clock.as_nanos() as u64, wanted as u64);
        let (bytes, due) = (reserved.bytes as usize, now + Duration::from_nanos(reserved.wait));
        self.credit = Some(Credit { bytes, due, rate });
        (bytes, due)
    }

    pub(super) fn spend(&mut self, bytes: usize) {
        self.credit.take_if(|credit| {
            credit.bytes = credit.bytes.saturating_sub(bytes);
            credit.bytes == 0
        });
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(credit) = mem::take(&mut self.credit) {
            self.limit.0.bucket.refund(credit.rate, credit.bytes as u64);
        }
    }
}
