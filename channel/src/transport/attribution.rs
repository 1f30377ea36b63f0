//! Telling the watchdog whose code is running.

use nioxide_event_loop::executor::HandlerName;

use super::LocalChannel;

impl LocalChannel {
    /// Runs `code` as that of `handler` on this channel.
    #[inline(always)]
    pub(crate) fn on_behalf_of<T>(
        &self,
        handler: &'static HandlerName,
        code: impl FnOnce() -> T,
    ) -> T {
        let watched = self.host.pulse.as_deref();
        let outer =
            watched.map(|pulse| (pulse, pulse.enter_handler(handler, self.handle.id().into())));
        let outcome = code();
        if let Some((pulse, outer)) = outer {
            pulse.leave_handler(outer);
        }
        outcome
    }
}
