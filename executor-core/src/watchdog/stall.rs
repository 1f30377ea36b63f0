//! What the watchdog reports.

use std::panic::Location;
use std::time::Duration;

use tracing::field::display;

/// A loop that is stuck, or was. It comes from a [`Watchdog`](crate::Watchdog).
///
/// It names neither a handler nor a task for a tail task, a shutdown hook, or a promise's listener
/// that runs outside both.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// The name of the loop's thread.
    pub loop_name: String,
    /// How long the watchdog has seen it stuck, which is within one look of the truth.
    pub duration: Duration,
    /// Whether the loop has recovered. The other fields but the duration repeat the first report.
    pub is_over: bool,
    /// The id of the handler's channel.
    pub channel: Option<u64>,
    /// The type of the innermost handler, decoder, initializer or `NioTask` that is running. An
    /// encoder counts as part of whatever writes to it.
    pub handler: Option<&'static str>,
    /// Where the running task, timer or future was submitted.
    pub task: Option<&'static Location<'static>>,
}

impl Stall {
    pub(super) fn log(&self) {
        const TARGET: &str = "nioxide::watchdog";
        let Self { loop_name, duration, channel, handler, .. } = self;
        let task = self.task.map(display);
        macro_rules! log_at {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    target: TARGET, { "loop" = %loop_name, ?duration, channel, handler, task }, $message
                )
            };
        }
        if self.is_over {
            log_at!(info, "a loop has recovered")
        } else {
            log_at!(warn, "a loop is stuck")
        }
    }
}
