//! The client's side of the opening handshake.

use std::mem;
use std::time::Duration;

use http::header::{
    SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION,
};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use nioxide_channel::bytes::BytesMut;
use nioxide_channel::{
    ChannelPromise, Decoder, DuplexContext, DuplexHandler, Exchange, HeldBytes, Pipeline, ReadyHold,
};

use super::decoder::WebSocketDecoder;
use super::negotiation::{self, VERSION};
use super::session::WebSocketSession;
use super::{Message, Outgoing, Role, SUBPROTOCOL, WebSocket};
use crate::http1::{
    Asked, DEFAULT_MAX_HEAD_LEN, Decoded, Http1Decoder, Request, Response, Responses, request_head,
};
use crate::{Bytes, Error, ErrorKind, Result, scratch};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const TICKS: u32 = 4;

/// Clients.
impl WebSocket {
    /// Adds a client's stages, which ask for `url` with `headers` of your own, such as a login. The
    /// channel's address and TLS are up to the caller.
    ///
    /// The channel is [ready](nioxide_channel::Channel::ready) once the server has agreed, for which it has 30 s, and
    /// `connect_messages` waits for that. Messages that are written before then wait too. A refusal is an
    /// error that names the status.
    ///
    /// ```no_run
    /// # use nioxide_bootstrap::prelude::*;
    /// # use nioxide_handlers::websocket::WebSocket;
    /// # async fn greet(group: IoEventLoopGroup) -> Result<()> {
    /// let stages = |pipeline| WebSocket::new().connect(pipeline, "ws://example.com/chat", []);
    /// let mut stream = Bootstrap::new(&group).connect_messages("example.com:80", stages).await?;
    /// stream.send("hello").await?;
    /// let answer = stream.recv().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn connect(
        &self,
        pipeline: Pipeline,
        url: &str,
        headers: impl IntoIterator<Item = (http::HeaderName, HeaderValue)>,
    ) -> Result<Pipeline<Message, Outgoing>> {
        let invalid = |why: String| Error::new(ErrorKind::InvalidInput, why);
        let uri = url.parse::<Uri>().ok().filter(|it| it.scheme().is_some());
        let uri =
            uri.ok_or_else(|| invalid(format!("{url:?} is no URL such as ws://host/path")))?;
        let mut request = Request::default();
        *request.headers_mut() = HeaderMap::from_iter(headers);
        // With a `Host` of the caller's, a whole URL would be sent as the target.
        let has_host = request.headers().contains_key(http::header::HOST);
        *request.uri_mut() =
            uri.path_and_query().filter(|_| has_host).cloned().map_or(uri, Uri::from);

        let (fields, key) = (request.headers_mut(), negotiation::new_key()?);
        negotiation::mark_as_upgrade(fields);
        fields.insert(SEC_WEBSOCKET_VERSION, VERSION);
        fields.insert(SEC_WEBSOCKET_KEY, key.clone());
        fields
            .extend(negotiation::offer(self.compression).map(|it| (SEC_WEBSOCKET_EXTENSIONS, it)));
        if !self.subprotocols.is_empty() {
            let names = self.subprotocols.join(", ");
            let value = HeaderValue::from_str(&names);
            let value = value.map_err(|_| invalid(format!("{names:?} are no subprotocols")))?;
            fields.insert(SEC_WEBSOCKET_PROTOCOL, value);
        }
        let responses = Responses::default();
        responses.expect(Asked::Upgrade, false);
        let handshake = WebSocketHandshake {
            settings: self.clone(),
            request: Some(scratch::build(|output| request_head(output, &request, None))),
            acceptance: negotiation::acceptance(&key),
            decoder: Http1Decoder::new(responses, DEFAULT_MAX_HEAD_LEN),
            unread: Bytes::new(),
            ready: None,
            writes: Vec::new(),
            closes: Vec::new(),
        };
        Ok(self.add_stages(pipeline.duplex(handshake), Role::Client, None))
    }
}

type Context<'a> = DuplexContext<'a, WebSocketHandshake>;

/// Stands in front of the decoder until the server has agreed.
struct WebSocketHandshake {
    settings: WebSocket,
    /// Until it is sent.
    request: Option<Bytes>,
    acceptance: HeaderValue,
    decoder: Http1Decoder<Responses>,
    unread: Bytes,
    /// Until the handshake has ended, in either way.
    ready: Option<ReadyHold>,
    writes: Vec<(Bytes, ChannelPromise, HeldBytes)>,
    /// Those that wait behind the writes.
    closes: Vec<ChannelPromise>,
}

impl DuplexHandler for WebSocketHandshake {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.ready = Some(ctx.hold_ready());
        if ctx.channel().is_active() { self.begin(ctx) } else { Ok(()) }
    }

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        ctx.fire_channel_active();
        self.begin(ctx)
    }

    fn channel_read(&mut self, ctx: &mut Context, bytes: Bytes) -> Result<()> {
        if self.ready.is_none() {
            // It is on its way out of the pipeline, or the channel is.
            if self.has_succeeded(ctx) {
                ctx.fire_channel_read(bytes);
            }
            return Ok(());
        }
        let mut unread = BytesMut::from(mem::take(&mut self.unread));
        unread.extend_from_slice(&bytes);
        self.unread = unread.freeze();
        match self.read_response().and_then(|it| it.map(|it| self.agree(ctx, &it)).transpose()) {
            Ok(Some(())) => return self.succeed(ctx),
            Ok(None) => ctx.read(),
            Err(error) => self.fail(ctx, error),
        }
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        if self.has_succeeded(ctx) {
            ctx.fire_channel_eof();
        } else {
            self.fail(ctx, failure(ErrorKind::Closed, "the server ended the connection"));
        }
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        if self.ready.is_some() { Exchange::WaitingForPeer } else { Exchange::Idle }
    }

    fn held_bytes(&self) -> usize {
        self.unread.len()
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        if self.has_succeeded(ctx) {
            ctx.forward_write(bytes, promise);
        } else {
            let held = ctx.hold_bytes(bytes.len());
            self.writes.push((bytes, promise, held));
        }
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        let is_under_way = self.ready.is_some() && ctx.channel().close_reason().is_none();
        if is_under_way && !self.writes.is_empty() {
            self.closes.push(promise);
        } else {
            ctx.forward_close(promise);
        }
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        let error = match ctx.channel().close_reason() {
            Some(nioxide_channel::CloseReason::Error(error)) => error,
            _ => failure(ErrorKind::Closed, "the connection was closed"),
        };
        self.ready.take().into_iter().for_each(|ready| ready.complete(Err(error.clone())));
        self.writes.drain(..).for_each(|(_, promise, _)| promise.complete(Err(error.clone())));
        self.closes.drain(..).for_each(|promise| ctx.forward_close(promise));
        Ok(())
    }
}

impl WebSocketHandshake {
    fn has_succeeded(&self, ctx: &Context) -> bool {
        self.ready.is_none() && !ctx.is_cut_short()
    }

    fn begin(&mut self, ctx: &mut Context) -> Result<()> {
        let Some(request) = self.request.take() else { return Ok(()) };
        ctx.write_and_flush(request)?;
        ctx.read();
        self.count_down(ctx, TICKS)
    }

    fn read_response(&mut self) -> Result<Option<Response>> {
        loop {
            let before = self.unread.len();
            match self.decoder.decode(&mut self.unread)? {
                Some(Decoded::Head(response, _)) => {
                    let status = response.status();
                    if status == StatusCode::SWITCHING_PROTOCOLS || !status.is_informational() {
                        return Ok(Some(*response));
                    }
                }
                Some(Decoded::Refused(refusal)) => return Err(refusal.into_error("response")),
                _ if self.unread.len() == before => return Ok(None),
                _ => {}
            }
        }
    }

    fn agree(&self, ctx: &mut Context, response: &Response) -> Result<()> {
        let (fields, wrong) = (response.headers(), |why| failure(ErrorKind::Decode, why));
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(failure(
                ErrorKind::Other,
                &format!("the server answered {}", response.status()),
            ));
        }
        if !negotiation::is_upgrade(fields)
            || fields.get(SEC_WEBSOCKET_ACCEPT) != Some(&self.acceptance)
        {
            return Err(wrong("the server's 101 does not answer this request"));
        }
        let compression =
            negotiation::take_answer(fields, self.settings.compression).map_err(wrong)?;
        if let Some(chosen) = fields.get(SEC_WEBSOCKET_PROTOCOL) {
            let name = self.settings.subprotocols.iter().find(|&it| chosen == it);
            let name = name
                .ok_or_else(|| wrong("the server has chosen a subprotocol that was not offered"))?;
            ctx.channel().set_attr(SUBPROTOCOL, name.clone());
        }
        ctx.pipeline().with_handler(|it: &mut WebSocketDecoder| it.set_compression(compression))?;
        ctx.pipeline().with_handler(|it: &mut WebSocketSession| it.set_compression(compression))
    }

    fn succeed(&mut self, ctx: &mut Context) -> Result<()> {
        for (bytes, promise, held) in self.writes.drain(..) {
            drop(held);
            ctx.forward_write(bytes, promise);
        }
        ctx.flush();
        self.ready.take().into_iter().for_each(|ready| ready.complete(Ok(())));
        if !self.unread.is_empty() {
            ctx.fire_channel_read(mem::take(&mut self.unread));
        }
        ctx.remove_self()
    }

    fn fail(&mut self, ctx: &mut Context, error: Error) {
        let Some(ready) = self.ready.take() else { return };
        ctx.cut_short(error.clone());
        ready.complete(Err(error.clone()));
        ctx.fire_exception_caught(error);
    }

    /// Fails after so many more ticks at which no input waits for this side.
    fn count_down(&mut self, ctx: &mut Context, ticks: u32) -> Result<()> {
        if ticks == 0 {
            let why = format!("no answer came in {HANDSHAKE_TIMEOUT:?}");
            self.fail(ctx, failure(ErrorKind::TimedOut, &why));
            return Ok(());
        }
        let tick = move |this: &mut Self, ctx: &mut Context| {
            let has_waited = ctx.waiting_input() == 0;
            this.count_down(ctx, ticks - u32::from(has_waited))
        };
        ctx.schedule(HANDSHAKE_TIMEOUT / TICKS, tick).map(drop)
    }
}

fn failure(kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format!("the WebSocket handshake failed: {why}"))
}
