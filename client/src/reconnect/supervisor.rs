//! The task that replaces a lost connection, and fails the messages that have waited too long.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nioxide_bootstrap::channel::{EventExecutor, EventLoopHandle};
use nioxide_bootstrap::executor::{log_in, sleep, sleep_until};

use super::backoff::Backoff;
use super::queue::{Queue, closed};
use super::session::{Attempt, Ending, Sessions};
use super::status::Status;
use crate::race::race;
use crate::{Error, ErrorKind, Result};

pub(super) type GiveUp = Box<dyn FnMut(&Error, u32) -> bool + Send>;

/// Dropping it stops the client, so no sender waits for ever for a loop that has ended.
pub(super) struct Supervisor<M: 'static> {
    queue: Arc<Queue<M>>,
    status: Arc<Status>,
    event_loop: EventLoopHandle,
    queue_timeout: Duration,
    outcome: Option<Result<()>>,
}

impl<M: Send + 'static> Supervisor<M> {
    pub(super) fn new(
        queue: &Arc<Queue<M>>,
        status: &Arc<Status>,
        event_loop: &EventLoopHandle,
        queue_timeout: Duration,
    ) -> Self {
        let (queue, status) = (Arc::clone(queue), Arc::clone(status));
        Self { queue, status, event_loop: event_loop.clone(), queue_timeout, outcome: None }
    }

    pub(super) async fn run<In: 'static>(
        mut self,
        sessions: Sessions<In, M>,
        first: Attempt<M>,
        backoff: Backoff,
        give_up: GiveUp,
    ) {
        let connect = self.keep_connected(sessions, first, backoff, give_up);
        self.outcome = Some(race(connect, self.expire_messages()).await);
    }

    async fn keep_connected<In: 'static>(
        &self,
        sessions: Sessions<In, M>,
        mut attempt: Attempt<M>,
        mut backoff: Backoff,
        mut give_up: GiveUp,
    ) -> Result<()> {
        let (started, remote) = (self.now(), sessions.remote().to_string());
        loop {
            let id = attempt.channel().id();
            let Some(Ending { cause, uptime }) = self.follow(attempt).await else { return Ok(()) };
            self.status.note_down(cause.clone());
            if self.event_loop.is_shutting_down() {
                return Err(shut_down());
            }
            let error = cause.to_string();
            match uptime {
                Some(_) => log_in!("client", WARN, remote, error, "a connection was lost"),
                None => log_in!("client", WARN, remote, error, "an attempt to connect failed"),
            }
            if give_up(&cause, backoff.count_failure(uptime.unwrap_or_default())) {
                return Err(Error::with_source(cause.kind(), "the client has given up", cause));
            }

            // The id sets the clients of one process apart, and the nanoseconds those of many.
            let pause = sleep(backoff.next_pause((id, self.now() - started)));
            match self.unless_finished(pause).await {
                Some(slept) => slept?,
                None => return Ok(()),
            }
            attempt = sessions.dial();
        }
    }

    /// Waits for the end of `attempt`. If the queue finishes first, it closes it and gives nothing.
    async fn follow(&self, attempt: Attempt<M>) -> Option<Ending> {
        let channel = attempt.channel().clone();
        let mut end = pin!(attempt.end());
        if let Some(ending) = self.unless_finished(&mut end).await {
            return Some(ending);
        }
        channel.close();
        end.await;
        None
    }

    async fn unless_finished<F: Future>(&self, future: F) -> Option<F::Output> {
        let finished = poll_fn(|cx| self.queue.poll_finished(cx).map(|()| None));
        race(finished, async { Some(future.await) }).await
    }

    /// Ends only with the loop. While messages flow it wakes once for each timeout, not each message.
    async fn expire_messages(&self) -> Result<()> {
        let mut seen = None;
        loop {
            poll_fn(|cx| self.queue.poll_used(cx, &mut seen)).await;
            match self.queue.expire(self.now(), || self.timed_out()) {
                Some(deadline) => sleep_until(deadline).await?,
                // Whatever is queued from now on has at least this long.
                None => sleep(self.queue_timeout).await?,
            }
        }
    }

    fn timed_out(&self) -> Error {
        let text = format!("no connection took the message in {:?}", self.queue_timeout);
        match self.status.last_error() {
            Some(cause) => Error::with_source(ErrorKind::TimedOut, text, cause),
            None => Error::new(ErrorKind::TimedOut, text),
        }
    }

    fn now(&self) -> Instant {
        self.event_loop.as_executor().now()
    }
}

impl<M> Drop for Supervisor<M> {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| {
            Err(match self.event_loop.is_shutting_down() {
                true => shut_down(),
                false => Error::new(ErrorKind::Panicked, "the client's task has panicked"),
            })
        });
        self.queue.fail(outcome.clone().err().unwrap_or_else(closed));
        if let Some(channel) = self.status.note_stopped(outcome) {
            channel.close();
        }
    }
}

fn shut_down() -> Error {
    Error::new(ErrorKind::Shutdown, "the client's loop has shut down")
}
