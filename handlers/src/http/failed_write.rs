//! Keeping a failed write from hyper's HTTP/1 client, while it may have a response to pass on.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nioxide_channel::executor::{Sleep, sleep};

const PAUSE: Duration = Duration::from_millis(250);
/// As long as a channel's failed send waits for a paused reader by default.
const PATIENCE: Duration = Duration::from_secs(60);

/// At a failed write hyper drops the rest of a response, though that has arrived. Without the error it
/// reads on, and meets the failure behind the response.
///
/// The write cannot wait for ever, since hyper flushes before it ends. Nor can it succeed at once, or an
/// endless upload would spin. So each succeeds after a pause.
#[derive(Debug, Default)]
pub(super) struct FailedWrites {
    pause: Option<Sleep>,
    patience: Option<Sleep>,
}

impl FailedWrites {
    /// `Ok` if the write that met `error` is to pass for a success.
    #[cold]
    pub(super) fn poll_excuse(
        &mut self,
        cx: &mut Context<'_>,
        error: io::Error,
    ) -> Poll<io::Result<()>> {
        if Pin::new(self.patience.get_or_insert_with(|| sleep(PATIENCE))).poll(cx).is_ready() {
            return Poll::Ready(Err(error));
        }
        let slept = ready!(Pin::new(self.pause.get_or_insert_with(|| sleep(PAUSE))).poll(cx));
        self.pause = None;
        Poll::Ready(slept.map_err(|_| error))
    }
}
