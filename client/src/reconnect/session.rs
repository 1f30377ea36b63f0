//! One connection of a reconnecting client, from its connect to its close.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::channel::{
    Channel, CloseReason, Connecting, LocalExecutor, MessageStream, Pipeline, PromiseFuture, Writer,
};
use nioxide_bootstrap::executor::{promise, sleep, timeout};
use nioxide_bootstrap::{Bootstrap, Endpoint};

use super::pending_write::SendError;
use super::queue::{Entry, Queue};
use super::status::Status;
use crate::race::race;
use crate::{Error, ErrorKind, Result};

/// How many messages a connection takes before it lets the rest of its loop run.
const MESSAGES_PER_TURN: usize = 256;

pub(super) type Build<In, Out> = Box<dyn Fn(Pipeline) -> Result<Pipeline<In, Out>> + Send + Sync>;
type Step<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;
type Hook<In, Out> = Box<dyn Fn(&mut MessageStream<In, Out>) -> Step<'_> + Send + Sync>;

/// The user's code, which is the same for each connection.
pub(super) struct Protocol<In, Out> {
    build: Build<In, Out>,
    setup_timeout: Duration,
    set_up: Hook<In, Out>,
    /// Reads the stream to its end.
    read: Hook<In, Out>,
}

/// Starts the client's connections.
pub(super) struct Sessions<In, Out> {
    bootstrap: Bootstrap,
    remote: Endpoint,
    session: Arc<Session<In, Out>>,
}

struct Session<In, Out> {
    protocol: Protocol<In, Out>,
    queue: Arc<Queue<Out>>,
    status: Arc<Status>,
}

/// A connection, as the supervisor sees it.
pub(super) struct Attempt<Out> {
    connecting: Connecting<Out>,
    /// It is abandoned if the session never starts, or panics.
    ending: PromiseFuture<Ending>,
}

pub(super) struct Ending {
    pub(super) cause: Error,
    /// For how long it took messages, if it got that far.
    pub(super) uptime: Option<Duration>,
}

impl<In: 'static, Out: Send + 'static> Protocol<In, Out> {
    pub(super) fn new(build: Build<In, Out>, setup_timeout: Duration) -> Self {
        let refuse = async |_: &Writer<Out>, _| {
            let text = "a message has left the pipeline, and the client has no `on_message`";
            Err(Error::new(ErrorKind::Pipeline, text))
        };
        let set_up: Hook<In, Out> = Box::new(|_| Box::pin(async { Ok(()) }));
        Self { build, setup_timeout, set_up, read: reading_with(refuse) }
    }

    pub(super) fn setup_timeout(&self) -> Duration {
        self.setup_timeout
    }

    pub(super) fn set_setup_timeout(&mut self, limit: Duration) {
        self.setup_timeout = limit;
    }

    pub(super) fn set_on_connect(
        &mut self,
        hook: impl AsyncFn(&mut MessageStream<In, Out>) -> Result<()> + Send + Sync + 'static,
    ) {
        let hook = Arc::new(hook);
        self.set_up = Box::new(move |stream| {
            let hook = Arc::clone(&hook);
            Box::pin(async move { hook(stream).await })
        });
    }

    pub(super) fn set_on_message(
        &mut self,
        receive: impl AsyncFn(&Writer<Out>, In) -> Result<()> + Send + Sync + 'static,
    ) {
        self.read = reading_with(receive);
    }
}

fn reading_with<In: 'static, Out: 'static>(
    receive: impl AsyncFn(&Writer<Out>, In) -> Result<()> + Send + Sync + 'static,
) -> Hook<In, Out> {
    let receive = Arc::new(receive);
    Box::new(move |stream| {
        let receive = Arc::clone(&receive);
        Box::pin(async move {
            while let Some(message) = stream.recv().await? {
                receive(stream.writer(), message).await?;
            }
            Ok(())
        })
    })
}

impl<In: 'static, Out: Send + 'static> Sessions<In, Out> {
    pub(super) fn new(
        bootstrap: Bootstrap,
        remote: Endpoint,
        protocol: Protocol<In, Out>,
        queue: &Arc<Queue<Out>>,
        status: &Arc<Status>,
    ) -> Self {
        let session = Session { protocol, queue: Arc::clone(queue), status: Arc::clone(status) };
        Self { bootstrap, remote, session: Arc::new(session) }
    }

    pub(super) fn remote(&self) -> &Endpoint {
        &self.remote
    }

    pub(super) fn dial(&self) -> Attempt<Out> {
        let (session, (ended, ending)) = (Arc::clone(&self.session), promise());
        let connecting = self.bootstrap.connect_with(&self.remote, |pipeline| -> Result<_> {
            Ok((session.protocol.build)(pipeline)?.with_messages(async move |stream| {
                ended.try_complete(Ok(session.run(stream).await));
                Ok(())
            }))
        });
        Attempt { connecting, ending }
    }
}

impl<In: 'static, Out: Send + 'static> Session<In, Out> {
    async fn run(&self, mut stream: MessageStream<In, Out>) -> Ending {
        let (writer, channel) = (stream.writer().clone(), stream.channel().clone());
        if let Err(cause) = self.set_up(&mut stream).await {
            channel.abort_with(cause.clone());
            return Ending { cause, uptime: None };
        }
        let now = || LocalExecutor::current().map(|it| it.now());
        let up_since = now();
        self.status.note_up(&channel);

        // Reading comes first, so that no message goes to a connection whose end is known.
        let write = async {
            self.write_queued(&writer).await;
            std::future::pending().await
        };
        let cause = match race((self.protocol.read)(&mut stream), write).await {
            Ok(()) => {
                let cause = cause_of_end(&channel);
                channel.close();
                cause
            }
            Err(cause) => {
                channel.abort_with(cause.clone());
                cause
            }
        };
        Ending { cause, uptime: now().zip(up_since).map(|(now, since)| now - since) }
    }

    async fn set_up(&self, stream: &mut MessageStream<In, Out>) -> Result<()> {
        let limit = self.protocol.setup_timeout;
        let set_up = async {
            stream.channel().ready().await?;
            (self.protocol.set_up)(stream).await
        };
        timeout(limit, set_up).await.map_err(|error| {
            Error::with_source(error.kind(), "cannot set the connection up", error)
        })?
    }

    /// Ends when the channel takes no more.
    async fn write_queued(&self, writer: &Writer<Out>) {
        let channel = writer.channel();
        let mut unflushed = 0;
        while !channel.is_output_shutdown() {
            // Any of these waits may see the connection end, which the next round finds out.
            if !channel.is_writable() {
                writer.flush();
                unflushed = 0;
                _ = channel.writable().await;
                continue;
            }
            if unflushed == MESSAGES_PER_TURN {
                writer.flush();
                unflushed = 0;
                _ = sleep(Duration::ZERO).await;
                continue;
            }
            let Entry { message, stub } = poll_fn(|cx| {
                let popped = self.queue.poll_pop(cx);
                if popped.is_pending() && std::mem::take(&mut unflushed) > 0 {
                    writer.flush();
                }
                popped
            })
            .await;
            match writer.write_tracked(message) {
                Ok(written) => {
                    let channel = channel.clone();
                    written.add_listener(move |written| {
                        stub.receipt
                            .complete(written.map(|()| channel).map_err(SendError::MaybeSeen));
                    });
                    unflushed += 1;
                }
                Err(rejected) => {
                    let (error, message) = rejected.into_parts();
                    self.queue.put_back(Entry { message, stub });
                    if !channel.is_output_shutdown() {
                        channel.abort_with(error);
                    }
                    return;
                }
            }
        }
    }
}

impl<Out: 'static> Attempt<Out> {
    pub(super) fn channel(&self) -> &Channel {
        self.connecting.channel()
    }

    /// Waits until the connection has closed, and the user has had all its messages.
    pub(super) async fn end(self) -> Ending {
        let channel = self.channel().clone();
        if let Err(cause) = self.connecting.await {
            return Ending { cause, uptime: None };
        }
        let ending = self.ending.await;
        _ = channel.closed().await;
        ending.unwrap_or_else(|_| Ending { cause: cause_of_end(&channel), uptime: None })
    }
}

fn cause_of_end(channel: &Channel) -> Error {
    match channel.close_reason().unwrap_or(CloseReason::Peer) {
        CloseReason::Error(error) => error,
        reason => Error::new(ErrorKind::Closed, reason.to_string()),
    }
}
