//! The traits that users implement to take part in a pipeline.
//!
//! Inbound, outbound and duplex handlers are three unrelated traits. If duplex implied inbound,
//! adding a TLS handler as an inbound one would compile, and send plaintext.

#[macro_use]
mod callbacks;
mod codec;

use std::any::Any;
use std::convert::Infallible;
use std::ops::ControlFlow;

pub use codec::{Decoder, Encoder, FrameBounds};

use nioxide_event_loop::{Error, Result};

use super::HandlerContext;
use crate::address::{Address, Remote};
use crate::handle::CloseReason;
use crate::message::default_size_hint;
use crate::output::{ChannelPromise, EncodeBuffer};

/// The context of an [`InboundHandler`].
pub type Context<'a, H> =
    HandlerContext<'a, H, <H as InboundHandler>::Next, <H as InboundHandler>::Out>;

/// The context of an [`OutboundHandler`].
pub type OutboundContext<'a, H> = HandlerContext<'a, H, Infallible, <H as OutboundHandler>::Out>;

/// The context of a [`DuplexHandler`].
pub type DuplexContext<'a, H> =
    HandlerContext<'a, H, <H as DuplexHandler>::Next, <H as DuplexHandler>::Out>;

/// Handles what travels from the socket toward the application.
///
/// A handler lives on its channel's loop, so it need not be `Send`, and it is never re-entered:
/// an event for a running handler waits until it returns. Callbacks that are left out pass their
/// event on. An error from a callback goes to this handler's own `exception_caught`.
///
/// ```
/// use std::convert::Infallible;
/// use nioxide_channel::{Bytes, Context, EmbeddedChannel, InboundHandler, Result};
///
/// struct Tally(usize);
///
/// impl InboundHandler for Tally {
///     type In = Bytes;
///     type Next = Infallible;
///     type Out = Bytes;
///
///     fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
///         self.0 += bytes.len();
///         ctx.write_and_flush(format!("{} so far", self.0))
///     }
/// }
///
/// let channel = EmbeddedChannel::new(|pipeline| pipeline.inbound(Tally(0)));
/// channel.write_inbound("abc");
/// assert_eq!(channel.read_outbound(), "3 so far");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `InboundHandler`",
    note = "add a handler of both directions, such as `IdleStateHandler`, `LoggingHandler` or `TlsHandler`, with `.duplex(…)`",
    note = "add an `OutboundHandler` with `.outbound(…)`, a codec with `.codec(…)` or `.decoder(…)`, and a closure with `.on_read(…)`"
)]
pub trait InboundHandler: Sized + 'static {
    /// What it reads.
    type In: 'static;
    /// What it passes on; [`Infallible`] if nothing.
    type Next: 'static;
    /// What it writes toward the socket.
    type Out: 'static;

    inbound_callbacks!(Context);
    lifetime_callbacks!(Context);
}

/// Handles what travels from the application toward the socket.
///
/// Callbacks that are left out pass their operation on. An error from a callback fails that
/// operation's promise, or goes to the pipeline if there is none.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `OutboundHandler`",
    note = "add a handler of both directions, such as `IdleStateHandler`, `LoggingHandler` or `TlsHandler`, with `.duplex(…)`",
    note = "add an `InboundHandler` with `.inbound(…)`, a codec with `.codec(…)` or `.encoder(…)`, and a closure with `.map_write(…)`"
)]
pub trait OutboundHandler: Sized + 'static {
    /// What later handlers write to it.
    type Write: 'static;
    /// What it writes toward the socket.
    type Out: 'static;

    outbound_callbacks!(OutboundContext);
    lifetime_callbacks!(OutboundContext);
}

/// Handles both directions with one state, as TLS does.
///
/// What it fires is delivered after the callback returns, one message at a time, so that replies
/// find it idle and pauses and edits apply between its messages.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `DuplexHandler`",
    note = "add an `InboundHandler`, such as `ReadTimeoutHandler`, with `.inbound(…)`",
    note = "add an `OutboundHandler`, such as `WriteTimeoutHandler`, with `.outbound(…)`, and a codec with `.codec(…)`"
)]
pub trait DuplexHandler: Sized + 'static {
    /// What it reads.
    type In: 'static;
    /// What it passes on.
    type Next: 'static;
    /// What later handlers write to it.
    type Write: 'static;
    /// What it writes toward the socket.
    type Out: 'static;

    /// Whether the pipeline tries the three `shortcut_` methods before their callbacks. They are for the
    /// stage of a protocol, whose usual message needs no context, and save up to 300 instructions each.
    const HAS_SHORTCUTS: bool = false;

    /// Returns the one message that [`channel_read`](Self::channel_read) would pass on, or gives
    /// `message` back for that to handle. The pipeline may also call `channel_read` without asking.
    fn shortcut_read(&mut self, message: Self::In) -> ControlFlow<Self::Next, Self::In> {
        ControlFlow::Continue(message)
    }

    /// Does the work of [`channel_read_complete`](Self::channel_read_complete) and returns true, if that
    /// would pass the event on and use its context for nothing else.
    fn shortcut_read_complete(&mut self) -> bool {
        false
    }

    /// Appends the bytes that [`write`](Self::write) would pass on, and returns true. Or it changes
    /// nothing, and `write` gets the message.
    ///
    /// It is tried only for a `write_and_flush` whose flush is held back to go with others, as in a read
    /// burst, and while no earlier stage takes writes. [`flush`](Self::flush) may then be left out too.
    fn shortcut_write(&mut self, message: &mut Self::Write, output: &mut EncodeBuffer) -> bool {
        let _ = (message, output);
        false
    }

    inbound_callbacks!(DuplexContext);
    outbound_callbacks!(DuplexContext);
    lifetime_callbacks!(DuplexContext);
}

/// Where a connection stands in its exchange with the peer. The variants are in rising order, and a
/// channel is at the [highest](crate::HandlerContext::exchange) that any part of it reports.
///
/// It decides three things:
///
/// | | `Idle` | `WaitingForPeer` | `Working` |
/// |---|---|---|---|
/// | silence counts toward a read timeout | yes | yes | no |
/// | a [drain](crate::Channel::drain) may close the channel | yes | no | no |
/// | a timeout or the loop's shutdown ends it with | FIN | a reset | a reset |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Exchange {
    /// No request has begun, and no reply is owed.
    Idle,
    /// The peer has begun something that it has yet to finish, such as a message or a handshake.
    WaitingForPeer,
    /// This side has input to look at, or a reply to work out.
    Working,
}
