//! Building a pipeline, with the compiler checking that each stage fits the one before it.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use bytes::Bytes;
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::behaviour::{AsDuplex, AsInbound, AsOutbound, Closure};
use super::codec::{AsCodec, AsDecoder, AsEncoder, Cumulation};
use super::map_write::MapWrite;
use super::{
    Behaviour, ChannelPipeline, Decoder, DuplexHandler, Encoder, HandlerContext, Head,
    InboundHandler, Node, OutboundHandler, Stages,
};
use crate::handle::Channel;

/// A pipeline under construction. At its open end it delivers `In` and takes writes of `Out`.
///
/// Stages are added from the socket toward the application. One that does not fit is a compile
/// error:
///
/// ```compile_fail,E0271
/// # use nioxide_channel::*;
/// struct Greeter;
/// impl InboundHandler for Greeter {
///     type In = String;
///     type Next = std::convert::Infallible;
///     type Out = Bytes;
///     fn channel_read(&mut self, _: &mut Context<Self>, _: String) -> Result<()> { Ok(()) }
/// }
///
/// // A socket delivers `Bytes`, and nothing has made a `String` of them.
/// EmbeddedChannel::new(|pipeline| pipeline.inbound(Greeter));
/// ```
///
/// ```
/// # use nioxide_channel::*;
/// # struct Greeter;
/// # impl InboundHandler for Greeter {
/// #     type In = String;
/// #     type Next = std::convert::Infallible;
/// #     type Out = Bytes;
/// #     fn channel_read(&mut self, _: &mut Context<Self>, _: String) -> Result<()> { Ok(()) }
/// # }
/// let text = |bytes: Bytes| Ok(String::from_utf8(bytes.into())?);
/// EmbeddedChannel::new(|pipeline| pipeline.try_map(text).inbound(Greeter));
/// ```
///
/// So is a write that no earlier stage takes, as when the encoder comes after the handler:
///
/// ```compile_fail,E0277
/// # use nioxide_channel::*;
/// # struct Decimal;
/// # impl Encoder for Decimal {
/// #     type Message = u64;
/// #     fn encode(&mut self, n: u64, out: &mut EncodeBuffer) -> Result<()> { Ok(write!(out, "{n}")?) }
/// # }
/// EmbeddedChannel::new(|pipeline| pipeline.on_read(|ctx, _| ctx.write(7_u64)).encoder(Decimal));
/// ```
///
/// ```
/// # use nioxide_channel::*;
/// # struct Decimal;
/// # impl Encoder for Decimal {
/// #     type Message = u64;
/// #     fn encode(&mut self, n: u64, out: &mut EncodeBuffer) -> Result<()> { Ok(write!(out, "{n}")?) }
/// # }
/// EmbeddedChannel::new(|pipeline| pipeline.encoder(Decimal).on_read(|ctx, _| ctx.write(7_u64)));
/// ```
///
/// And so is a decoder that gets no bytes, because an earlier stage has consumed or converted them:
///
/// ```compile_fail,E0599
/// # use nioxide_channel::*;
/// fn build(pipeline: Pipeline, frames: impl Decoder) -> FinishedPipeline {
///     pipeline.on_read(|_, _| Ok(())).decoder(frames).finish()
/// }
/// ```
///
/// ```
/// # use nioxide_channel::*;
/// fn build(pipeline: Pipeline, frames: impl Decoder) -> FinishedPipeline {
///     pipeline.decoder(frames).on_read(|_, _| Ok(())).finish()
/// }
/// ```
#[must_use = "an initializer returns the pipeline that it built"]
pub struct Pipeline<In = Bytes, Out = Bytes> {
    head: Rc<dyn Head>,
    stages: Stages,
    end: PhantomData<fn(Out) -> In>,
}

impl<In: 'static, Out: 'static> Pipeline<In, Out> {
    /// Adds a handler of inbound events.
    pub fn inbound<H>(self, handler: H) -> Pipeline<H::Next, Out>
    where
        H: InboundHandler<In = In, Out = Out>,
    {
        self.push(AsInbound(handler))
    }

    /// Adds a handler of outbound operations.
    pub fn outbound<H: OutboundHandler<Out = Out>>(self, handler: H) -> Pipeline<In, H::Write> {
        self.push(AsOutbound(handler))
    }

    /// Adds a handler of both directions. Adding it for one alone does not compile:
    ///
    /// ```compile_fail,E0277
    /// # use nioxide_channel::*;
    /// fn secure(pipeline: Pipeline, tls: impl DuplexHandler<In = Bytes, Out = Bytes>) {
    ///     let _ = pipeline.inbound(tls);
    /// }
    /// ```
    ///
    /// ```
    /// # use nioxide_channel::*;
    /// fn secure(pipeline: Pipeline, tls: impl DuplexHandler<In = Bytes, Out = Bytes>) {
    ///     let _ = pipeline.duplex(tls);
    /// }
    /// ```
    pub fn duplex<H>(self, handler: H) -> Pipeline<H::Next, H::Write>
    where
        H: DuplexHandler<In = In, Out = Out>,
    {
        self.push(AsDuplex(handler))
    }

    /// Adds a closure that consumes each message.
    pub fn on_read(
        self,
        read: impl FnMut(&mut HandlerContext<(), Infallible, Out>, In) -> Result<()> + 'static,
    ) -> Pipeline<Infallible, Out> {
        self.push(Closure::<_, _, _, _, true>::new(read))
    }

    /// Adds a closure that converts each message.
    pub fn map<Next: 'static>(
        self,
        mut convert: impl FnMut(In) -> Next + 'static,
    ) -> Pipeline<Next, Out> {
        self.filter_map(move |message| Some(convert(message)))
    }

    /// Adds a closure that converts each message, or refuses it with an error that travels on in
    /// its place.
    pub fn try_map<Next: 'static>(
        self,
        mut convert: impl FnMut(In) -> Result<Next> + 'static,
    ) -> Pipeline<Next, Out> {
        self.push(Closure::<_, _, _, Infallible, false>::new(move |ctx, message| {
            convert(message).map(|next| ctx.fire_channel_read(next))
        }))
    }

    /// Adds a closure that converts each message that later stages write.
    ///
    /// ```
    /// # use nioxide_channel::*;
    /// let channel = EmbeddedChannel::new(|pipeline| {
    ///     pipeline
    ///         .map_write(|len: usize| format!("{len} bytes").into())
    ///         .on_read(|ctx, bytes| ctx.write_and_flush(bytes.len()))
    /// });
    /// channel.write_inbound("abc");
    /// assert_eq!(channel.read_outbound(), "3 bytes");
    /// ```
    pub fn map_write<Write: 'static>(
        self,
        mut convert: impl FnMut(Write) -> Out + 'static,
    ) -> Pipeline<In, Write> {
        self.try_map_write(move |message| Ok(convert(message)))
    }

    /// Adds a closure that converts each message that later stages write, or fails that write.
    pub fn try_map_write<Write: 'static>(
        self,
        convert: impl FnMut(Write) -> Result<Out> + 'static,
    ) -> Pipeline<In, Write> {
        self.outbound(MapWrite::new(convert))
    }

    /// Adds a closure that lets only some messages through.
    pub fn filter(self, mut keep: impl FnMut(&In) -> bool + 'static) -> Self {
        self.filter_map(move |message| keep(&message).then_some(message))
    }

    /// Names the stage added last, for edits. Unnamed ones are called `Type#0`, `Type#1` and so
    /// on. A name that is taken fails the initializer or the edit.
    pub fn named(self, name: &str) -> Self {
        if let Some(stage) = self.stages.last() {
            stage.base().rare.make().name = Some(name.into());
        }
        self
    }

    /// Forgets the types at the open end, so that branches which end differently can join. It is the
    /// answer to "`if` and `else` have incompatible types":
    ///
    /// ```
    /// # use nioxide_channel::*;
    /// fn build(pipeline: Pipeline, echoes: bool) -> FinishedPipeline {
    ///     if echoes {
    ///         pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)).finish()
    ///     } else {
    ///         pipeline.map(|bytes| bytes.len()).finish()
    ///     }
    /// }
    /// ```
    pub fn finish(self) -> FinishedPipeline {
        FinishedPipeline(self.stages)
    }

    /// The channel, which has its options, attributes and, if accepted, its addresses already.
    pub fn channel(&self) -> &Channel {
        self.channel_pipeline().handle()
    }

    pub(super) fn new(pipeline: &ChannelPipeline) -> Self {
        Self { head: pipeline.head(), stages: Stages::new(), end: PhantomData }
    }

    pub(crate) fn channel_pipeline(&self) -> &ChannelPipeline {
        self.head.pipeline()
    }

    fn filter_map<Next: 'static>(
        self,
        mut convert: impl FnMut(In) -> Option<Next> + 'static,
    ) -> Pipeline<Next, Out> {
        self.push(Closure::<_, _, _, Infallible, false>::new(move |ctx, message| {
            if let Some(next) = convert(message) {
                ctx.fire_channel_read(next);
            }
            Ok(())
        }))
    }

    fn push<NewIn, NewOut>(mut self, behaviour: impl Behaviour) -> Pipeline<NewIn, NewOut> {
        self.stages.push(Node::stage(self.head.pipeline(), behaviour));
        Pipeline { head: self.head, stages: self.stages, end: PhantomData }
    }
}

impl<Out: 'static> Pipeline<Bytes, Out> {
    /// Adds a decoder.
    pub fn decoder<D: Decoder>(self, decoder: D) -> Pipeline<D::Message, Out> {
        self.push(AsDecoder(decoder, Cumulation::default()))
    }
}

impl<In: 'static> Pipeline<In, Bytes> {
    /// Adds an encoder.
    pub fn encoder<E: Encoder>(self, encoder: E) -> Pipeline<In, E::Message> {
        self.push(AsEncoder(encoder))
    }
}

impl Pipeline<Bytes, Bytes> {
    /// Adds a decoder and an encoder that share one state, as one stage.
    pub fn codec<C: Decoder + Encoder>(
        self,
        codec: C,
    ) -> Pipeline<<C as Decoder>::Message, <C as Encoder>::Message> {
        self.push(AsCodec(codec, Cumulation::default()))
    }
}

impl<In, Out> fmt::Debug for Pipeline<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.stages.iter().map(|it| it.ports().handler.name())).finish()
    }
}

/// A pipeline to which nothing more can be added. See [`Pipeline::finish`].
#[must_use = "an initializer returns the pipeline that it built"]
pub struct FinishedPipeline(pub(super) Stages);

impl fmt::Debug for FinishedPipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FinishedPipeline").finish_non_exhaustive()
    }
}

/// What an initializer may return: a [`Pipeline`], a [`FinishedPipeline`], or a `Result` of one.
///
/// An error closes the channel, and fails its registration. Branches that build different pipelines
/// each end in [`finish`](Pipeline::finish).
#[diagnostic::on_unimplemented(
    message = "an initializer must return the pipeline that it built, not `{Self}`",
    note = "a semicolon after the last call drops the pipeline",
    note = "if the branches of an `if` or a `match` build different pipelines, end each with `.finish()`"
)]
pub trait IntoPipeline: sealed::Sealed {
    /// What reaches the end of the pipeline.
    type In: 'static;
    /// What can be written at its end.
    type Out: 'static;

    /// The pipeline, or the initializer's error.
    fn into_pipeline(self) -> Result<FinishedPipeline>;

    /// The same, for a caller that adds the last stage.
    fn into_open(self) -> Result<Pipeline<Self::In, Self::Out>>;
}

impl<In: 'static, Out: 'static> IntoPipeline for Pipeline<In, Out> {
    type In = In;
    type Out = Out;

    fn into_pipeline(self) -> Result<FinishedPipeline> {
        Ok(self.finish())
    }

    fn into_open(self) -> Result<Self> {
        Ok(self)
    }
}

impl IntoPipeline for FinishedPipeline {
    type In = Infallible;
    type Out = Infallible;

    fn into_pipeline(self) -> Result<FinishedPipeline> {
        Ok(self)
    }

    fn into_open(self) -> Result<Pipeline<Infallible, Infallible>> {
        Err(Error::new(ErrorKind::Pipeline, "a finished pipeline takes no further stage"))
    }
}

impl<P: IntoPipeline> IntoPipeline for Result<P> {
    type In = P::In;
    type Out = P::Out;

    fn into_pipeline(self) -> Result<FinishedPipeline> {
        self?.into_pipeline()
    }

    fn into_open(self) -> Result<Pipeline<P::In, P::Out>> {
        self?.into_open()
    }
}

mod sealed {
    pub trait Sealed {}
    impl<In, Out> Sealed for super::Pipeline<In, Out> {}
    impl Sealed for super::FinishedPipeline {}
    impl<P: Sealed> Sealed for super::Result<P> {}
}
