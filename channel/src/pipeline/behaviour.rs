//! What a node runs: the user's handler or closure behind one internal trait.

use std::any::{Any, type_name};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::ControlFlow;

use bytes::Bytes;
use nioxide_event_loop::Result;
use nioxide_event_loop::executor::HandlerName;

use super::chain::Listeners;
use super::frames::Frames;
use super::stage::Ports;
use super::{
    ChannelPipeline, DuplexHandler, Event, Exchange, HandlerContext, Inbound, InboundHandler,
    Operation, OutboundHandler,
};
use crate::message::{MessageType, default_size_hint};
use crate::output::{ChannelPromise, EncodeBuffer};

pub(crate) type ContextOf<'a, B> =
    HandlerContext<'a, <B as Behaviour>::Handler, <B as Behaviour>::Next, <B as Behaviour>::Out>;

/// A type that a behaviour has no use for is [`Infallible`].
pub(crate) trait Behaviour: Sized + 'static {
    /// What the user's timers and futures get as `this`.
    type Handler: 'static;
    type In: 'static;
    type Next: 'static;
    type Write: 'static;
    type Out: 'static;

    /// Whether it takes part in the inbound direction.
    const READS: bool = false;
    /// Whether it takes part in the outbound direction.
    const TAKES_WRITES: bool = false;
    /// Whether it may write, and so depends on what the stages before it take.
    const WRITES: bool = true;
    /// Whether events, and operations, are worth a call. If not, they pass an idle node by.
    const WANTS_EVENTS: bool = Self::READS;
    const WANTS_OPERATIONS: bool = Self::TAKES_WRITES;
    const IGNORES_FLUSH_AND_READ: bool = !Self::WANTS_OPERATIONS;
    /// Whether its messages come from [`pull`](Self::pull).
    const IS_PULLED: bool = false;
    /// Whether it is a decoder or an encoder. Its writes leave nothing in the context. Telling the
    /// watchdog of each of its callbacks would cost too much.
    const IS_CODEC: bool = false;
    /// Whether it has no callback but [`read`](Self::read).
    const IS_CLOSURE: bool = false;
    /// See [`DuplexHandler::HAS_SHORTCUTS`].
    const HAS_SHORTCUTS: bool = false;
    /// Whether it runs transfers, and so gets those and edits as operations.
    const IS_GATE: bool = false;
    /// Whether the kernel may send a file past it.
    const LEAVES_BYTES_UNCHANGED: bool = !Self::TAKES_WRITES;

    /// What the watchdog calls it.
    const NAME: HandlerName = type_name::<Self::Handler>;

    const PORTS: Ports = Ports {
        handler: MessageType::of::<Self::Handler>(),
        reads: port::<Self::In>(Self::READS),
        passes_on: port::<Self::Next>(Self::READS),
        takes: port::<Self::Write>(Self::TAKES_WRITES),
        writes: port::<Self::Out>(Self::WRITES),
        size_hint: erased_size_hint::<Self>,
        is_decoder: Self::IS_PULLED,
        listener: match Self::WANTS_EVENTS {
            false => Listeners::None,
            true if Self::IS_PULLED => Listeners::Decoders,
            true => Listeners::Handlers,
        },
        wants_flush_or_read: !Self::IGNORES_FLUSH_AND_READ,
        leaves_bytes_unchanged: Self::LEAVES_BYTES_UNCHANGED,
    };

    fn handler(&mut self) -> &mut Self::Handler;

    fn read(&mut self, _: &mut ContextOf<Self>, _: Self::In) -> Result<()> {
        unreachable!("only a stage that reads is linked for reads")
    }

    fn write(&mut self, _: &mut ContextOf<Self>, _: Self::Write, _: ChannelPromise) -> Result<()> {
        unreachable!("only a stage that takes writes is linked for writes")
    }

    fn shortcut_read(&mut self, message: Self::In) -> ControlFlow<Self::Next, Self::In> {
        ControlFlow::Continue(message)
    }

    fn shortcut_read_complete(&mut self, _: &ChannelPipeline) -> bool {
        false
    }

    fn shortcut_write(&mut self, _: &mut Self::Write, _: &mut EncodeBuffer) -> bool {
        false
    }

    fn event(&mut self, ctx: &mut ContextOf<Self>, event: Event) -> Result<()> {
        ctx.fire(event);
        Ok(())
    }

    fn operate(&mut self, ctx: &mut ContextOf<Self>, operation: Operation) -> Result<()> {
        ctx.forward(operation);
        Ok(())
    }

    fn before_edit(&mut self, _: &mut ContextOf<Self>) -> Result<()> {
        Ok(())
    }

    fn added(&mut self, _: &mut ContextOf<Self>) -> Result<()> {
        Ok(())
    }

    fn removed(&mut self, _: &mut ContextOf<Self>) -> Result<()> {
        Ok(())
    }

    fn size_hint(message: &Self::Write) -> usize {
        default_size_hint(message)
    }

    /// The next message, if its input holds one. An event that comes first is left in `instead`,
    /// which keeps a message in registers.
    fn pull(&mut self, _: &ChannelPipeline, _instead: &mut Option<Event>) -> Option<Self::Next> {
        None
    }

    /// Whether its input holds bytes that it has yet to look at.
    fn has_unseen_input(&self) -> bool {
        false
    }

    /// Finds up to `most` messages that are pieces of its input, and consumes none.
    fn find_frames(&self, _: &mut Frames, _most: usize) {}

    /// Consumes frames that it has [found](Self::find_frames).
    fn skip_input(&mut self, _len: usize) {}

    /// What an encoder's [`write`](Self::write) does at the head.
    fn encode(&mut self, _: Self::Write, _: &mut EncodeBuffer) -> Result<()> {
        unreachable!("only a codec is asked to encode")
    }

    /// Whether a handler delays input, or [`pull`](Self::pull) has input to look at or the end of the
    /// stream to pass on.
    fn holds_input(&self) -> bool {
        false
    }

    fn held_bytes(&self) -> usize {
        0
    }

    fn exchange(&self) -> Exchange {
        Exchange::Idle
    }

    /// Gives up the input that [`pull`](Self::pull) has not consumed.
    fn take_unread(&mut self) -> VecDeque<Inbound<Bytes>> {
        VecDeque::new()
    }

    /// Drops the input that it has yet to act on, and says whether there was any.
    fn discard_held_input(&mut self) -> bool {
        false
    }
}

const fn port<T: 'static>(used: bool) -> Option<MessageType> {
    if used { Some(MessageType::of::<T>()) } else { None }
}

fn erased_size_hint<B: Behaviour>(message: &dyn Any) -> usize {
    message.downcast_ref().map_or_else(|| default_size_hint(message), B::size_hint)
}

macro_rules! call_lifetime_callbacks {
    () => {
        type Handler = H;
        type Out = H::Out;

        fn handler(&mut self) -> &mut H {
            &mut self.0
        }

        fn added(&mut self, ctx: &mut ContextOf<Self>) -> Result<()> {
            self.0.handler_added(ctx)
        }

        fn removed(&mut self, ctx: &mut ContextOf<Self>) -> Result<()> {
            self.0.handler_removed(ctx)
        }
    };
}

macro_rules! call_inbound_callbacks {
    () => {
        type In = H::In;
        type Next = H::Next;
        const READS: bool = true;

        #[inline(always)]
        fn read(&mut self, ctx: &mut ContextOf<Self>, message: H::In) -> Result<()> {
            self.0.channel_read(ctx, message)
        }

        fn event(&mut self, ctx: &mut ContextOf<Self>, event: Event) -> Result<()> {
            match event {
                Event::Registered => self.0.channel_registered(ctx),
                Event::Active => self.0.channel_active(ctx),
                Event::ReadComplete => self.0.channel_read_complete(ctx),
                Event::Eof => self.0.channel_eof(ctx),
                Event::Drain => self.0.channel_drain(ctx),
                Event::WritabilityChanged => self.0.channel_writability_changed(ctx),
                Event::Inactive(reason) => self.0.channel_inactive(ctx, reason),
                Event::Unregistered => self.0.channel_unregistered(ctx),
                Event::User(event) => self.0.user_event(ctx, event),
                Event::Error(error) => self.0.exception_caught(ctx, error),
            }
        }

        fn held_bytes(&self) -> usize {
            self.0.held_bytes()
        }

        fn exchange(&self) -> Exchange {
            self.0.exchange()
        }

        fn holds_input(&self) -> bool {
            self.0.holds_input()
        }

        fn discard_held_input(&mut self) -> bool {
            self.0.discard_held_input()
        }
    };
}

macro_rules! call_outbound_callbacks {
    () => {
        type Write = H::Write;
        const TAKES_WRITES: bool = true;
        const LEAVES_BYTES_UNCHANGED: bool = H::LEAVES_BYTES_UNCHANGED;
        const IGNORES_FLUSH_AND_READ: bool = H::IGNORES_FLUSH_AND_READ;

        fn write(
            &mut self,
            ctx: &mut ContextOf<Self>,
            message: H::Write,
            promise: ChannelPromise,
        ) -> Result<()> {
            self.0.write(ctx, message, promise)
        }

        fn operate(&mut self, ctx: &mut ContextOf<Self>, operation: Operation) -> Result<()> {
            match operation {
                Operation::Bind(bind) => self.0.bind(ctx, bind.0, bind.1),
                Operation::Connect(connect) => self.0.connect(ctx, connect.0, connect.1),
                Operation::Read => self.0.read(ctx),
                Operation::Flush => self.0.flush(ctx),
                Operation::ShutdownOutput(promise) => self.0.shutdown_output(ctx, promise),
                Operation::Close(promise) => self.0.close(ctx, promise),
                Operation::Deregister(promise) => self.0.deregister(ctx, promise),
                Operation::Edit(_) => unreachable!("the node passes edits by"),
                // Unless each variant is moved out of, every flush calls the enum's destructor.
                Operation::Transfer(_moved) => unreachable!("the node starts transfers"),
            }
        }

        fn before_edit(&mut self, ctx: &mut ContextOf<Self>) -> Result<()> {
            self.0.before_edit(ctx)
        }

        fn size_hint(message: &H::Write) -> usize {
            H::size_hint(message)
        }
    };
}

pub(crate) struct AsInbound<H>(pub(crate) H);

impl<H: InboundHandler> Behaviour for AsInbound<H> {
    type Write = Infallible;
    call_lifetime_callbacks!();
    call_inbound_callbacks!();
}

pub(crate) struct AsOutbound<H>(pub(crate) H);

impl<H: OutboundHandler> Behaviour for AsOutbound<H> {
    type In = Infallible;
    type Next = Infallible;
    call_lifetime_callbacks!();
    call_outbound_callbacks!();
}

pub(crate) struct AsDuplex<H>(pub(crate) H);

impl<H: DuplexHandler> Behaviour for AsDuplex<H> {
    const HAS_SHORTCUTS: bool = H::HAS_SHORTCUTS;
    call_lifetime_callbacks!();
    call_inbound_callbacks!();
    call_outbound_callbacks!();

    #[inline(always)]
    fn shortcut_read(&mut self, message: H::In) -> ControlFlow<H::Next, H::In> {
        self.0.shortcut_read(message)
    }

    #[inline(always)]
    fn shortcut_read_complete(&mut self, _: &ChannelPipeline) -> bool {
        self.0.shortcut_read_complete()
    }

    #[inline(always)]
    fn shortcut_write(&mut self, message: &mut H::Write, output: &mut EncodeBuffer) -> bool {
        self.0.shortcut_write(message, output)
    }
}

/// A closure that reads. `WRITES` is off for one that cannot write, so that it fits any edit.
pub(crate) struct Closure<F, In, Next, Out, const WRITES: bool> {
    read: F,
    no_handler: (),
    types: PhantomData<fn(In) -> (Next, Out)>,
}

impl<F, In, Next, Out, const WRITES: bool> Closure<F, In, Next, Out, WRITES>
where
    F: FnMut(&mut HandlerContext<(), Next, Out>, In) -> Result<()>,
{
    pub(crate) fn new(read: F) -> Self {
        Self { read, no_handler: (), types: PhantomData }
    }
}

impl<F, In, Next, Out, const WRITES: bool> Behaviour for Closure<F, In, Next, Out, WRITES>
where
    F: FnMut(&mut HandlerContext<(), Next, Out>, In) -> Result<()> + 'static,
    In: 'static,
    Next: 'static,
    Out: 'static,
{
    type Handler = ();
    type In = In;
    type Next = Next;
    type Write = Infallible;
    type Out = Out;
    const READS: bool = true;
    const WRITES: bool = WRITES;
    const WANTS_EVENTS: bool = false;
    const IS_CLOSURE: bool = true;
    const NAME: HandlerName = type_name::<F>;

    fn handler(&mut self) -> &mut () {
        &mut self.no_handler
    }

    #[inline(always)]
    fn read(&mut self, ctx: &mut ContextOf<Self>, message: In) -> Result<()> {
        (self.read)(ctx, message)
    }
}
