//! The timers and futures of a handler.

use std::any::type_name;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Weak;
use std::task::Poll;
use std::time::Duration;

use nioxide_event_loop::Result;
use nioxide_event_loop::executor::registry::{Key, Registry};
use nioxide_event_loop::executor::{HandlerName, LocalExecutor, LocalJoinHandle, TimerId};

use super::attribution::on_behalf_of;
use super::stage::{StageBase, typed};
use super::{ChannelPipeline, HandlerContext, Head, Held, Hold};
use crate::handle::{StageId, own_failure};

pub(super) type Task<'a, H, Next, Out> =
    dyn FnMut(&mut H, &mut HandlerContext<H, Next, Out>) -> Result<()> + 'a;

/// A stage that runs tasks on a handler of type `H`.
pub(super) trait Calls<H, Next, Out> {
    fn call(&self, pipeline: &ChannelPipeline, task: &mut Task<'_, H, Next, Out>);
}

/// What a callback, or a future that it spawns, is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It reads a message, or goes on with work that reading one began.
    Request,
    Background,
}

/// A timer or a future that a handler started. Dropping this does not cancel it.
#[derive(Clone, Debug)]
pub struct HandlerTask {
    head: Weak<dyn Head>,
    stage: StageId,
    key: TaskKey,
}

impl HandlerTask {
    /// Cancels the task. Returns false if it has run, or was cancelled before.
    pub fn cancel(&self) -> bool {
        let Some(head) = self.head.upgrade() else { return false };
        let Some(running) = self.claim(head.pipeline()) else { return false };
        running.cancel(head.pipeline().executor());
        true
    }

    pub(super) fn schedule<H: 'static, Next: 'static, Out: 'static>(
        ctx: &HandlerContext<H, Next, Out>,
        delay: Duration,
        task: impl FnOnce(&mut H, &mut HandlerContext<H, Next, Out>) -> Result<()> + 'static,
    ) -> Result<Self> {
        Self::start(ctx.channel_pipeline(), ctx.base(), |this| {
            Ok(Running::Timer(ctx.executor().schedule(delay, move || this.complete(task))?))
        })
    }

    pub(super) fn spawn<H: 'static, Next: 'static, Out: 'static, F: Future + 'static>(
        ctx: &HandlerContext<H, Next, Out>,
        purpose: Purpose,
        future: F,
        then: impl FnOnce(&mut H, &mut HandlerContext<H, Next, Out>, F::Output) -> Result<()> + 'static,
    ) -> Result<Self> {
        let hold =
            (purpose == Purpose::Request).then(|| Hold::new(ctx.channel_pipeline(), Held::Work));
        Self::start(ctx.channel_pipeline(), ctx.base(), |this| {
            Ok(Running::Future(ctx.executor().spawn(async move {
                let (_until_answered, name) = (hold, const { &(type_name::<H> as HandlerName) });
                if let Some(output) = this.guarded(name, future).await {
                    this.complete(|handler, ctx| {
                        ctx.set_purpose(purpose);
                        then(handler, ctx, output).map_err(own_failure)
                    });
                }
            })?))
        })
    }

    fn start(
        pipeline: &ChannelPipeline,
        base: &StageBase,
        start: impl FnOnce(Self) -> Result<Running>,
    ) -> Result<Self> {
        let key = base.rare.make().tasks.next_key();
        let this = Self { head: pipeline.weak_head(), stage: base.id, key };
        let running = start(this.clone())?;
        base.rare.make().tasks.insert(running);
        Ok(this)
    }

    /// Takes the task off its handler's list, which decides between running and cancelling it.
    fn claim(&self, pipeline: &ChannelPipeline) -> Option<Running> {
        pipeline.chain().find(self.stage)?.base().rare.look(|rare| rare.tasks.remove(self.key))
    }

    fn complete<H: 'static, Next: 'static, Out: 'static>(
        &self,
        task: impl FnOnce(&mut H, &mut HandlerContext<H, Next, Out>) -> Result<()>,
    ) {
        if let Some(head) = self.head.upgrade()
            && let Some(_running) = self.claim(head.pipeline())
        {
            call_handler(head.pipeline(), self.stage, task);
        }
    }

    /// Polls `future` as part of the channel. `None` if it panicked, or the channel is gone.
    async fn guarded<F: Future>(&self, name: &'static HandlerName, future: F) -> Option<F::Output> {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let Some(head) = self.head.upgrade() else { return Poll::Ready(None) };
            let pipeline = head.pipeline();
            let poll = pipeline.enter(|| on_behalf_of(pipeline, name, || future.as_mut().poll(cx)));
            poll.map_or(Poll::Ready(None), |poll| poll.map(Some))
        })
        .await
    }
}

/// Runs `task` on the handler of `stage`, unless the channel has closed. Returns false if that
/// handler has left the pipeline.
pub(crate) fn call_handler<H: 'static, Next: 'static, Out: 'static>(
    pipeline: &ChannelPipeline,
    stage: StageId,
    task: impl FnOnce(&mut H, &mut HandlerContext<H, Next, Out>) -> Result<()>,
) -> bool {
    let Some(stage) = pipeline.chain().find(stage) else { return false };
    let Some(node) = typed::<dyn Calls<H, Next, Out>>(&stage) else { return true };
    let mut task = Some(task).filter(|_| !pipeline.lifecycle().is_closed());
    pipeline.enter(|| {
        node.call(pipeline, &mut |this, ctx| task.take().map_or(Ok(()), |it| it(this, ctx)))
    });
    // The task may have ended the handler's exchange.
    pipeline.tell_drain();
    true
}

/// The pending tasks of one handler. Most have a single timer, which takes no allocation here.
#[derive(Default)]
pub(super) struct Tasks {
    first: Option<Running>,
    /// Counts the tasks that have been `first`.
    generation: u32,
    others: Option<Box<Registry<Running>>>,
}

#[derive(Clone, Copy, Debug)]
enum TaskKey {
    First { generation: u32 },
    Other(Key),
}

impl Tasks {
    /// The key of the task that is inserted next.
    fn next_key(&mut self) -> TaskKey {
        match self.first {
            None => TaskKey::First { generation: self.generation.wrapping_add(1) },
            Some(_) => TaskKey::Other(self.others.get_or_insert_default().next_key()),
        }
    }

    fn insert(&mut self, task: Running) {
        match self.first {
            None => (self.first, self.generation) = (Some(task), self.generation.wrapping_add(1)),
            Some(_) => _ = self.others.get_or_insert_default().insert(task),
        }
    }

    fn remove(&mut self, key: TaskKey) -> Option<Running> {
        match key {
            TaskKey::First { generation } => self.first.take_if(|_| generation == self.generation),
            TaskKey::Other(key) => self.others.as_mut()?.remove(key),
        }
    }

    pub(super) fn cancel_all(self, executor: &LocalExecutor) {
        let others = self.others.into_iter().flat_map(|it| it.into_values());
        self.first.into_iter().chain(others).for_each(|task| task.cancel(executor));
    }
}

enum Running {
    Timer(TimerId),
    Future(LocalJoinHandle<()>),
}

impl Running {
    fn cancel(self, executor: &LocalExecutor) {
        match self {
            Self::Timer(timer) => _ = executor.cancel_timer(timer),
            Self::Future(future) => _ = future.cancel(),
        }
    }
}
