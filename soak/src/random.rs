//! Seeded choices, and streams of bytes that both ends can work out.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;

use crate::ledger::{Kind, LEDGER};

pub(crate) struct Rng(fastrand::Rng);

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Another generator, for another thread.
    pub(crate) fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    pub(crate) fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.within(1..=odds) == 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() - 1)]
    }

    /// From 1 to `most`, with every order of magnitude equally likely.
    pub(crate) fn size(&mut self, most: usize) -> usize {
        let shift = self.within(0..=most.ilog2() as usize);
        self.within(1..=most >> shift)
    }

    pub(crate) fn micros(&mut self, most: usize) -> Duration {
        Duration::from_micros(self.size(most) as u64)
    }
}

/// A prime, so that losing any number of whole buffers shifts the stream.
const PERIOD: usize = 262_139;

/// Two periods, so that a piece of up to one is a slice.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut period = vec![0; PERIOD];
    fastrand::Rng::with_seed(0).fill(&mut period);
    period.repeat(2)
});

/// A position in endless noise. The sender and the checker each have a copy.
#[derive(Clone)]
pub(crate) struct Stream(usize);

impl Stream {
    pub(crate) const LARGEST_PIECE: usize = PERIOD;

    pub(crate) fn new(rng: &mut Rng) -> Self {
        Self(rng.within(0..=PERIOD - 1))
    }

    pub(crate) fn take(&mut self, len: usize) -> &'static [u8] {
        let piece = &NOISE[self.0..][..len];
        self.0 = (self.0 + len) % PERIOD;
        piece
    }

    /// The next `total` bytes, in pieces of many sizes.
    pub(crate) fn pieces(&mut self, mut total: usize, rng: &mut Rng) -> Vec<&'static [u8]> {
        let mut pieces = Vec::new();
        while total > 0 {
            let piece = self.take(rng.size(Self::LARGEST_PIECE).min(total));
            total -= piece.len();
            pieces.push(piece);
        }
        pieces
    }

    /// Fails the run unless `received` is what comes next.
    pub(crate) fn check(&mut self, received: &[u8]) {
        if !received.chunks(Self::LARGEST_PIECE).all(|piece| piece == self.take(piece.len())) {
            LEDGER.report(format!("{} bytes arrived that are not those sent", received.len()));
        }
        LEDGER.count(Kind::Byte, received.len());
    }
}
