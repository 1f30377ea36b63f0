//! Writes that a handler delays, with the shutdowns and closes that must stay behind them.

use std::collections::VecDeque;

use nioxide_channel::{
    Bytes, ChannelPromise, CloseReason, Error, ErrorKind, HandlerContext, HeldBytes,
};

type Context<'a, H> = HandlerContext<'a, H, Bytes, Bytes>;

/// It owns no memory while it is empty.
#[derive(Default)]
pub(crate) struct HeldOutput {
    steps: VecDeque<Step>,
    len: usize,
}

enum Step {
    Write(Bytes, ChannelPromise, HeldBytes),
    ShutdownOutput(ChannelPromise),
    Close(ChannelPromise),
}

impl HeldOutput {
    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The bytes of the writes.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Takes a write, which counts toward writability and cannot be cancelled from here on.
    pub(crate) fn write<H>(&mut self, ctx: &mut Context<H>, bytes: Bytes, promise: ChannelPromise) {
        if promise.set_uncancellable() {
            self.len += bytes.len();
            let counted = ctx.hold_bytes(bytes.len() + size_of::<Step>());
            self.steps.push_back(Step::Write(bytes, promise, counted));
        }
    }

    pub(crate) fn shutdown_output(&mut self, promise: ChannelPromise) {
        self.steps.push_back(Step::ShutdownOutput(promise));
    }

    pub(crate) fn close(&mut self, promise: ChannelPromise) {
        self.steps.push_back(Step::Close(promise));
    }

    /// Passes on the oldest `len` bytes and what waited only for them, without a flush. A write's
    /// promise goes with its last part. Writes behind a shutdown or a close follow it at once, to be
    /// refused.
    pub(crate) fn release<H>(&mut self, ctx: &mut Context<H>, mut len: usize) {
        while let Some(step) = self.steps.pop_front() {
            match step {
                Step::Write(mut bytes, promise, mut counted) if bytes.len() > len => {
                    if len > 0 {
                        self.len -= len;
                        counted.subtract(len);
                        ctx.forward_write(bytes.split_to(len), ChannelPromise::void());
                    }
                    return self.steps.push_front(Step::Write(bytes, promise, counted));
                }
                Step::Write(bytes, promise, counted) => {
                    (self.len, len) = (self.len - bytes.len(), len - bytes.len());
                    drop(counted);
                    ctx.forward_write(bytes, promise);
                }
                Step::ShutdownOutput(promise) => {
                    len = usize::MAX;
                    ctx.forward_shutdown_output(promise);
                }
                Step::Close(promise) => {
                    len = usize::MAX;
                    ctx.forward_close(promise);
                }
            }
        }
        self.steps = VecDeque::new();
    }

    /// Fails each write of a channel that has closed, with the cause.
    pub(crate) fn fail<H>(&mut self, ctx: &mut Context<H>) {
        let error = match ctx.channel().close_reason() {
            Some(CloseReason::Error(error)) => error,
            _ => Error::new(ErrorKind::Closed, "the channel is closed"),
        };
        for step in std::mem::take(self).steps {
            match step {
                Step::Write(_, promise, _) | Step::ShutdownOutput(promise) => {
                    promise.complete(Err(error.clone()));
                }
                Step::Close(promise) => ctx.forward_close(promise),
            }
        }
    }
}
