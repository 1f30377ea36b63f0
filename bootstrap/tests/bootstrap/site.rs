use std::sync::mpsc::channel;

use super::*;

/// A server, and its connections in the order in which they start.
pub(super) struct Site {
    pub(super) server: Server,
    pub(super) children: Receiver<Channel>,
    pub(super) group: IoEventLoopGroup,
}

impl Site {
    /// On two loops.
    pub(super) fn new<P: IntoPipeline>(
        backend: Backend,
        build: impl Fn(Pipeline) -> P + Send + Sync + 'static,
    ) -> Self {
        Self::on(IoEventLoopGroup::new(backend, 2).unwrap(), |bootstrap| bootstrap, build)
    }

    pub(super) fn on<P: IntoPipeline>(
        group: IoEventLoopGroup,
        configure: impl FnOnce(ServerBootstrap) -> ServerBootstrap,
        build: impl Fn(Pipeline) -> P + Send + Sync + 'static,
    ) -> Self {
        let (report, children) = channel();
        let bootstrap = configure(ServerBootstrap::with_group(&group));
        let bootstrap = bootstrap.child_handler(move |pipeline| {
            _ = report.send(pipeline.channel().clone());
            build(pipeline)
        });
        Self { server: done(bootstrap.bind(ANY_PORT)), children, group }
    }

    /// Both ends of a new connection, on which the client has sent `request`.
    pub(super) fn accept(&self, request: &str) -> (TcpStream, Channel) {
        let mut client = dial(&self.server);
        client.write_all(request.as_bytes()).unwrap();
        (client, next(&self.children))
    }

    /// Returns once every loop has polled, and done what that brought.
    pub(super) fn settle(&self) {
        for event_loop in self.group.iter().chain(&self.group) {
            done(event_loop.schedule(Duration::from_millis(2), || ()));
        }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.group.iter().map(|event_loop| event_loop.metrics().pending_bytes).sum()
    }
}
