//! A handler that passes everything on, notes each callback, and panics in one if told to.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// The callbacks that a [`Probe`] has had, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<&'static str>>>);

impl Journal {
    pub(crate) fn probe(&self) -> Probe {
        self.probe_panicking_in("nothing")
    }

    pub(crate) fn probe_panicking_in(&self, callback: &'static str) -> Probe {
        Probe { journal: self.clone(), panics_in: callback }
    }

    pub(crate) fn entries(&self) -> Vec<&'static str> {
        self.0.lock().clone()
    }

    pub(crate) fn count(&self, callback: &str) -> usize {
        self.entries().into_iter().filter(|entry| *entry == callback).count()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, callback: &str) {
        eventually(&format!("{callback} is called"), || self.count(callback) > 0);
    }

    /// Waits for the handler's end, which must have had each step of a connection's life once.
    #[track_caller]
    pub(crate) fn assert_whole_life(&self) {
        const LIFE: [&str; 7] =
            ["added", "registered", "active", "inactive", "unregistered", "removed", "drop"];
        self.wait_for("drop");
        let steps: Vec<_> = self.entries().into_iter().filter(|it| LIFE.contains(it)).collect();
        assert_eq!(steps, LIFE);
    }
}

pub(crate) struct Probe {
    journal: Journal,
    panics_in: &'static str,
}

impl Probe {
    fn note(&self, callback: &'static str) {
        self.journal.0.lock().push(callback);
        if callback == self.panics_in {
            inject_panic();
        }
    }
}

macro_rules! noted {
    ($($entry:literal: $callback:ident($($name:ident: $type:ty),*) $(=> $pass_on:ident $arguments:tt)?;)*) => {$(
        fn $callback(&mut self, _ctx: &mut DuplexContext<Self>, $($name: $type),*) -> Result<()> {
            self.note($entry);
            $(_ctx.$pass_on $arguments;)?
            Ok(())
        }
    )*};
}

impl DuplexHandler for Probe {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    noted! {
        "added": handler_added();
        "registered": channel_registered() => fire_channel_registered();
        "active": channel_active() => fire_channel_active();
        "message": channel_read(bytes: Bytes) => fire_channel_read(bytes);
        "read_complete": channel_read_complete() => fire_channel_read_complete();
        "writability": channel_writability_changed() => fire_channel_writability_changed();
        "user_event": user_event(event: Box<dyn Any>) => fire_user_event(event);
        "error": exception_caught(error: Error) => fire_exception_caught(error);
        "eof": channel_eof() => fire_channel_eof();
        "inactive": channel_inactive(reason: CloseReason) => fire_channel_inactive(reason);
        "unregistered": channel_unregistered() => fire_channel_unregistered();
        "removed": handler_removed();
        "bind": bind(local: Address, promise: ChannelPromise) => forward_bind(local, promise);
        "connect": connect(to: Remote, promise: ChannelPromise) => forward_connect(to, promise);
        "read": read() => read();
        "write": write(bytes: Bytes, promise: ChannelPromise) => forward_write(bytes, promise);
        "flush": flush() => flush();
        "shutdown": shutdown_output(promise: ChannelPromise) => forward_shutdown_output(promise);
        "deregister": deregister(promise: ChannelPromise) => forward_deregister(promise);
        "close": close(promise: ChannelPromise) => forward_close(promise);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.note("drop");
    }
}
