//! The callbacks that the three handler traits share, each written once.

macro_rules! lifetime_callbacks {
    ($context:ident) => {
        /// The handler has joined the pipeline. This comes before any other callback.
        ///
        /// On an error the handler is taken out again, and the error travels from the head. If the
        /// pipeline's types do not fit without it, the channel aborts.
        fn handler_added(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            let _ = ctx;
            Ok(())
        }

        /// The handler has left the pipeline, or the channel has ended. This is its last callback,
        /// and it may still pass on what it holds.
        fn handler_removed(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            let _ = ctx;
            Ok(())
        }
    };
}

macro_rules! inbound_callbacks {
    ($context:ident) => {
        /// A message has arrived.
        fn channel_read(&mut self, ctx: &mut $context<Self>, message: Self::In) -> Result<()>;

        /// The messages of one read burst have all been delivered.
        fn channel_read_complete(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_read_complete();
            Ok(())
        }

        /// The channel has been registered with its loop.
        fn channel_registered(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_registered();
            Ok(())
        }

        /// The channel is connected or, if it is a listener, bound.
        ///
        /// The event passes through the pipeline once, and is never repeated: a handler that is added
        /// after it has passed does not get it. So a handler that may be added later also starts in
        /// `handler_added`, if the channel [is active](crate::Channel::is_active). It must start only
        /// once, for the event may still be on its way, or be held back by an earlier handler.
        fn channel_active(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_active();
            Ok(())
        }

        /// The peer has finished sending, and every message before that has been delivered.
        ///
        /// At the end of the pipeline this closes the channel, unless half-closure is allowed, once
        /// the [work in flight](HandlerContext::spawn) is over. A handler can also keep the event,
        /// and close later. If an edit removes it first, the event goes to its successor.
        fn channel_eof(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_eof();
            Ok(())
        }

        /// The channel is to close once no request is in flight. This comes once; a handler that is
        /// added later can ask [`is_draining`](crate::Channel::is_draining).
        ///
        /// This is the time to tell the peer, if the protocol has a way. The channel stays open
        /// while a handler keeps the event or has a [`DrainHold`](crate::DrainHold).
        /// [`Channel::drain`](crate::Channel::drain) has the details.
        fn channel_drain(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_drain();
            Ok(())
        }

        /// The channel's writability has flipped. It may have flipped back since, so ask
        /// [`is_writable`](HandlerContext::is_writable).
        fn channel_writability_changed(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_writability_changed();
            Ok(())
        }

        /// A channel that was active has closed.
        fn channel_inactive(
            &mut self,
            ctx: &mut $context<Self>,
            reason: CloseReason,
        ) -> Result<()> {
            ctx.fire_channel_inactive(reason);
            Ok(())
        }

        /// The channel has left its loop's selector.
        fn channel_unregistered(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.fire_channel_unregistered();
            Ok(())
        }

        /// An earlier handler, or the application, has fired an event of its own.
        fn user_event(&mut self, ctx: &mut $context<Self>, event: Box<dyn Any>) -> Result<()> {
            ctx.fire_user_event(event);
            Ok(())
        }

        /// The transport, an earlier handler or this one has failed.
        ///
        /// At the end of the pipeline the error is logged and a stream is closed, after what is
        /// queued. Its peer gets a clean end if the error is about its own input, which the kinds
        /// `Decode` and `LimitExceeded` stand for, and otherwise a reset. An error returned from
        /// here goes straight there.
        fn exception_caught(&mut self, ctx: &mut $context<Self>, error: Error) -> Result<()> {
            ctx.fire_exception_caught(error);
            Ok(())
        }

        /// Where this handler stands with the peer. Drains, timeouts and the loop's shutdown go by
        /// it. Decoders and [spawned work](HandlerContext::spawn) count by themselves, so only a
        /// handler that keeps the state of an exchange in its own fields needs this.
        fn exchange(&self) -> Exchange {
            Exchange::Idle
        }

        /// How much memory the peer makes this handler hold, such as the capacity of a buffer in
        /// which it collects a message. It counts against the group's
        /// [`read_budget`](crate::event_loop::EventLoopGroupBuilder::read_budget).
        ///
        /// The channel asks after each read burst, and now and then while it holds more than 4 KiB.
        /// If it grows at another time, call
        /// [`recount_held_bytes`](crate::Channel::recount_held_bytes).
        fn held_bytes(&self) -> usize {
            0
        }

        /// Whether this handler delays input that it will pass on by itself, with
        /// [`queue_channel_read`](HandlerContext::queue_channel_read). The channel then counts as
        /// paused: timeouts stand still, and a drain or a reset waits for that input.
        fn holds_input(&self) -> bool {
            false
        }

        /// Drops the input that this handler has read and not yet acted on, and says whether there
        /// was any. A handler that queues input needs this for STARTTLS to be safe; see
        /// [`discard_later_input`](HandlerContext::discard_later_input).
        fn discard_held_input(&mut self) -> bool {
            false
        }
    };
}

macro_rules! outbound_callbacks {
    ($context:ident) => {
        /// Whether it passes every write on as it is, and has no need to see the bytes. The kernel
        /// may then send a [file](HandlerContext::write_file) past it, of which it sees only empty
        /// writes as the file goes out.
        const LEAVES_BYTES_UNCHANGED: bool = false;

        /// Whether it has no use for [`flush`](Self::flush) and [`read`](Self::read), since it holds no write
        /// back and asks for no input. Those may then pass it by, which saves a few hundred instructions each.
        const IGNORES_FLUSH_AND_READ: bool = false;

        /// A message is on its way out. Pass `promise` on with its last part, or
        /// [`complete`](HandlerContext::complete) it.
        fn write(
            &mut self,
            ctx: &mut $context<Self>,
            message: Self::Write,
            promise: ChannelPromise,
        ) -> Result<()>;

        /// How many bytes `message` counts toward writability while it waits for this handler.
        fn size_hint(message: &Self::Write) -> usize {
            default_size_hint(message)
        }

        /// What was written so far should be sent.
        fn flush(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.flush();
            Ok(())
        }

        /// An edit is passing that removes this handler, or changes the stages that take its writes.
        /// It does not wait, so a handler that [holds writes](HandlerContext::hold_bytes) passes them
        /// on now. Otherwise they would take the new way. It may be left out while none are held.
        fn before_edit(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            let _ = ctx;
            Ok(())
        }

        /// Input is wanted. A handler that keeps this request stops the channel's reading.
        fn read(&mut self, ctx: &mut $context<Self>) -> Result<()> {
            ctx.read();
            Ok(())
        }

        /// The channel should bind to `local`.
        fn bind(
            &mut self,
            ctx: &mut $context<Self>,
            local: Address,
            promise: ChannelPromise,
        ) -> Result<()> {
            ctx.forward_bind(local, promise);
            Ok(())
        }

        /// The channel should connect to `remote`.
        fn connect(
            &mut self,
            ctx: &mut $context<Self>,
            remote: Remote,
            promise: ChannelPromise,
        ) -> Result<()> {
            ctx.forward_connect(remote, promise);
            Ok(())
        }

        /// The output should end, after what was written so far.
        fn shutdown_output(
            &mut self,
            ctx: &mut $context<Self>,
            promise: ChannelPromise,
        ) -> Result<()> {
            ctx.forward_shutdown_output(promise);
            Ok(())
        }

        /// The channel should close, after what was written so far.
        fn close(&mut self, ctx: &mut $context<Self>, promise: ChannelPromise) -> Result<()> {
            ctx.forward_close(promise);
            Ok(())
        }

        /// The channel should leave its loop's selector.
        fn deregister(&mut self, ctx: &mut $context<Self>, promise: ChannelPromise) -> Result<()> {
            ctx.forward_deregister(promise);
            Ok(())
        }
    };
}
