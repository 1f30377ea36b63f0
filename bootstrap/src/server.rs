//! Starting a server.

use std::convert::Infallible;
use std::sync::Arc;
use std::{fmt, vec};

use nioxide_channel::executor::Promise;
use nioxide_channel::{
    Accepted, Address, AttributeKey, Channel, ChannelBuilder, ChannelInitializer, ChannelOption,
    Error, ErrorKind, EventExecutor, EventLoopGroup, EventLoopGroupHandle, IntoPipeline, Pipeline,
    PromiseFuture, RegisterChannel, Result,
};

use crate::template::Template;
use crate::{BlockingResolver, IntoEndpoint, NoHandler, Resolver, Server, ServerBootstrapAcceptor};

/// The pipeline of a listener, which reads connections and takes no writes.
pub type ListenerPipeline = Pipeline<Accepted, Infallible>;

/// Describes a server, and starts any number of listeners from that description.
///
/// It does not keep its groups alive. [`bind`](Self::bind) exists once there is a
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

    /// Sets an option of each connection.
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

    /// Resolves a host name given to [`bind`](ServerBootstrap::bind), in place of the system.
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.settings.resolver = Arc::new(resolver);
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
        let listener = match self.listener(listener.into()) {
            Ok(listener) => listener,
            Err(error) => return PromiseFuture::ready(Err(error)),
        };
        let server = Server::new(vec![listener.clone()], self.settings.workers.clone());
        let event_loop = self.settings.boss.next_loop();
        let (promise, started) = event_loop.new_promise();
        let registered = event_loop.register(&listener);
        promise.on_cancel(move || _ = listener.close());
        registered.add_listener(move |outcome| _ = promise.try_complete(outcome.map(|()| server)));
        started
    }

    fn listener(&self, builder: ChannelBuilder<Accepted, Infallible>) -> Result<Channel> {
        let settings = &self.settings;
        let acceptor = ServerBootstrapAcceptor::new(&settings.workers, self.child_handler.clone())
            .child_options(settings.child.config()?)
            .child_attrs(settings.child.attributes.clone());
        let own_handlers = Arc::clone(&settings.listener_handler);
        let listener = (settings.listener.stamp(builder))
            .handler(move |pipeline| own_handlers(pipeline).inbound(acceptor));
        Ok(listener)
    }

    fn try_bind(&self, local: impl IntoEndpoint) -> Result<PromiseFuture<Server>> {
        let settings = &self.settings;
        let endpoint = local.into_endpoint()?;
        let listener = self.listener(ChannelBuilder::listener())?;

        // First, so that a resolver that panics leaves no listener behind.
        let addresses = endpoint.resolved_by(&settings.resolver).addresses();

        // A failure to register closes the listener, and is then what its bind reports.
        let event_loop = settings.boss.next_loop();
        event_loop.register(&listener);
        let (promise, bound) = event_loop.new_promise();
        let cancelled = listener.clone();
        promise.on_cancel(move || _ = cancelled.close());

        let no_address = Error::new(ErrorKind::Resolve, format!("{endpoint} has no address"));
        let workers = settings.workers.clone();
        let binding = Binding { listener, workers, promise, first_failure: None };
        addresses.add_listener(|found| match found {
            Ok(addresses) if addresses.is_empty() => binding.fail(no_address),
            Ok(addresses) => binding.try_next(addresses.into_iter()),
            Err(error) => binding.fail(error),
        });
        Ok(bound)
    }
}

/// A listener on its way through its addresses.
struct Binding {
    listener: Channel,
    workers: EventLoopGroupHandle,
    promise: Promise<Server>,
    first_failure: Option<Error>,
}

impl Binding {
    fn try_next(mut self, mut untried: vec::IntoIter<Address>) {
        let Some(address) = untried.next() else {
            return self.first_failure.take().map_or((), |error| self.fail(error));
        };
        self.listener.bind(address).add_listener(move |outcome| match outcome {
            Ok(()) => {
                _ = self.promise.try_complete(Ok(Server::new(vec![self.listener], self.workers)))
            }
            Err(error) => {
                self.first_failure.get_or_insert(error);
                self.try_next(untried);
            }
        });
    }

    fn fail(self, error: Error) {
        self.listener.close();
        self.promise.try_complete(Err(error));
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
