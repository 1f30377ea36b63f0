//! The stage that runs transfers, one at a time, and keeps what follows them waiting.
//!
//! Each step of a transfer is a future of its own, which owns the source. So a source that is
//! always ready cannot keep the loop, and removing the stage drops it.

use std::any::Any;
use std::convert::Infallible;
use std::mem;

use bytes::Bytes;
use nioxide_event_loop::executor::log_in;
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::Request;
use super::queue::{WaitQueue, Waiting};
use super::source::Source;
use crate::core::LocalChannel;
use crate::handle::ChannelFuture;
use crate::output::{ChannelPromise, OutputState};
use crate::pipeline::{Behaviour, ChannelPipeline, ContextOf, Held, Hold, Notice, Operation};

type Ctx<'a> = ContextOf<'a, Gate>;

#[derive(Default)]
pub(super) struct Gate {
    running: Option<Running>,
    queue: WaitQueue,
    passage: Passage,
    silence: SilenceWatch,
    pause: Option<Hold>,
}

struct Running {
    promise: ChannelPromise,
    /// Next to nothing, but it keeps the channel from looking as if nothing were pending.
    charged: usize,
    is_stream: bool,
    /// The write of the latest chunk.
    written: Option<ChannelFuture>,
}

/// Whether bytes get through the stages in front of the gate. Until they do, a handshake there may
/// need input, and so a pause of reading could deadlock.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Passage {
    #[default]
    Untried,
    /// A stage holds the current chunk back, as TLS does during its handshake.
    Blocked,
    Open,
}

/// The timer that ends a closing channel whose stream has fallen silent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SilenceWatch {
    #[default]
    Off,
    Silent,
    /// The transfer has taken a step since the timer was set.
    Progressed,
}

impl Behaviour for Gate {
    type Handler = Self;
    type In = Infallible;
    type Next = Infallible;
    type Write = Bytes;
    type Out = Bytes;

    const READS: bool = false;
    const TAKES_WRITES: bool = true;
    const IS_GATE: bool = true;

    fn handler(&mut self) -> &mut Self {
        self
    }

    fn write(&mut self, ctx: &mut Ctx, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        if self.is_open() {
            ctx.forward_write(bytes, promise);
        } else {
            self.enqueue(ctx, Waiting::Write(bytes, promise));
        }
        Ok(())
    }

    fn operate(&mut self, ctx: &mut Ctx, operation: Operation) -> Result<()> {
        match operation {
            Operation::Transfer(transfer) => {
                let request =
                    (transfer as Box<dyn Any>).downcast().expect("every transfer is a request");
                self.enqueue(ctx, Waiting::Transfer(request));
            }
            operation if self.is_open() || !must_wait(ctx, &operation) => ctx.forward(operation),
            Operation::Flush if self.queue.ends_in_a_flush() => {}
            operation => {
                if matches!(operation, Operation::Close(_)) && self.silence == SilenceWatch::Off {
                    self.watch_for_silence(ctx);
                }
                self.enqueue(ctx, Waiting::Operation(operation));
            }
        }
        Ok(())
    }

    fn removed(&mut self, ctx: &mut Ctx) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        ctx.abort_with(Error::new(ErrorKind::Pipeline, "an edit cut a file or a stream short"));
        let error = ctx.channel().failure();
        self.finish(ctx, Err(error.clone()));
        while let Some(waiting) = self.queue.pop(ctx.channel_pipeline()) {
            match waiting {
                Waiting::Transfer(request) => request.promise.complete(Err(error.clone())),
                Waiting::Write(_, promise) => promise.complete(Err(error.clone())),
                Waiting::Operation(operation) => ctx.forward(operation),
            }
        }
        Ok(())
    }
}

impl Gate {
    fn is_open(&self) -> bool {
        self.running.is_none() && self.queue.is_empty()
    }

    fn enqueue(&mut self, ctx: &mut Ctx, waiting: Waiting) {
        self.queue.push(ctx.channel_pipeline(), waiting);
        self.advance(ctx);
        ctx.channel_pipeline().notify(Notice::MoreWritesWait);
    }

    /// Passes on what need not wait any more, up to the next transfer, and starts that if it is due.
    fn advance(&mut self, ctx: &mut Ctx) {
        let channel = LocalChannel::behind(ctx.channel_pipeline());
        let is_backed_up = |queue: &WaitQueue| channel.backpressure().pauses_at(queue.bytes());
        while self.running.is_none() && !channel.lifecycle().is_closed() {
            // A backlog that pauses reading must move, or the flush might never come.
            if self.queue.awaits_flush() && !is_backed_up(&self.queue) {
                break;
            }
            match self.queue.pop(channel.pipeline()) {
                Some(Waiting::Transfer(request)) => self.start(ctx, *request),
                Some(Waiting::Write(bytes, promise)) => ctx.forward_write(bytes, promise),
                Some(Waiting::Operation(operation)) => ctx.forward(operation),
                None => break,
            }
        }
        if self.queue.has_close_or_edit() || is_backed_up(&self.queue) {
            self.pause_if_safe(channel.pipeline());
        } else {
            self.pause = None;
        }
    }

    fn pause_if_safe(&mut self, pipeline: &ChannelPipeline) {
        // A file needs no input to yield a chunk, and that tries the passage.
        let will_be_tried = self.running.as_ref().is_some_and(|it| !it.is_stream);
        match self.passage {
            Passage::Blocked => self.pause = None,
            // Input behind an edit is meant for the new stages, so an edit cannot wait to find out.
            Passage::Untried
                if !will_be_tried
                    && !pipeline.input().is_in_burst()
                    && !pipeline.edits().has_planned() => {}
            Passage::Untried | Passage::Open => {
                self.pause.get_or_insert_with(|| Hold::new(pipeline, Held::Input));
            }
        }
    }

    fn start(&mut self, ctx: &mut Ctx, Request { source, promise }: Request) {
        if promise.set_uncancellable() {
            let charged = ctx.channel_pipeline().message_waits(0);
            let is_stream = matches!(source, Source::Stream(_));
            self.running = Some(Running { promise, charged, is_stream, written: None });
            // What was written before must not wait for a source that is slow to begin.
            ctx.flush();
            self.step(ctx, source, Bytes::new());
        }
    }

    /// Writes `chunk`, unless it is empty, and then gets the next one or lets the kernel send.
    fn step(&mut self, ctx: &mut Ctx, mut source: Source, chunk: Bytes) {
        let (channel, gate) = (LocalChannel::behind(ctx.channel_pipeline()), ctx.stage_id());
        let bypasses = chunk.is_empty() && source.can_bypass(&channel, gate);
        let flow = channel.handle().flow();
        let held_by_stages = || flow.pending().saturating_sub(flow.buffered());
        let held_before = held_by_stages();
        // An empty write tells when all before it is in the kernel, and shows handlers the activity.
        let written = (bypasses || !chunk.is_empty()).then(|| write_and_flush(ctx, chunk));
        let has_written = written.is_some();
        // Once bytes have got through, only a new handshake needs input. A shaper just takes its time.
        let may_need_input = || self.passage != Passage::Open || channel.handle().has_ready_holds();
        if has_written && held_by_stages() > held_before && may_need_input() {
            self.passage = Passage::Blocked;
        }
        if let Some(running) = &mut self.running {
            running.written.clone_from(&written);
        }
        let step = async move {
            if let Some(written) = written {
                written.await?;
            }
            let next = match bypasses {
                true => source.bypass(&channel, gate).await.map(|()| Some(Bytes::new()))?,
                false => source.pull(&channel).await?,
            };
            Ok((source, next))
        };
        let spawned = ctx.spawn_background(step, move |this, ctx, outcome| {
            if has_written {
                this.passage = Passage::Open;
            }
            this.conclude_step(ctx, outcome);
            Ok(())
        });
        if let Err(error) = spawned {
            ctx.abort_with(error);
        }
    }

    fn conclude_step(&mut self, ctx: &mut Ctx, outcome: Result<(Source, Option<Bytes>)>) {
        if self.silence == SilenceWatch::Silent {
            self.silence = SilenceWatch::Progressed;
        }
        match outcome {
            Ok((source, Some(chunk))) => self.step(ctx, source, chunk),
            Ok((source, None)) => {
                drop(source);
                self.finish(ctx, Ok(()));
            }
            // The channel ends by itself, once its input has been delivered.
            Err(error) if ctx.channel_pipeline().output().state() == OutputState::Failed => {
                self.finish(ctx, Err(error))
            }
            Err(error) => {
                log_in!(
                    "channel",
                    DEBUG,
                    on = ctx.channel(),
                    error = error.to_string(),
                    "a file or a stream failed; aborting"
                );
                ctx.abort_with(error.clone());
                self.finish(ctx, Err(error));
            }
        }
        self.advance(ctx);
    }

    fn finish(&mut self, ctx: &mut Ctx, outcome: Result<()>) {
        if let Some(Running { promise, charged, .. }) = self.running.take() {
            ctx.channel_pipeline().message_stopped_waiting(charged);
            promise.complete(outcome);
        }
    }

    fn watch_for_silence(&mut self, ctx: &mut Ctx) {
        let Some(limit) = ctx.channel_pipeline().settings().write_stall_timeout else { return };
        self.silence = SilenceWatch::Silent;
        // It fails only on a loop that has shut down, and so closes the channel.
        _ = ctx.schedule(limit, move |this, ctx| {
            let was_silent = mem::take(&mut this.silence) == SilenceWatch::Silent;
            let Some(running) = &this.running else { return Ok(()) };
            let is_writing = running.written.as_ref().is_some_and(|it| !it.is_done());
            if running.is_stream
                && was_silent
                && !is_writing
                && ctx.channel().flow().buffered() == 0
            {
                let message = format!("a close waited {limit:?} for a stream (WriteStallTimeout)");
                ctx.channel_pipeline()
                    .notify(Notice::OverLimit(Error::new(ErrorKind::TimedOut, message)));
            } else {
                this.watch_for_silence(ctx);
            }
            Ok(())
        });
    }
}

/// Whether `operation` has its place among the writes. An edit has only if it removes the gate, or
/// changes the stages that the waiting writes have yet to pass.
fn must_wait(ctx: &Ctx, operation: &Operation) -> bool {
    match *operation {
        Operation::Flush | Operation::ShutdownOutput(_) | Operation::Close(_) => true,
        Operation::Edit(number) => {
            ctx.channel_pipeline().edits().reroutes_writes(number, ctx.stage_id())
        }
        _ => false,
    }
}

fn write_and_flush(ctx: &mut Ctx, chunk: Bytes) -> ChannelFuture {
    let (promise, written) = ctx.new_promise();
    ctx.channel_pipeline().with_flush_following(|| {
        ctx.forward_write(chunk, promise);
        ctx.flush();
    });
    written
}
