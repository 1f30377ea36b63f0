//! Makes any number of calls at once over one connection, which it replaces when that is lost.

use std::collections::HashMap;
use std::time::Duration;

use nioxide_bootstrap::ClientHandler;
use nioxide_bootstrap::channel::HandlerTask;
use nioxide_bootstrap::executor::Promise;
use nioxide_bootstrap::prelude::*;
use parking_lot::Mutex;

use super::frame::{Frame, frames};

/// The pauses between the attempts to connect for one call, in milliseconds.
const BACKOFF: [u64; 4] = [10, 50, 250, 1250];

/// Any task on any runtime can use it.
pub(crate) struct Client {
    bootstrap: Bootstrap<ClientHandler<Call>>,
    server: Endpoint,
    /// The latest connection, and the future of its connect.
    connection: Mutex<Option<(Writer<Call>, ChannelFuture)>>,
}

impl Client {
    pub(crate) fn new(bootstrap: Bootstrap, server: Endpoint) -> Self {
        let bootstrap = bootstrap.handler(|pipeline| frames(pipeline).duplex(Calls::default()));
        Self { bootstrap, server, connection: Mutex::default() }
    }

    /// `limit` counts from when the call is sent. A call that fails is not repeated, since the
    /// server may have acted on it.
    pub(crate) async fn call(&self, text: &str, limit: Duration) -> Result<String> {
        let (reply, replied) = promise();
        self.connect().await?.send(Call { text: text.to_owned(), limit, reply }).await?;
        replied.await
    }

    async fn connect(&self) -> Result<Writer<Call>> {
        let mut pauses = BACKOFF.into_iter().map(Duration::from_millis);
        loop {
            let (writer, connected) = self.open_connection();
            match connected.await {
                Ok(()) => return Ok(writer),
                Err(error) => sleep(pauses.next().ok_or(error)?).await?,
            }
        }
    }

    fn open_connection(&self) -> (Writer<Call>, ChannelFuture) {
        let mut connection = self.connection.lock();
        connection.take_if(|(writer, _)| writer.channel().is_output_shutdown());
        let dial = || {
            let connecting = self.bootstrap.connect(&self.server);
            (connecting.writer(), connecting.detach())
        };
        connection.get_or_insert_with(dial).clone()
    }
}

struct Call {
    text: String,
    limit: Duration,
    reply: Promise<String>,
}

/// Numbers the calls of one connection, and matches replies to them.
#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, (Promise<String>, HandlerTask)>,
}

impl Calls {
    fn end(&mut self, id: u64, outcome: Result<String>) {
        // A reply that comes too late finds nobody.
        if let Some((reply, timer)) = self.waiting.remove(&id) {
            timer.cancel();
            reply.try_complete(outcome);
        }
    }
}

impl DuplexHandler for Calls {
    type In = Frame;
    type Next = Infallible;
    type Write = Call;
    type Out = Bytes;

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        call: Call,
        sent: ChannelPromise,
    ) -> Result<()> {
        self.last_id += 1;
        let (id, Call { text, limit, reply }) = (self.last_id, call);
        let timer = ctx.schedule(limit, move |this, _| {
            this.end(id, Err(Error::new(ErrorKind::TimedOut, format!("no reply in {limit:?}"))));
            Ok(())
        })?;
        self.waiting.insert(id, (reply, timer));
        ctx.forward_write(Frame { id, text }.into(), sent);
        Ok(())
    }

    fn channel_read(&mut self, _: &mut DuplexContext<Self>, reply: Frame) -> Result<()> {
        self.end(reply.id, Ok(reply.text));
        Ok(())
    }

    fn channel_inactive(&mut self, _: &mut DuplexContext<Self>, reason: CloseReason) -> Result<()> {
        let lost = Error::new(ErrorKind::Closed, format!("the connection is lost: {reason}"));
        for (_, (reply, _)) in self.waiting.drain() {
            reply.try_complete(Err(lost.clone()));
        }
        Ok(())
    }
}
