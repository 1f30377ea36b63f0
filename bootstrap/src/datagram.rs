//! Starting a UDP channel.

use std::fmt;
use std::marker::PhantomData;
use std::net::UdpSocket;
use std::sync::Arc;

use nioxide_channel::{
    AttributeKey, Channel, ChannelBuilder, ChannelFuture, ChannelInitializer, ChannelOption,
    Connecting, Datagram, EventLoopGroup, EventLoopGroupHandle, IntoPipeline, Pipeline,
    PromiseFuture, RegisterChannel,
};

use crate::binding::Binding;
use crate::template::Template;
use crate::{BlockingResolver, IntoEndpoint, NoHandler, Resolver, dropped_group, endpoint};

type Builder = ChannelBuilder<Datagram, Datagram>;

/// The pipeline of a UDP channel, at the socket's end.
pub type DatagramPipeline = Pipeline<Datagram, Datagram>;

/// Describes a UDP channel, and starts any number of them from that description.
///
/// Each is one socket on the group's next loop, whose pipeline sees the [`Datagram`]s of all its
/// peers. The bootstrap does not keep its group alive.
///
/// ```
/// use nioxide_bootstrap::prelude::*;
///
/// let group = NioEventLoopGroup::new(1)?;
/// let server = DatagramBootstrap::new(&group)
///     .handler(|pipeline| pipeline.on_read(|ctx, datagram| ctx.write_and_flush(datagram)))
///     .bind("127.0.0.1:0")
///     .wait()?;
///
/// let (replies, reply) = std::sync::mpsc::channel();
/// let client = DatagramBootstrap::new(&group)
///     .handler(move |pipeline| {
///         let replies = replies.clone();
///         pipeline.on_read(move |_, datagram| replies.send(datagram.payload).map_err(Error::other))
///     })
///     .connect(server.local_addr().expect("bound"))
///     .wait()?;
/// client.write_and_flush("ping")?;
/// assert_eq!(reply.recv().expect("a reply"), "ping");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a bootstrap does nothing until it binds or connects"]
pub struct DatagramBootstrap<H = NoHandler> {
    group: EventLoopGroupHandle,
    template: Template,
    resolver: Arc<dyn Resolver>,
    handler: H,
}

/// The type parameter of a [`DatagramBootstrap`] whose channels take writes of `M`.
pub struct DatagramHandler<M> {
    initializer: ChannelInitializer<Datagram, Datagram>,
    message: PhantomData<fn(M)>,
}

impl DatagramBootstrap {
    /// A description of channels that run on the loops of `group`.
    pub fn new(group: &(impl EventLoopGroup + ?Sized)) -> Self {
        let (group, resolver) = (group.group_handle(), Arc::new(BlockingResolver::system()));
        Self { group, template: Template::default(), resolver, handler: NoHandler }
    }
}

impl<H> DatagramBootstrap<H> {
    /// Builds the pipeline of each channel, on that channel's loop.
    pub fn handler<P: IntoPipeline>(
        self,
        build: impl Fn(DatagramPipeline) -> P + Send + Sync + 'static,
    ) -> DatagramBootstrap<DatagramHandler<P::Out>> {
        let Self { group, template, resolver, .. } = self;
        let handler =
            DatagramHandler { initializer: ChannelInitializer::new(build), message: PhantomData };
        DatagramBootstrap { group, template, resolver, handler }
    }

    /// Sets an option of each channel.
    pub fn option(mut self, option: ChannelOption) -> Self {
        self.template.set_option(option);
        self
    }

    /// Sets an attribute of each channel.
    pub fn attr<T: Send + Sync + 'static>(mut self, key: AttributeKey<T>, value: T) -> Self {
        self.template.set_attr(key, value);
        self
    }

    /// Resolves host names in place of the system, also for the
    /// [connects of handlers](nioxide_channel::HandlerContext::connect).
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.resolver = self.template.set_resolver(resolver);
        self
    }
}

impl<M: 'static> DatagramBootstrap<DatagramHandler<M>> {
    /// Starts a channel that any peer can reach, on `local` or, if that is a name, on the first of
    /// its addresses that can be bound. [`Channel::writer`] sends from outside its handlers.
    ///
    /// Every failure comes through the future, and leaves no socket behind. Cancelling the future
    /// closes the channel; dropping it does not.
    #[must_use = "the future tells whether the channel has started"]
    pub fn bind(&self, local: impl IntoEndpoint) -> PromiseFuture<Channel> {
        let endpoint = match local.into_endpoint() {
            Ok(endpoint) => endpoint,
            Err(error) => return PromiseFuture::ready(Err(error)),
        };
        // Resolve first, so that a resolver that panics leaves no channel behind.
        let addresses = endpoint.resolved_by(&self.resolver).addresses();
        // A failure to register closes the channel, and is then what its bind reports.
        self.register(ChannelBuilder::datagram()).0.bind(&endpoint, &addresses)
    }

    /// Starts a channel that exchanges datagrams with `remote` alone, from a port of the kernel's
    /// choosing. Nothing is sent, so success does not mean that anybody is there.
    pub fn connect(&self, remote: impl IntoEndpoint) -> Connecting<M> {
        let channel = self.channel(ChannelBuilder::datagram());
        // A failure to register closes the channel, and is then what its connect reports.
        self.group.register(&channel);
        Connecting::start(&channel, endpoint::target(remote, &self.resolver))
    }

    /// Starts a channel on a socket that is bound already, and perhaps connected. See
    /// [adopting a socket](ChannelBuilder#adopting-a-socket).
    #[must_use = "the future tells whether the channel has started"]
    pub fn adopt(&self, socket: UdpSocket) -> PromiseFuture<Channel> {
        let (binding, registered) = self.register(socket.into());
        binding.end_with(&registered)
    }

    fn register(&self, builder: Builder) -> (Binding<Channel>, ChannelFuture) {
        let (channel, event_loop) = (self.channel(builder), self.group.next_loop());
        let registered = event_loop.register(&channel);
        dropped_group::log_when_dropped(&channel);
        (Binding::new(vec![channel.clone()], channel, &event_loop), registered)
    }

    fn channel(&self, builder: Builder) -> Channel {
        self.template.apply_to(builder).initializer(&self.handler.initializer)
    }
}

impl<H> fmt::Debug for DatagramBootstrap<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatagramBootstrap").field("channel", &self.template).finish_non_exhaustive()
    }
}

impl<M> Clone for DatagramHandler<M> {
    fn clone(&self) -> Self {
        Self { initializer: self.initializer.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for DatagramHandler<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatagramHandler").finish_non_exhaustive()
    }
}
