//! A recipe for a pipeline that many channels can share.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use nioxide_event_loop::Result;
use nioxide_event_loop::executor::HandlerName;
use smallvec::SmallVec;

use super::stage::Stage;
use super::{FinishedPipeline, IntoPipeline, Pipeline};
use crate::transport::LocalChannel;

/// The stages of a pipeline, from the head to the tail.
pub(crate) type Stages = SmallVec<[Rc<dyn Stage>; 4]>;

pub(crate) type SharedInitializer = Arc<dyn Fn(&Rc<LocalChannel>) -> Result<Stages> + Send + Sync>;

/// Builds the pipeline of each channel it is given to, once, on that channel's loop. That is why
/// it is `Send + Sync` while the handlers it makes need not be.
///
/// `In` and `Out` are the types at the socket's end.
///
/// What is not `Send` cannot be captured, for the loops would share it:
///
/// ```compile_fail,E0277
/// # use nioxide_channel::*;
/// let reads = std::rc::Rc::new(std::cell::Cell::new(0));
/// ChannelInitializer::new(move |pipeline: Pipeline| {
///     let reads = reads.clone();
///     pipeline.on_read(move |_, _| Ok(reads.set(reads.get() + 1)))
/// });
/// ```
///
/// It can be made inside, where it belongs to one channel:
///
/// ```
/// # use nioxide_channel::*;
/// ChannelInitializer::new(move |pipeline: Pipeline| {
///     let reads = std::rc::Rc::new(std::cell::Cell::new(0));
///     pipeline.on_read(move |_, _| Ok(reads.set(reads.get() + 1)))
/// });
/// ```
pub struct ChannelInitializer<In = Bytes, Out = Bytes> {
    pub(crate) build: SharedInitializer,
    head: PhantomData<fn(In) -> Out>,
}

impl<In: 'static, Out: 'static> ChannelInitializer<In, Out> {
    /// An initializer that calls `build`.
    pub fn new<P: IntoPipeline>(
        build: impl Fn(Pipeline<In, Out>) -> P + Send + Sync + 'static,
    ) -> Self {
        Self { build: Arc::new(move |channel| run_initializer(channel, &build)), head: PhantomData }
    }

    /// Adds this initializer's stages to `pipeline`, so that one initializer can end in another.
    pub fn apply(&self, pipeline: Pipeline<In, Out>) -> Result<FinishedPipeline> {
        let added = (self.build)(pipeline.local_channel())?;
        let FinishedPipeline(mut stages) = pipeline.finish();
        stages.extend(added);
        Ok(FinishedPipeline(stages))
    }
}

impl<In, Out> Clone for ChannelInitializer<In, Out> {
    fn clone(&self) -> Self {
        Self { build: Arc::clone(&self.build), head: PhantomData }
    }
}

impl<In, Out> fmt::Debug for ChannelInitializer<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelInitializer").finish_non_exhaustive()
    }
}

pub(crate) fn run_initializer<
    In: 'static,
    Out: 'static,
    P: IntoPipeline,
    F: FnOnce(Pipeline<In, Out>) -> P,
>(
    channel: &Rc<LocalChannel>,
    build: F,
) -> Result<Stages> {
    let name = const { &(type_name::<F> as HandlerName) };
    Ok(channel.on_behalf_of(name, || build(Pipeline::new(channel))).into_pipeline()?.0)
}
