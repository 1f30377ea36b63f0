use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_core::Stream;

use super::Cadence;
use crate::{Result, Sleep, sleep};

/// Ticks at a fixed rate, first after one `period`. A zero period is an error.
///
/// Each deadline derives from the one before, so lateness does not add up, and ticks that were
/// missed come back to back. The ticks are [`sleep`]s, so they work on any runtime.
pub fn interval(period: Duration) -> Result<Interval> {
    Cadence::FixedRate(period).checked()?;
    Ok(Interval { next: sleep(period), period })
}

/// The [`Stream`] of [`interval`]: the instant at which each tick was due.
///
/// The stream ends where [`tick`](Self::tick) would fail.
#[derive(Debug)]
#[must_use = "an interval does nothing unless it is polled"]
pub struct Interval {
    next: Sleep,
    period: Duration,
}

impl Interval {
    /// Waits for the next tick. Dropping the future loses none.
    ///
    /// It fails once the loop that polls it has shut down.
    pub async fn tick(&mut self) -> Result<Instant> {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Result<Instant>> {
        ready!(Pin::new(&mut self.next).poll(cx))?;
        let due = self.next.repeat_after(self.period);
        Poll::Ready(Ok(due.expect("a sleep that has ended had a deadline")))
    }
}

impl Stream for Interval {
    type Item = Instant;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        self.poll_tick(cx).map(Result::ok)
    }
}
