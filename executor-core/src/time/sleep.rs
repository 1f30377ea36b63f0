use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::Tick;
use crate::{Error, ErrorKind, LocalExecutor, Result, SingleThreadEventExecutor, TimerId};

/// Waits for `delay` on the loop that polls it. It always yields to the loop at least once.
///
/// The delay counts from this call if that is on a loop, and otherwise from the first poll.
///
/// The future fails if it is polled off any loop, or if the loop shuts down first. On another
/// runtime, await [`EventExecutor::schedule`](crate::EventExecutor::schedule) instead.
pub fn sleep(delay: Duration) -> Sleep {
    let deadline = match LocalExecutor::current() {
        Some(local) => Deadline::At(local.now().checked_add(delay)),
        None => Deadline::AfterFirstPoll(delay),
    };
    Sleep { deadline, timer: None }
}

/// Waits until the loop's clock reaches `deadline`; otherwise like [`sleep`].
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline: Deadline::At(Some(deadline)), timer: None }
}

/// The future of [`sleep`] and [`sleep_until`]. Dropping it cancels its timer.
#[derive(Debug)]
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    deadline: Deadline,
    timer: Option<(SingleThreadEventExecutor, TimerId)>,
}

#[derive(Clone, Copy, Debug)]
enum Deadline {
    AfterFirstPoll(Duration),
    /// `None` lies beyond what an `Instant` can express.
    At(Option<Instant>),
}

impl Sleep {
    /// Starts again, to end `period` after the deadline that has passed, and returns that one.
    pub(super) fn repeat_after(&mut self, period: Duration) -> Option<Instant> {
        let Deadline::At(passed) = self.deadline else { return None };
        self.deadline = Deadline::At(passed?.checked_add(period));
        passed
    }

    fn deadline_on(&mut self, local: &LocalExecutor) -> Tick {
        let instant = match self.deadline {
            Deadline::AfterFirstPoll(delay) => local.now().checked_add(delay),
            Deadline::At(instant) => instant,
        };
        self.deadline = Deadline::At(instant);
        instant.map_or(Tick::NEVER, |instant| local.timeline().tick_of(instant))
    }

    fn cancel_timer(&mut self) {
        if let Some((executor, timer)) = self.timer.take() {
            executor.tidy_up(move |local| _ = local.cancel_timer(timer));
        }
    }
}

impl Future for Sleep {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(local) = LocalExecutor::current() else {
            let message = "a sleep, timeout or interval was polled on a thread that runs no loop";
            return Poll::Ready(Err(Error::new(ErrorKind::InvalidState, message)));
        };
        let deadline = self.deadline_on(&local);
        if let Some((executor, timer)) = &self.timer
            && executor == local.handle()
        {
            if local.replace_timer_waker(*timer, cx.waker()) {
                return Poll::Pending;
            }
            self.timer = None;
            if deadline <= local.timeline().now() {
                return Poll::Ready(Ok(()));
            }
        }
        // A timer that is left belongs to a loop from which this future has moved.
        self.cancel_timer();
        let timer = local.wake_at(deadline, cx.waker().clone())?;
        self.timer = Some((local.handle().clone(), timer));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.cancel_timer();
    }
}
