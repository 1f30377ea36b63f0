//! Logging all that passes one place in a pipeline.

mod text;

use std::any::Any;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;

use nioxide_channel::executor::log_in;
use nioxide_channel::{
    Address, Bytes, ChannelPromise, CloseReason, DuplexContext, DuplexHandler, Error, Remote,
    Result,
};
use tracing::Level;

use self::text::{HexDump, OneLine};

const DEFAULT_MAX_SHOWN: usize = 4096;

/// Logs every event and operation that passes it through `tracing`, with the target
/// `nioxide::logging` and the fields `loop`, `channel` and `peer`. No line is throttled.
///
/// `Bytes` are shown as a hex dump, and other messages by their `Debug`. Control characters are
/// escaped wherever they come from, so a peer can neither forge a line nor drive a terminal.
/// Nothing is formatted while the level is off. To be seen, a file that passes is read in chunks,
/// and not sent by the kernel.
///
/// ```text
/// DEBUG nioxide::logging: read 18 bytes
/// 00000000  47 45 54 20 2f 20 48 54  54 50 2f 31 2e 31 0d 0a  |GET / HTTP/1.1..|
/// 00000010  0d 0a                                             |..| loop=nio-1-1 channel=3
/// ```
#[derive(Debug)]
#[must_use]
pub struct LoggingHandler<In, Out> {
    level: Level,
    max_shown: usize,
    messages: PhantomData<fn(Out) -> In>,
}

impl<In: Debug + 'static, Out: Debug + 'static> LoggingHandler<In, Out> {
    /// A handler that logs at the debug level, and shows up to 4 KiB of each message.
    pub fn new() -> Self {
        Self { level: Level::DEBUG, max_shown: DEFAULT_MAX_SHOWN, messages: PhantomData }
    }

    /// The level to log at.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// How many bytes of a message, or of its `Debug`, to show. With zero, `Bytes` show only their
    /// length.
    pub fn max_shown(self, max_shown: usize) -> Self {
        Self { max_shown, ..self }
    }

    fn log_message<M: Debug + 'static>(&self, ctx: &DuplexContext<Self>, verb: &str, message: &M) {
        match (message as &dyn Any).downcast_ref::<Bytes>() {
            Some(bytes) => {
                let dump = HexDump { bytes, limit: self.max_shown };
                self.log(ctx, format_args!("{verb} {} bytes{dump}", bytes.len()));
            }
            None => self.log(
                ctx,
                format_args!(
                    "{verb} {}",
                    OneLine { text: format_args!("{message:?}"), limit: self.max_shown }
                ),
            ),
        }
    }

    fn log_detail(&self, ctx: &DuplexContext<Self>, event: &str, detail: impl Display) {
        let detail = OneLine { text: detail, limit: DEFAULT_MAX_SHOWN };
        self.log(ctx, format_args!("{event}: {detail}"));
    }

    fn log(&self, ctx: &DuplexContext<Self>, text: impl Display) {
        macro_rules! log_at {
            ($level:ident) => {
                log_in!(
                    @event "logging",
                    $level,
                    channel = u64::from(ctx.channel().id()),
                    peer = ctx.channel().peer_addr().map(|peer| peer.to_string()),
                    "{text}"
                )
            };
        }
        // The level of a call site has to be a constant.
        match self.level {
            Level::ERROR => log_at!(ERROR),
            Level::WARN => log_at!(WARN),
            Level::INFO => log_at!(INFO),
            Level::DEBUG => log_at!(DEBUG),
            Level::TRACE => log_at!(TRACE),
        }
    }
}

impl<In: Debug + 'static, Out: Debug + 'static> Default for LoggingHandler<In, Out> {
    fn default() -> Self {
        Self::new()
    }
}

/// Callbacks that log a fixed text, and pass their arguments on.
macro_rules! log_and_pass_on {
    ($($callback:ident($($argument:ident: $type:ty)?) => $text:literal, $pass_on:ident;)*) => {$(
        fn $callback(&mut self, ctx: &mut DuplexContext<Self> $(, $argument: $type)?) -> Result<()> {
            self.log(ctx, $text);
            ctx.$pass_on($($argument)?);
            Ok(())
        }
    )*};
}

impl<In: Debug + 'static, Out: Debug + 'static> DuplexHandler for LoggingHandler<In, Out> {
    type In = In;
    type Next = In;
    type Write = Out;
    type Out = Out;

    log_and_pass_on! {
        channel_registered() => "registered", fire_channel_registered;
        channel_read_complete() => "read complete", fire_channel_read_complete;
        channel_eof() => "end of input", fire_channel_eof;
        channel_drain() => "drain", fire_channel_drain;
        channel_unregistered() => "unregistered", fire_channel_unregistered;
        user_event(event: Box<dyn Any>) => "user event", fire_user_event;
        flush() => "flush", flush;
        shutdown_output(promise: ChannelPromise) => "shut down output", forward_shutdown_output;
        close(promise: ChannelPromise) => "close", forward_close;
        deregister(promise: ChannelPromise) => "deregister", forward_deregister;
    }

    fn channel_active(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        match (ctx.channel().local_addr(), ctx.channel().peer_addr()) {
            (Some(local), Some(peer)) => {
                self.log_detail(ctx, "active", format_args!("local {local}, peer {peer}"));
            }
            (Some(local), None) => self.log_detail(ctx, "active", format_args!("local {local}")),
            (None, _) => self.log(ctx, "active"),
        }
        ctx.fire_channel_active();
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, message: In) -> Result<()> {
        self.log_message(ctx, "read", &message);
        ctx.fire_channel_read(message);
        Ok(())
    }

    fn channel_writability_changed(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        self.log(ctx, if ctx.is_writable() { "writable" } else { "unwritable" });
        ctx.fire_channel_writability_changed();
        Ok(())
    }

    fn channel_inactive(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        reason: CloseReason,
    ) -> Result<()> {
        self.log_detail(ctx, "inactive", &reason);
        ctx.fire_channel_inactive(reason);
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut DuplexContext<Self>, error: Error) -> Result<()> {
        self.log_detail(ctx, "error", &error);
        ctx.fire_exception_caught(error);
        Ok(())
    }

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        message: Out,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.log_message(ctx, "write", &message);
        ctx.forward_write(message, promise);
        Ok(())
    }

    fn bind(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        local: Address,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.log_detail(ctx, "bind", &local);
        ctx.forward_bind(local, promise);
        Ok(())
    }

    fn connect(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        remote: Remote,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.log_detail(ctx, "connect", &remote);
        ctx.forward_connect(remote, promise);
        Ok(())
    }
}
