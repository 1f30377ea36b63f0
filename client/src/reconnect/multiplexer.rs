//! Many calls at once on one connection, for protocols whose replies carry their request's number.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use nioxide_bootstrap::channel::{
    ChannelPromise, CloseReason, DuplexContext, DuplexHandler, HandlerTask, PromiseFuture, Rejected,
};
use nioxide_bootstrap::executor::{Promise, promise};

use super::queue::known_size;
use super::{PendingWrite, ReconnectingClient, SendError};
use crate::race::race;
use crate::{Error, ErrorKind, Result};

/// The last stage of a pipeline that writes `(number, request)` and reads `(number, reply)`. It
/// numbers each [`Call`], from 1 on each connection, and gives it the reply with the same number.
///
/// A call fails when its time is up or its connection ends. A reply that no call waits for is
/// dropped, so a peer can make it hold nothing.
pub struct Multiplexer<Request, Reply> {
    last_number: u64,
    waiting: BTreeMap<u64, (Promise<Reply>, HandlerTask)>,
    request: PhantomData<fn(Request)>,
}

/// A request on its way to a [`Multiplexer`]. [`ReconnectingClient::call`] makes and sends one.
pub struct Call<Request, Reply> {
    request: Request,
    limit: Duration,
    reply: Promise<Reply>,
}

impl<Request, Reply> Multiplexer<Request, Reply> {
    /// A stage for one connection.
    pub fn new() -> Self {
        Self { last_number: 0, waiting: BTreeMap::new(), request: PhantomData }
    }

    fn end(&mut self, number: u64, outcome: Result<Reply>) {
        if let Some((reply, timer)) = self.waiting.remove(&number) {
            timer.cancel();
            reply.try_complete(outcome);
        }
    }
}

impl<Request: 'static, Reply: 'static> DuplexHandler for Multiplexer<Request, Reply> {
    type In = (u64, Reply);
    type Next = Infallible;
    type Write = Call<Request, Reply>;
    type Out = (u64, Request);

    const IGNORES_FLUSH_AND_READ: bool = true;

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        Call { request, limit, reply }: Self::Write,
        written: ChannelPromise,
    ) -> Result<()> {
        self.last_number += 1;
        let number = self.last_number;
        let timer = ctx.schedule(limit, move |this, _| {
            let error = Error::new(ErrorKind::TimedOut, format!("no reply in {limit:?}"));
            this.end(number, Err(error));
            Ok(())
        })?;
        self.waiting.insert(number, (reply, timer));
        ctx.forward_write((number, request), written);
        Ok(())
    }

    fn channel_read(&mut self, _: &mut DuplexContext<Self>, reply: Self::In) -> Result<()> {
        self.end(reply.0, Ok(reply.1));
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        const LOST: &str = "the connection is lost";
        let error = match ctx.channel().close_reason() {
            Some(CloseReason::Error(cause)) => Error::with_source(ErrorKind::Closed, LOST, cause),
            Some(reason) => Error::new(ErrorKind::Closed, format!("{LOST}: {reason}")),
            None => Error::new(ErrorKind::Pipeline, "the multiplexer has left its pipeline"),
        };
        for (reply, _) in std::mem::take(&mut self.waiting).into_values() {
            reply.try_complete(Err(error.clone()));
        }
        Ok(())
    }
}

impl<Request, Reply> Default for Multiplexer<Request, Reply> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Request, Reply> fmt::Debug for Multiplexer<Request, Reply> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multiplexer").field("waiting", &self.waiting.len()).finish()
    }
}

impl<Request, Reply: 'static> Call<Request, Reply> {
    /// A call to write to the pipeline yourself, as a login does, and the future of its reply.
    /// `limit` counts from that write.
    pub fn new(request: impl Into<Request>, limit: Duration) -> (Self, PromiseFuture<Reply>) {
        let (reply, replied) = promise();
        (Self { request: request.into(), limit, reply }, replied)
    }

    /// What it asks, as for a [size hint](super::ReconnectingClientBuilder::size_hint).
    pub fn request(&self) -> &Request {
        &self.request
    }
}

impl<Request, Reply> fmt::Debug for Call<Request, Reply> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("limit", &self.limit).finish_non_exhaustive()
    }
}

/// For a pipeline that ends in a [`Multiplexer`].
impl<Request: Send + 'static, Reply: Send + 'static> ReconnectingClient<Call<Request, Reply>> {
    /// Sends `request`, and waits for its reply. `limit` counts from when a connection takes it.
    ///
    /// A call is never repeated. Dropping the future withdraws a request that is still queued.
    pub async fn call(
        &self,
        request: impl Into<Request>,
        limit: Duration,
    ) -> Result<Reply, SendError<Request>> {
        let (call, replied) = Call::new(request, limit);
        let size = known_size(&call.request);
        let mut write = WithdrawnOnDrop(self.write_sized(call, size));
        let failure = async {
            match (&mut write.0).await {
                Ok(_) => std::future::pending().await,
                Err(SendError::MaybeSeen(error)) => Err(SendError::MaybeSeen(error)),
                Err(SendError::NotSent(rejected)) => {
                    let (error, call) = rejected.into_parts();
                    Err(SendError::NotSent(Rejected::new(error, call.request)))
                }
            }
        };
        // The time may be up while the write still waits for a peer that does not read.
        race(failure, async { replied.await.map_err(SendError::MaybeSeen) }).await
    }
}

struct WithdrawnOnDrop<M: Send + 'static>(PendingWrite<M>);

impl<M: Send + 'static> Drop for WithdrawnOnDrop<M> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}
