//! Starting a client.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use nioxide_channel::{
    Address, AttributeKey, Channel, ChannelBuilder, ChannelInitializer, ChannelOption, Connecting,
    EventLoopGroup, EventLoopGroupHandle, IntoPipeline, Pipeline, RegisterChannel,
};

use crate::template::Template;
use crate::{BlockingResolver, IntoEndpoint, NoHandler, Resolver, endpoint};

/// Describes a client, and makes any number of connections from that description.
///
/// It does not keep its group alive. Each connect registers a new channel with the group's next
/// loop, resolves the name off that loop, and races the addresses. Every failure comes through the
/// [`Connecting`] future, and leaves no socket behind.
///
/// That future yields when the transport has connected. A handshake such as that of TLS comes
/// later: wait for [`Channel::ready`], as the connects that give a stream do.
#[derive(Clone)]
#[must_use = "a bootstrap does nothing until it connects"]
pub struct Bootstrap<H = NoHandler> {
    settings: Settings,
    handler: H,
}

#[derive(Clone)]
struct Settings {
    group: EventLoopGroupHandle,
    template: Template,
    local: Option<Address>,
    resolver: Arc<dyn Resolver>,
}

/// The type parameter of a [`Bootstrap`] whose connections take writes of `M`.
pub struct ClientHandler<M> {
    initializer: ChannelInitializer,
    message: PhantomData<fn(M)>,
}

impl Bootstrap {
    /// A client whose connections run on the loops of `group`.
    pub fn new(group: &(impl EventLoopGroup + ?Sized)) -> Self {
        let settings = Settings {
            group: group.group_handle(),
            template: Template::default(),
            local: None,
            resolver: Arc::new(BlockingResolver::system()),
        };
        Self { settings, handler: NoHandler }
    }
}

impl<H> Bootstrap<H> {
    /// Builds the pipeline of each connection, on that connection's loop.
    pub fn handler<P: IntoPipeline>(
        self,
        build: impl Fn(Pipeline) -> P + Send + Sync + 'static,
    ) -> Bootstrap<ClientHandler<P::Out>> {
        let initializer = ChannelInitializer::new(build);
        let handler = ClientHandler { initializer, message: PhantomData };
        Bootstrap { settings: self.settings, handler }
    }

    /// Sets an option of each connection.
    pub fn option(mut self, option: ChannelOption) -> Self {
        self.settings.template.set_option(option);
        self
    }

    /// Sets an attribute of each connection.
    pub fn attr<T: Send + Sync + 'static>(mut self, key: AttributeKey<T>, value: T) -> Self {
        self.settings.template.set_attr(key, value);
        self
    }

    /// Limits a connect, its name lookup included. The default is 30 s, and `None` means no limit.
    pub fn connect_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        self.option(ChannelOption::ConnectTimeout(limit.into()))
    }

    /// Connects from `local`, and not from an address of the kernel's choosing.
    pub fn connect_from(mut self, local: impl Into<Address>) -> Self {
        self.settings.local = Some(local.into());
        self
    }

    /// Resolves host names in place of the system, also for the
    /// [connects of handlers](nioxide_channel::HandlerContext::connect).
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.settings.resolver = self.settings.template.set_resolver(resolver);
        self
    }

    /// Connects to `remote` with a pipeline of its own, whose initializer may own what it uses.
    pub fn connect_with<P: IntoPipeline>(
        &self,
        remote: impl IntoEndpoint,
        build: impl FnOnce(Pipeline) -> P + Send + 'static,
    ) -> Connecting<P::Out> {
        self.start(&self.builder().handler(build), remote)
    }

    fn builder(&self) -> ChannelBuilder {
        let builder = self.settings.template.apply_to(ChannelBuilder::stream());
        match &self.settings.local {
            Some(local) => builder.connect_from(local.clone()),
            None => builder,
        }
    }

    fn start<M: 'static>(&self, channel: &Channel, remote: impl IntoEndpoint) -> Connecting<M> {
        let remote = endpoint::target(remote, &self.settings.resolver);
        // A failure to register closes the channel, and is then what its connect reports.
        self.settings.group.register(channel);
        Connecting::start(channel, remote)
    }
}

impl<M: 'static> Bootstrap<ClientHandler<M>> {
    /// Connects to `remote`.
    pub fn connect(&self, remote: impl IntoEndpoint) -> Connecting<M> {
        self.start(&self.builder().initializer(&self.handler.initializer), remote)
    }

    /// Makes a client of a `TcpStream` or `UnixStream` that is connected already. See
    /// [adopting a socket](ChannelBuilder#adopting-a-socket).
    pub fn adopt(&self, stream: impl Into<ChannelBuilder>) -> Connecting<M> {
        // A client that stopped reading for its backlog could stall a server that does the same.
        let builder = stream.into().option(ChannelOption::PauseReadingAt(None));
        let channel =
            self.settings.template.apply_to(builder).initializer(&self.handler.initializer);
        Connecting::adopt(&channel, &self.settings.group)
    }
}

impl<H> fmt::Debug for Bootstrap<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bootstrap")
            .field("channel", &self.settings.template)
            .field("local", &self.settings.local)
            .finish_non_exhaustive()
    }
}

impl<M> Clone for ClientHandler<M> {
    fn clone(&self) -> Self {
        Self { initializer: self.initializer.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for ClientHandler<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientHandler").finish_non_exhaustive()
    }
}
