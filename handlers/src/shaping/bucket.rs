//! A token bucket in one atomic word, which any number of loops draw on.
//!
//! The word is the time until which the rate is spoken for, in nanoseconds. A caller reserves bytes
//! by moving it on by the time that they take, and may pass them once the clock has got there. So
//! callers are served in the order of their reservations, and none polls. The word counts from no
//! further back than [`BURST`], which bounds what a quiet time saves up.
//!
//! Every access is relaxed, since no other memory hangs on the word. Every change is a
//! read-modify-write, so no two reservations get the same time and no refund is lost. The models
//! are in `rates.rs`.

use std::num::NonZeroU64;

use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

const SECOND: u64 = 1_000_000_000;
/// The unused time that can be made up for at once.
const BURST: u64 = SECOND / 10;
/// Whoever has to wait reserves this much time, or `MAX_PIECE` bytes if those take less.
const PIECE: u64 = SECOND / 50;
const MAX_PIECE: u64 = 16 << 10;

/// It starts full.
#[derive(Debug, Default)]
pub(crate) struct Bucket {
    /// On a clock that is `BURST` ahead of the callers', so that it never lies before zero.
    paid_until: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reservation {
    pub(crate) bytes: u64,
    /// The nanoseconds until they may pass.
    pub(crate) wait: u64,
}

impl Bucket {
    /// Reserves as many of the `wanted` bytes as may pass `now`, but at least a piece.
    pub(crate) fn reserve(&self, rate: NonZeroU64, now: u64, wanted: u64) -> Reservation {
        let (earliest, now) = (now, now.saturating_add(BURST));
        let mut paid_until = self.paid_until.load(Relaxed);
        loop {
            let start = paid_until.max(earliest);
            let saved = now.saturating_sub(start);
            let bytes = match time_for(wanted, rate) <= saved {
                true => wanted,
                false => {
                    let piece = bytes_in(PIECE, rate).clamp(1, MAX_PIECE);
                    bytes_in(saved, rate).max(piece).min(wanted)
                }
            };
            let end = start.saturating_add(time_for(bytes, rate));
            match self.paid_until.compare_exchange(paid_until, end, Relaxed, Relaxed) {
                Ok(_) => return Reservation { bytes, wait: end.saturating_sub(now) },
                Err(newer) => paid_until = newer,
            }
        }
    }

    /// Gives back bytes that were reserved at `rate` and will never pass. Otherwise connections
    /// that come and go could book the rate without end.
    pub(crate) fn refund(&self, rate: NonZeroU64, bytes: u64) {
        let time = time_for(bytes, rate);
        _ = self.paid_until.fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_sub(time)));
    }
}

fn time_for(bytes: u64, rate: NonZeroU64) -> u64 {
    let time = (u128::from(bytes) * u128::from(SECOND)).div_ceil(rate.get().into());
    time.try_into().unwrap_or(u64::MAX)
}

fn bytes_in(time: u64, rate: NonZeroU64) -> u64 {
    (u128::from(time) * u128::from(rate.get()) / u128::from(SECOND)).try_into().unwrap_or(u64::MAX)
}
