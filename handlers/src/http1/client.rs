//! The client's side.

use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use http::StatusCode;
use nioxide_channel::{
    ChannelPromise, DuplexContext, DuplexHandler, Exchange, Pipeline, ReadPause,
};

use super::asking::Asking;
use super::burst::Burst;
use super::decoder::{Decoded, Http1Decoder, fire_last};
use super::head::Responses;
use super::message::{Content, Forwarded};
use super::spare::Recycled;
use super::writing::{self, BodyWriter, Progress, misuse};
use super::{DEFAULT_MAX_HEAD_LEN, Outgoing, Part, Request, Response};
use crate::timeout::Patience;
use crate::{Bytes, Error, ErrorKind, Result};

/// The stages that write requests and read responses. Each setter names its default.
///
/// Requests may be pipelined, and each gets one final response, in order. One with no `Host` gets that
/// of its URI. After a response that ends the connection, the pipeline gets an EOF. A connection that
/// ends with a request unanswered, or inside a response, gives an error in its place.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Http1Client {
    max_head_len: usize,
    read_timeout: Option<Duration>,
    joins_short_bodies: bool,
}

/// The user event for a response with a status of 1xx, other than 101. The final one is still to come.
#[derive(Debug)]
pub struct Interim(pub Response);

impl Http1Client {
    /// The defaults.
    pub const fn new() -> Self {
        let read_timeout = Some(Duration::from_secs(300));
        Self { max_head_len: DEFAULT_MAX_HEAD_LEN, read_timeout, joins_short_bodies: false }
    }

    /// The longest head, and the longest trailers; 64 KiB. There may be 128 fields.
    pub const fn max_head_len(self, max_head_len: usize) -> Self {
        Self { max_head_len, ..self }
    }

    /// How long it waits for the next byte of a response, once its request has ended or while that
    /// waits for `100 Continue`; 5 minutes.
    pub fn read_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { read_timeout: timeout.into(), ..self }
    }

    /// Passes a response on as one [`Part::Whole`] if its body has a length of up to 8 KiB, and has
    /// arrived with its head. It never waits for that, so the same response may still come in parts.
    ///
    /// This is for a proxy, which takes either form, and saves two thirds of its messages.
    pub const fn join_short_bodies(self) -> Self {
        Self { joins_short_bodies: true, ..self }
    }

    /// Adds the stages.
    pub fn add_to(&self, pipeline: Pipeline) -> Pipeline<Part<Response>, Outgoing<Request>> {
        let responses = match self.joins_short_bodies {
            true => Responses::joining_short_bodies(),
            false => Responses::default(),
        };
        pipeline.decoder(Http1Decoder::new(responses.clone(), self.max_head_len)).duplex(
            Http1ClientStage {
                read_timeout: self.read_timeout,
                responses,
                unanswered: 0,
                body: None,
                awaits_continue: false,
                connection: Connection::Open,
                patience: Patience::default(),
                burst: Burst::default(),
            },
        )
    }
}

impl Default for Http1Client {
    fn default() -> Self {
        Self::new()
    }
}

type Context<'a> = DuplexContext<'a, Http1ClientStage>;

struct Http1ClientStage {
    read_timeout: Option<Duration>,
    responses: Responses,
    /// The requests whose responses have yet to end.
    unanswered: usize,
    /// Of the request that is being written.
    body: Option<BodyWriter>,
    /// None of that body has been written, and the server has yet to invite it.
    awaits_continue: bool,
    connection: Connection,
    patience: Patience,
    burst: Burst,
}

enum Connection {
    Open,
    /// The last request asks to close, or for another protocol.
    Awaiting,
    /// It ends with the response that is being read.
    Ending,
    /// The bytes that follow wait for [`upgrade`](super::upgrade).
    Switched {
        _pause: ReadPause,
    },
    Over,
}

impl DuplexHandler for Http1ClientStage {
    type In = Decoded<Response>;
    type Next = Part<Response>;
    type Write = Outgoing<Request>;
    type Out = Bytes;
    const IGNORES_FLUSH_AND_READ: bool = true;
    const HAS_SHORTCUTS: bool = true;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.sample(ctx).inspect_err(|error| ctx.abort_with(error.clone()))
    }

    #[inline(always)]
    fn shortcut_read(&mut self, decoded: Self::In) -> ControlFlow<Part<Response>, Self::In> {
        match decoded {
            Decoded::Head(response, facts)
                if matches!(self.connection, Connection::Open)
                    && !(facts.has_body()
                        || facts.is_last
                        || response.status().is_informational()) =>
            {
                self.unanswered -= 1;
                self.burst.note_passed_on();
                ControlFlow::Break(Part::Whole(response.unbox()))
            }
            other => ControlFlow::Continue(other),
        }
    }

    fn channel_read(&mut self, ctx: &mut Context, decoded: Decoded<Response>) -> Result<()> {
        match decoded {
            Decoded::Head(response, facts) if facts.switches => {
                self.connection = Connection::Switched { _pause: ctx.pause_reading() };
                self.unanswered -= 1;
                ctx.fire_channel_read(Part::Whole(response.unbox()));
            }
            Decoded::Head(response, _) if response.status().is_informational() => {
                self.awaits_continue &= response.status() != StatusCode::CONTINUE;
                self.burst.note_kept();
                ctx.fire_user_event(Box::new(Interim(response.unbox())));
                return Ok(());
            }
            Decoded::Head(response, facts) => {
                if facts.is_last {
                    self.connection = Connection::Ending;
                }
                if facts.has_body() {
                    ctx.fire_channel_read(Part::Head(response.unbox()));
                } else {
                    ctx.fire_channel_read(Part::Whole(response.unbox()));
                    self.end_response(ctx);
                }
            }
            Decoded::Data(data) => ctx.fire_channel_read(Part::Data(data)),
            Decoded::Last(data, trailers) => {
                fire_last(ctx, data, trailers);
                self.end_response(ctx);
            }
            Decoded::Refused(refusal) => self.fail(ctx, refusal.into_error("response")),
        }
        self.burst.note_passed_on();
        Ok(())
    }

    #[inline]
    fn shortcut_read_complete(&mut self) -> bool {
        self.patience.note_progress();
        self.burst.try_end()
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        self.patience.note_progress();
        self.burst.end(ctx);
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        self.end_input(ctx);
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        if self.unanswered > 0 || self.body.is_some() {
            Exchange::WaitingForPeer
        } else {
            Exchange::Idle
        }
    }

    fn write(
        &mut self,
        ctx: &mut Context,
        Outgoing(content): Outgoing<Request>,
        promise: ChannelPromise,
    ) -> Result<()> {
        if !promise.set_uncancellable() {
            return Ok(());
        }
        match (&mut self.body, content) {
            (Some(body), content) => {
                self.awaits_continue = false;
                let written = body.write(ctx, content, promise);
                if written.inspect_err(|error| ctx.cut_short(error.clone()))? == Progress::Ended {
                    self.body = None;
                }
                Ok(())
            }
            (None, _) if !matches!(self.connection, Connection::Open) => {
                Err(Error::new(ErrorKind::Closed, "the connection takes no more requests"))
            }
            (None, Content::Part(Part::Whole(it))) => self.ask(ctx, it, Progress::Ended, promise),
            (None, Content::Part(Part::Head(it))) => self.ask(ctx, it, Progress::GoesOn, promise),
            (None, Content::Forwarded(Forwarded { head, data, asking })) => {
                let mut body = asking.body();
                // `write_data` would copy the head.
                if data.is_empty() {
                    ctx.forward_write(head, promise);
                } else {
                    body.write_data(ctx, |it| it.extend_from_slice(&head), data, promise)?;
                }
                self.await_response(asking, body);
                Ok(())
            }
            (None, _) => Err(misuse("a body was written before its head")),
        }
    }

    fn size_hint(message: &Outgoing<Request>) -> usize {
        message.size_hint(Request::body)
    }

    fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        self.end_output(ctx)?;
        ctx.forward_shutdown_output(promise);
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        _ = self.end_output(ctx);
        ctx.forward_close(promise);
        Ok(())
    }
}

impl Http1ClientStage {
    fn ask(
        &mut self,
        ctx: &mut Context,
        mut request: Request,
        progress: Progress,
        promise: ChannelPromise,
    ) -> Result<()> {
        let (asking, data) = (Asking::of(&request, progress)?, mem::take(request.body_mut()));
        let mut body = asking.body();
        let head = |output: &mut _| writing::request_head(output, &request, asking.told());
        body.write_data(ctx, head, data, promise)?;
        self.await_response(asking, body);
        request.recycle_fields();
        Ok(())
    }

    #[inline]
    fn await_response(&mut self, asking: Asking, body: BodyWriter) {
        if asking.is_last || asking.asked.may_switch() {
            self.connection = Connection::Awaiting;
        }
        if self.unanswered == 0 {
            self.patience.note_progress();
        }
        self.responses.expect(asking.asked, asking.is_last);
        self.unanswered += 1;
        self.body = (asking.progress == Progress::GoesOn).then_some(body);
        self.awaits_continue = asking.awaits_continue;
    }

    fn end_response(&mut self, ctx: &mut Context) {
        self.unanswered -= 1;
        match self.connection {
            Connection::Ending => self.end_input(ctx),
            // The server has declined to switch.
            Connection::Awaiting if self.unanswered == 0 => self.connection = Connection::Open,
            _ => {}
        }
    }

    fn end_input(&mut self, ctx: &mut Context) {
        match (mem::replace(&mut self.connection, Connection::Over), self.unanswered) {
            (Connection::Over, _) => {}
            (_, 0) => ctx.fire_channel_eof(),
            (_, count) => {
                let message =
                    format!("the server ended the connection; unanswered requests: {count}");
                self.fail(ctx, Error::new(ErrorKind::Closed, message));
            }
        }
    }

    fn end_output(&mut self, ctx: &mut Context) -> Result<()> {
        let Some(_) = self.body else { return Ok(()) };
        let error = Error::new(ErrorKind::Closed, "the connection ended before its request did");
        ctx.cut_short(error.clone());
        Err(error)
    }

    fn fail(&mut self, ctx: &mut Context, error: Error) {
        self.connection = Connection::Over;
        ctx.cut_short(error.clone());
        ctx.fire_exception_caught(error);
    }

    fn sample(&mut self, ctx: &mut Context) -> Result<()> {
        let Some(interval) = Patience::interval("read_timeout", self.read_timeout)? else {
            return Ok(());
        };
        let is_waiting =
            self.unanswered > usize::from(self.body.is_some() && !self.awaits_continue);
        let limit = self.read_timeout.filter(|_| is_waiting && ctx.channel().is_active());
        if !self.patience.has_run_out(ctx, limit) {
            return ctx.schedule(interval, |this, ctx| this.sample(ctx)).map(drop);
        }
        let message =
            format!("waited {:?} for a response (read_timeout)", limit.unwrap_or_default());
        self.fail(ctx, Error::new(ErrorKind::TimedOut, message));
        Ok(())
    }
}
