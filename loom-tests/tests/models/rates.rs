//! A rate limit that several loops share.

use std::num::NonZeroU64;
use std::sync::Arc;

use crate::shipped::bucket::{Bucket, Reservation};
use crate::support::{check_outcomes, race};

/// At this rate the burst is 100 bytes, and a piece is 20 bytes and takes `PIECE`.
const RATE: NonZeroU64 = NonZeroU64::new(1000).unwrap();
const PIECE: u64 = 20_000_000;

fn reserve(bucket: &Bucket) -> Reservation {
    bucket.reserve(RATE, 0, 5000)
}

#[test]
fn two_loops_never_get_the_same_time() {
    check_outcomes([true, false], || {
        let bucket = Arc::new(Bucket::default());
        let other = Arc::clone(&bucket);
        let (here, there) = race(|| reserve(&bucket), move || reserve(&other));
        let mut both = [here, there].map(|it| (it.wait, it.bytes));
        both.sort_unstable();
        assert_eq!(both, [(0, 100), (PIECE, 20)]);
        assert_eq!(reserve(&bucket).wait, 2 * PIECE);
        here.wait == 0
    });
}

#[test]
fn a_refund_and_a_reservation_both_count() {
    check_outcomes([PIECE, 2 * PIECE], || {
        let bucket = Arc::new(Bucket::default());
        let [_burst, abandoned] = [reserve(&bucket), reserve(&bucket)];
        let other = Arc::clone(&bucket);
        let ((), reserved) = race(|| bucket.refund(RATE, abandoned.bytes), move || reserve(&other));
        assert_eq!(reserve(&bucket).wait, 2 * PIECE);
        reserved.wait
    });
}
