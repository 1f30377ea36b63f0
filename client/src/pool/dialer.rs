//! Opening one connection for a pool.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use nioxide_bootstrap::executor::context;
use nioxide_bootstrap::prelude::*;

use super::PoolKey;
use super::upstream::{Route, Upstream};
use super::wire::{Sentry, Wire};

type Stages = Box<dyn FnOnce(Pipeline) -> Result<Pipeline>>;

/// Opens one connection for a [`Pool`](crate::Pool), on the loop that needs it.
///
/// The stages that `build` adds come after TLS, if the key has it, and need not be `Send`. Each
/// future yields once the channel is connected and [ready](Channel::ready). If the server speaks
/// first, or wants a login, do that before giving the connection to the pool.
pub struct Dialer {
    bootstrap: Bootstrap,
    key: PoolKey,
    remote: Endpoint,
    wire: Rc<Wire>,
    before_tls: Option<Stages>,
}

impl Dialer {
    /// What the connection is for.
    pub fn key(&self) -> &PoolKey {
        &self.key
    }

    /// Connects to `proxy` in place of the key's endpoint. TLS still checks the key's server name.
    #[must_use]
    pub fn via(self, proxy: Endpoint) -> Self {
        Self { remote: proxy, ..self }
    }

    /// Puts stages in front of TLS, such as those of a tunnel through that proxy.
    #[must_use]
    pub fn before_tls(self, build: impl FnOnce(Pipeline) -> Result<Pipeline> + 'static) -> Self {
        Self { before_tls: Some(Box::new(build)), ..self }
    }

    /// A connection for async code that exchanges messages.
    pub async fn messages<P: IntoPipeline<In: Send, Out: Send> + 'static>(
        self,
        build: impl FnOnce(Pipeline) -> P + 'static,
    ) -> Result<MessageStream<P::In, P::Out>> {
        self.start(build, |bootstrap, remote, build| bootstrap.connect_messages(remote, build))
            .await
    }

    /// A connection for async code that reads and writes bytes.
    pub async fn bytes<P: IntoPipeline<In = Bytes, Out = Bytes> + 'static>(
        self,
        build: impl FnOnce(Pipeline) -> P + 'static,
    ) -> Result<ByteStream> {
        self.start(build, |bootstrap, remote, build| bootstrap.connect_bytes(remote, build)).await
    }

    /// A connection for the handlers of other channels on its loop.
    pub async fn upstream<P: IntoPipeline + 'static>(
        self,
        build: impl FnOnce(Pipeline) -> P + 'static,
    ) -> Result<Upstream<P::In, P::Out>> {
        let route = Route::new(Rc::clone(&self.wire));
        let handler = route.handler();
        let writer = self.writer(|it| Ok(build(it).into_open()?.inbound(handler))).await?;
        Ok(Upstream::new(writer, route))
    }

    /// A connection whose own handlers deal with all that it reads.
    pub async fn writer<P: IntoPipeline + 'static>(
        self,
        build: impl FnOnce(Pipeline) -> P + 'static,
    ) -> Result<Writer<P::Out>> {
        let connecting =
            self.start(build, |bootstrap, remote, build| bootstrap.connect_with(remote, build));
        let writer = connecting.await?;
        writer.channel().ready().await?;
        Ok(writer)
    }

    pub(super) fn new(bootstrap: Bootstrap, key: PoolKey, wire: Rc<Wire>) -> Self {
        Self { bootstrap, remote: key.endpoint().clone(), key, wire, before_tls: None }
    }

    /// A bootstrap takes only initializers that are `Send`. This one's loop is the running one, so
    /// `connect` calls the initializer at once, and that finds the real one in the loop's context.
    fn start<P: IntoPipeline + 'static, T>(
        self,
        build: impl FnOnce(Pipeline) -> P + 'static,
        connect: impl FnOnce(&Bootstrap, Endpoint, fn(Pipeline) -> Result<P>) -> T,
    ) -> T {
        let Self { bootstrap, key, remote, wire, before_tls } = self;
        let initializer: Initializer<P> = Box::new(move |mut pipeline| {
            let sentry = Sentry::new(wire, pipeline.channel());
            if let Some(add_stages) = before_tls {
                pipeline = add_stages(pipeline)?;
            }
            Ok(build(key.secure(pipeline)?.duplex(sentry)))
        });
        NextInitializer::replace(Some(Box::new(initializer)));
        let connecting = connect(&bootstrap, remote, NextInitializer::run);
        NextInitializer::replace(None);
        connecting
    }
}

type Initializer<P> = Box<dyn FnOnce(Pipeline) -> Result<P>>;

#[derive(Default)]
struct NextInitializer(Cell<Option<Box<dyn Any>>>);

impl NextInitializer {
    fn replace(next: Option<Box<dyn Any>>) -> Option<Box<dyn Any>> {
        context::with(|this: &Self| this.0.replace(next))?
    }

    fn run<P: 'static>(pipeline: Pipeline) -> Result<P> {
        match Self::replace(None).and_then(|it| it.downcast::<Initializer<P>>().ok()) {
            Some(initializer) => initializer(pipeline),
            None => Err(Error::new(ErrorKind::IncompatibleLoop, "a dialer has left its loop")),
        }
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").field("key", &self.key).finish_non_exhaustive()
    }
}
