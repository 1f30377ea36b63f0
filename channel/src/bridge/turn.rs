//! Keeps a task whose channel is always ready from holding on to its thread.

use std::cell::Cell;
use std::task::{Context, Poll};

const MESSAGES_PER_TURN: u8 = 128;

/// Counts one message, and now and then sends the task to the back of its runtime's queue.
#[inline]
pub(super) fn poll_turn(cx: &Context<'_>) -> Poll<()> {
    thread_local!(static MESSAGES: Cell<u8> = const { Cell::new(0) });

    if MESSAGES.replace(MESSAGES.get() + 1) < MESSAGES_PER_TURN {
        return Poll::Ready(());
    }
    MESSAGES.set(0);
    cx.waker().wake_by_ref();
    Poll::Pending
}
