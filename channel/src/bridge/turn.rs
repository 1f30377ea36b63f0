//! Keeps a task whose channel is always ready from holding on to its thread.

use std::cell::Cell;
use std::task::{Context, Poll};

const MESSAGES_PER_TURN: u8 = 128;

thread_local!(static MESSAGES: Cell<u8> = const { Cell::new(0) });

/// Calls `poll`, or now and then sends the task to the back of its runtime's queue.
///
/// Only what is ready counts: a task that watches many idle channels would wake itself for ever.
#[inline]
pub(super) fn poll_in_turn<T>(
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    if MESSAGES.get() >= MESSAGES_PER_TURN {
        MESSAGES.set(0);
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    let polled = poll(cx);
    MESSAGES.set(MESSAGES.get().saturating_add(polled.is_ready().into()));
    polled
}
