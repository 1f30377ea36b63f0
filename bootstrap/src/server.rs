//! Starting a server.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use nioxide_channel::{
    Accepted, AttributeKey, Channel, ChannelBuilder, ChannelConfig, ChannelInitializer,
    ChannelOption, Error, ErrorKind, EventLoopGroup, EventLoopGroupHandle, EventLoopHandle,
    IntoPipeline, Pipeline, PromiseFuture, RegisterChannel, Result,
};

use crate::binding::Binding;
use crate::connection_limit::ConnectionLimit;
use crate::template::Template;
use crate::{BlockingResolver, IntoEndpoint, NoHandler, Resolver, Server, ServerBootstrapAcceptor};

/// The pipeline of a listener, which reads connections and takes no writes.
pub type ListenerPipeline = Pipeline<Accepted, Infallible>;

type ListenerBuilder = ChannelBuilder<Accepted, Infallible>;

/// Describes a server, and starts any number of listeners from that description.
///
/// It does not keep its groups alive, nor does a [`Server`]: dropping a group stops the server with
/// an [error](Server::closed). [`bind`](Self::bind) exists once there is a
/// [`child_handler`](Self::child_handler), and later changes do not reach a listener that is bound.
///
/// ```no_run
/// use nioxide_bootstrap::prelude::*;
///
/// fn main() -> Result<()> {
///     let boss = NioEventLoopGroup::new(1)?;
///     let workers = NioEventLoopGroup::new(0)?; // 0: twice the cores
///     let server = ServerBootstrap::new(&boss, &workers)
///         .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
///         .bind("127.0.0.1:7000")
///         .wait()?; // or .await, on any runtime
///     server.closed().wait()
/// }
/// ```
#[derive(Clone)]
#[must_use = "a bootstrap does nothing until it binds"]
pub struct ServerBootstrap<H = NoHandler> {
    settings: Settings,
    child_handler: H,
}

#[derive(Clone)]
struct Settings {
    boss: EventLoopGroupHandle,
    workers: EventLoopGroupHandle,
    listener: Template,
    child: Template,
    listener_handler: Arc<dyn Fn(ListenerPipeline) -> ListenerPipeline + Send + Sync>,
    resolver: Arc<dyn Resolver>,
    max_connections: Option<usize>,
    has_listener_per_loop: bool,
}

impl ServerBootstrap {
    /// A server that accepts on a loop of `boss`, and serves on the loops of `workers`.
    pub fn new(
        boss: &(impl EventLoopGroup + ?Sized),
        workers: &(impl EventLoopGroup + ?Sized),
    ) -> Self {
        let settings = Settings {
            boss: boss.group_handle(),
            workers: workers.group_handle(),
            listener: Template::default(),
            child: Template::default(),
            listener_handler: Arc::new(|pipeline| pipeline),
            resolver: Arc::new(BlockingResolver::system()),
            max_connections: None,
            has_listener_per_loop: false,
        };
        Self { settings, child_handler: NoHandler }
    }

    /// A server that accepts and serves on one group.
    pub fn with_group(group: &(impl EventLoopGroup + ?Sized)) -> Self {
        Self::new(group, group)
    }
}

impl<H> ServerBootstrap<H> {
    /// Builds the pipeline of each connection, on that connection's loop.
    pub fn child_handler<P: IntoPipeline>(
        self,
        build: impl Fn(Pipeline) -> P + Send + Sync + 'static,
    ) -> ServerBootstrap<ChannelInitializer> {
        self.child_initializer(ChannelInitializer::new(build))
    }

    /// [`child_handler`](Self::child_handler), with an initializer that exists already.
    pub fn child_initializer(
        self,
        initializer: ChannelInitializer,
    ) -> ServerBootstrap<ChannelInitializer> {
        ServerBootstrap { settings: self.settings, child_handler: initializer }
    }

    /// Sets an option of each connection. One that the kernel refuses fails the bind.
    pub fn child_option(mut self, option: ChannelOption) -> Self {
        self.settings.child.set_option(option);
        self
    }

    /// Sets an attribute of each connection.
    pub fn child_attr<T: Send + Sync + 'static>(mut self, key: AttributeKey<T>, value: T) -> Self {
        self.settings.child.set_attr(key, value);
        self
    }

    /// Adds handlers to the listener. They see each connection before the acceptor does, and may
    /// give it options and attributes, or drop it.
    pub fn handler(
        mut self,
        build: impl Fn(ListenerPipeline) -> ListenerPipeline + Send + Sync + 'static,
    ) -> Self {
        self.settings.listener_handler = Arc::new(build);
        self
    }

    /// Adds handlers to the listener, behind those of [`handler`](Self::handler).
    pub(crate) fn also_on_listener(
        self,
        build: impl Fn(ListenerPipeline) -> ListenerPipeline + Send + Sync + 'static,
    ) -> Self {
        let earlier = Arc::clone(&self.settings.listener_handler);
        self.handler(move |pipeline| build(earlier(pipeline)))
    }

    /// Sets an option of the listener.
    pub fn option(mut self, option: ChannelOption) -> Self {
        self.settings.listener.set_option(option);
        self
    }

    /// Sets an attribute of the listener.
    pub fn attr<T: Send + Sync + 'static>(mut self, key: AttributeKey<T>, value: T) -> Self {
        self.settings.listener.set_attr(key, value);
        self
    }

    /// How many connections each server may have open. By default only the process's descriptors
    /// limit them. Zero fails the bind.
    ///
    /// At the limit accepting pauses, and it resumes when one closes. Meanwhile clients wait in the
    /// [listen backlog](ChannelOption::ListenBacklog), in order, where a drain resets them.
    ///
    /// The limit on handlers is exact. A few more sockets may be open, and wait without any: one
    /// for each further [listener](Self::listener_per_loop).
    /// [Lingering](ChannelOption::LingerTimeout) sockets do not count either.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.settings.max_connections = Some(connections);
        self
    }

    /// Gives each worker loop a listener of its own, with [`ReusePort`](ChannelOption::ReusePort),
    /// and leaves the boss unused. It is off by default, and only for binding a TCP address.
    ///
    /// A connection then stays on the loop that accepts it, which saves a hand-over between
    /// threads. But the kernel picks the loop in place of the group's chooser: Linux by a hash of
    /// the peer's address, whatever the load, while other systems may use only one. And another
    /// process of the same user can join the port without an error.
    pub fn listener_per_loop(mut self, is_on: bool) -> Self {
        self.settings.has_listener_per_loop = is_on;
        self
    }

    /// Resolves host names in place of the system: one given to [`bind`](ServerBootstrap::bind), and
    /// those that a connection's handlers [connect](nioxide_channel::HandlerContext::connect) to.
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.settings.resolver = self.settings.child.set_resolver(resolver);
        self
    }
}

impl ServerBootstrap<ChannelInitializer> {
    /// Starts a listener on `local` or, if that is a name, on the first of its addresses that can
    /// be bound. [`Server::drain`] stops it without losing a request.
    ///
    /// Every failure comes through the future, and leaves no socket behind. Cancelling the future
    /// closes the listener; dropping it does not.
    #[must_use = "the future tells whether the server has started"]
    pub fn bind(&self, local: impl IntoEndpoint) -> PromiseFuture<Server> {
        self.try_bind(local).unwrap_or_else(|error| PromiseFuture::ready(Err(error)))
    }

    /// Serves on a `TcpListener` or `UnixListener` that is listening already, such as one that a
    /// service manager has passed down. See [adopting a socket](ChannelBuilder#adopting-a-socket).
    #[must_use = "the future tells whether the server has started"]
    pub fn adopt(
        &self,
        listener: impl Into<ChannelBuilder<Accepted, Infallible>>,
    ) -> PromiseFuture<Server> {
        self.try_adopt(listener.into()).unwrap_or_else(|error| PromiseFuture::ready(Err(error)))
    }

    fn try_adopt(&self, listener: ListenerBuilder) -> Result<PromiseFuture<Server>> {
        let child_options = self.settings.child.config()?;
        let listener = self.listener_maker(&child_options)?(listener, &self.settings.workers);
        // Until it is registered, dropping the channel closes its socket.
        if let Some(address) = listener.local_addr() {
            child_options.check_for_children(&address)?;
        }
        let server = Server::new(vec![listener.clone()], self.settings.workers.clone());
        let event_loop = self.settings.boss.next_loop();
        let registered = event_loop.register(&listener);
        Ok(Binding::new(vec![listener], server, &event_loop).end_with(&registered))
    }

    /// Returns a function that makes one of the server's listeners, given its builder and workers.
    fn listener_maker(
        &self,
        child_options: &ChannelConfig,
    ) -> Result<impl Fn(ListenerBuilder, &EventLoopGroupHandle) -> Channel> {
        let (settings, limit) = (&self.settings, self.settings.connection_limit()?);
        Ok(move |builder, workers: &EventLoopGroupHandle| {
            let acceptor = ServerBootstrapAcceptor::new(workers, self.child_handler.clone())
                .child_options(child_options.clone())
                .child_attrs(settings.child.attributes.clone())
                .connection_limit(limit.clone());
            let own_handlers = Arc::clone(&settings.listener_handler);
            (settings.listener.apply_to(builder))
                .handler(move |pipeline| own_handlers(pipeline).inbound(acceptor))
        })
    }

    fn try_bind(&self, local: impl IntoEndpoint) -> Result<PromiseFuture<Server>> {
        let settings = &self.settings;
        let (endpoint, child_options) = (local.into_endpoint()?, settings.child.config()?);
        let make_listener = self.listener_maker(&child_options)?;

        // Resolve first, so that a resolver that panics leaves no listener behind.
        let addresses = endpoint.resolved_by(&settings.resolver).addresses();

        let start_listener = |(event_loop, workers): &(EventLoopHandle, EventLoopGroupHandle)| {
            let listener = make_listener(settings.new_listener(), workers);
            // A failure to register closes the listener, and is then what its bind reports.
            event_loop.register(&listener);
            listener
        };
        let loops = settings.listener_loops();
        let listeners: Vec<_> = loops.iter().map(start_listener).collect();
        let server = Server::new(listeners.clone(), settings.workers.clone());
        let binding = Binding::new(listeners, server, &loops[0].0);
        Ok(binding.for_children_with(child_options.clone()).bind(&endpoint, &addresses))
    }
}

impl Settings {
    /// For each listener its loop, and the loops that serve its connections.
    fn listener_loops(&self) -> Vec<(EventLoopHandle, EventLoopGroupHandle)> {
        if self.has_listener_per_loop {
            self.workers.iter().map(|worker| (worker.clone(), worker.group_handle())).collect()
        } else {
            vec![(self.boss.next_loop(), self.workers.clone())]
        }
    }

    fn new_listener(&self) -> ListenerBuilder {
        let listener = ChannelBuilder::listener();
        if self.has_listener_per_loop {
            listener.option(ChannelOption::ReusePort(true))
        } else {
            listener
        }
    }

    fn connection_limit(&self) -> Result<Option<ConnectionLimit>> {
        if self.max_connections == Some(0) {
            return Err(Error::new(ErrorKind::InvalidInput, "max_connections must be above zero"));
        }
        Ok(self.max_connections.map(ConnectionLimit::new))
    }
}

impl<H> fmt::Debug for ServerBootstrap<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBootstrap")
            .field("listener", &self.settings.listener)
            .field("child", &self.settings.child)
            .finish_non_exhaustive()
    }
}
