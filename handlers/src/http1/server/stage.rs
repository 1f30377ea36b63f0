//! The stage that pairs each request with its response.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use nioxide_channel::{
    ChannelPromise, DuplexContext, DuplexHandler, EncodeBuffer, Exchange, ReadPause,
};

use super::Http1Server;
use super::question::{Answer, Question};
use crate::http1::aggregator::Message;
use crate::http1::decoder::{Decoded, Http1Decoder, Refusal, fire_last};
use crate::http1::head::{Facts, Requests};
use crate::http1::message::Content;
use crate::http1::spare::Recycled;
use crate::http1::writing::{self, BodyWriter, Progress, misuse};
use crate::http1::{Outgoing, Part, Request, Response, date};
use crate::timeout::{Patience, close_for};
use crate::{Bytes, Error, ErrorKind, Result, scratch};

type Context<'a> = DuplexContext<'a, Http1ServerStage>;

pub(super) struct Http1ServerStage {
    settings: Http1Server,
    /// Of the latest request.
    question: Question,
    is_reading_body: bool,
    response: Responding,
    /// The start of the next request, while this one's response is owed.
    waiting: VecDeque<Decoded<Request>>,
    /// For that, or because the bytes that follow may be of another protocol.
    pause: Option<ReadPause>,
    patience: Patience,
    wait: Wait,
    /// The clock has been read in this read burst, for the `Date` of its responses.
    has_date: bool,
    is_draining: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Responding {
    NotOwed,
    Owed,
    Body(BodyWriter),
    /// The connection closes, or has left HTTP.
    Over,
}

/// What the client was keeping it waiting for, at the last sample.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Nothing,
    Request,
    RestOfHead,
    RestOfBody,
}

impl DuplexHandler for Http1ServerStage {
    type In = Decoded<Request>;
    type Next = Part<Request>;
    type Write = Outgoing<Response>;
    type Out = Bytes;
    const IGNORES_FLUSH_AND_READ: bool = true;
    const HAS_SHORTCUTS: bool = true;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.is_draining = ctx.channel().is_draining();
        self.sample(ctx).inspect_err(|error| ctx.abort_with(error.clone()))
    }

    #[inline(always)]
    fn shortcut_read(&mut self, decoded: Self::In) -> ControlFlow<Part<Request>, Self::In> {
        match decoded {
            Decoded::Head(request, facts)
                if self.response == Responding::NotOwed
                    && self.waiting.is_empty()
                    && !(facts.has_body() || facts.switches) =>
            {
                self.begin_request(&request, facts);
                if !self.has_date {
                    self.has_date = true;
                    date::refresh();
                }
                ControlFlow::Break(Part::Whole(request.unbox()))
            }
            other => ControlFlow::Continue(other),
        }
    }

    fn channel_read(&mut self, ctx: &mut Context, decoded: Decoded<Request>) -> Result<()> {
        if self.waiting.is_empty() && self.is_ready_for_input() {
            return self.accept(ctx, decoded);
        }
        if self.response != Responding::Over {
            self.waiting.push_back(decoded);
            self.pause.get_or_insert_with(|| ctx.pause_reading());
        }
        Ok(())
    }

    #[inline]
    fn shortcut_read_complete(&mut self) -> bool {
        if self.is_reading_body {
            self.patience.note_progress();
        }
        self.has_date = false;
        true
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        self.shortcut_read_complete();
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn channel_drain(&mut self, ctx: &mut Context) -> Result<()> {
        self.is_draining = true;
        ctx.fire_channel_drain();
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        match self.response {
            Responding::NotOwed | Responding::Over => Exchange::Idle,
            _ if self.is_reading_body => Exchange::WaitingForPeer,
            Responding::Owed | Responding::Body(_) => Exchange::Working,
        }
    }

    fn held_bytes(&self) -> usize {
        let head_size = |decoded: &Decoded<Request>| match decoded {
            Decoded::Head(request, _) => request.head_size(),
            _ => 0,
        };
        // Whoever works on a request keeps its head, as a proxy does for a repeat.
        let is_in_flight = matches!(self.response, Responding::Owed | Responding::Body(_));
        let in_flight = if is_in_flight { self.question.head_len() } else { 0 };
        in_flight + self.waiting.iter().map(head_size).sum::<usize>()
    }

    fn discard_held_input(&mut self) -> bool {
        self.waiting.drain(..).count() > 0
    }

    #[inline(always)]
    fn shortcut_write(&mut self, message: &mut Self::Write, output: &mut EncodeBuffer) -> bool {
        let Content::Part(Part::Whole(response)) = &mut message.0 else { return false };
        let is_usual = self.response == Responding::Owed
            && self.question.is_usual()
            && self.has_date
            && self.pause.is_none()
            && !self.is_draining;
        if !is_usual || !writing::plain_response(output, response) {
            return false;
        }
        response.recycle_fields();
        self.response = Responding::NotOwed;
        self.patience.note_progress();
        true
    }

    fn write(
        &mut self,
        ctx: &mut Context,
        Outgoing(content): Outgoing<Response>,
        promise: ChannelPromise,
    ) -> Result<()> {
        if !promise.set_uncancellable() {
            return Ok(());
        }
        match (&mut self.response, content) {
            (Responding::Owed, Content::Part(Part::Whole(mut response))) => {
                self.respond(ctx, &mut response, Progress::Ended, promise)
            }
            (Responding::Owed, Content::Part(Part::Head(mut response))) => {
                self.respond(ctx, &mut response, Progress::GoesOn, promise)
            }
            (Responding::Owed, _) => Err(misuse("a body was written before its head")),
            (Responding::Body(body), content) => match body.write(ctx, content, promise) {
                Ok(Progress::GoesOn) => Ok(()),
                Ok(Progress::Ended) => self.end_response(ctx),
                Err(error) => {
                    self.response = Responding::Over;
                    ctx.cut_short(error.clone());
                    Err(error)
                }
            },
            (Responding::NotOwed, _) => Err(misuse("no request awaits a response")),
            (Responding::Over, _) => {
                Err(Error::new(ErrorKind::Closed, "the connection takes no more responses"))
            }
        }
    }

    fn size_hint(message: &Outgoing<Response>) -> usize {
        message.size_hint(Response::body)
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

/// Requests.
impl Http1ServerStage {
    pub(super) fn new(settings: Http1Server) -> Self {
        Self {
            settings,
            question: Question::UNKNOWN,
            is_reading_body: false,
            response: Responding::NotOwed,
            waiting: VecDeque::new(),
            pause: None,
            patience: Patience::default(),
            wait: Wait::Nothing,
            has_date: false,
            is_draining: false,
        }
    }

    #[inline]
    fn is_ready_for_input(&self) -> bool {
        self.response == Responding::NotOwed
            || self.is_reading_body && self.response != Responding::Over
    }

    #[inline(always)]
    fn begin_request(&mut self, request: &Request, facts: Facts) {
        self.patience.note_progress();
        self.question = Question::new(request, facts);
        self.response = Responding::Owed;
        self.is_reading_body = facts.has_body();
    }

    fn accept(&mut self, ctx: &mut Context, decoded: Decoded<Request>) -> Result<()> {
        self.patience.note_progress();
        self.question.end_wait_for_continue();
        match decoded {
            Decoded::Head(request, facts) => {
                self.begin_request(&request, facts);
                if self.question.may_switch() {
                    self.pause.get_or_insert_with(|| ctx.pause_reading());
                }
                if self.question.awaits_continue() && self.settings.continues_by_itself {
                    ctx.schedule(Duration::ZERO, |this, ctx| this.invite_body(ctx))?;
                }
                let part = if self.is_reading_body { Part::Head } else { Part::Whole };
                ctx.fire_channel_read(part(request.unbox()));
            }
            Decoded::Data(data) => ctx.fire_channel_read(Part::Data(data)),
            Decoded::Last(data, trailers) => {
                self.is_reading_body = false;
                fire_last(ctx, data, trailers);
            }
            Decoded::Refused(refusal) => self.refuse(ctx, refusal)?,
        }
        Ok(())
    }

    fn invite_body(&mut self, ctx: &mut Context) -> Result<()> {
        if self.question.awaits_continue() && self.response == Responding::Owed {
            self.question.end_wait_for_continue();
            ctx.write_and_flush("HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        Ok(())
    }

    /// Tells the client why, unless the request's response has begun, and closes.
    #[cold]
    fn refuse(&mut self, ctx: &mut Context, refusal: Refusal) -> Result<()> {
        let error = refusal.into_error("request");
        if !self.is_reading_body {
            (self.question, self.response) = (Question::UNKNOWN, Responding::Owed);
        }
        match self.response {
            Responding::Owed => {
                let mut response = Response::new(format!("{error}\n").into());
                *response.status_mut() = refusal.status;
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
                self.question.make_last();
                self.write_final_head(ctx, &mut response, Progress::Ended, ChannelPromise::void())?;
            }
            Responding::Body(_) => ctx.cut_short(error.clone()),
            Responding::NotOwed | Responding::Over => {}
        }
        // No reply is owed any more, whatever work is still in flight.
        self.response = Responding::Over;
        ctx.close();
        ctx.fire_exception_caught(error);
        Ok(())
    }
}

/// Responses.
impl Http1ServerStage {
    #[inline]
    fn respond(
        &mut self,
        ctx: &mut Context,
        response: &mut Response,
        progress: Progress,
        promise: ChannelPromise,
    ) -> Result<()> {
        let switches = self.question.is_switched_by(response.status())?;
        if switches || response.status().is_informational() {
            return self.write_head_alone(ctx, response, switches, progress, promise);
        }
        // A response that streams may well be waiting for the request's body.
        if progress == Progress::GoesOn && response.status().is_success() {
            self.invite_body(ctx)?;
        }
        if ctx.channel().is_draining() && !self.may_have_more_requests(ctx) {
            self.question.make_last();
        }
        self.response = Responding::Body(self.write_final_head(ctx, response, progress, promise)?);
        if progress == Progress::Ended { self.end_response(ctx) } else { Ok(()) }
    }

    #[inline]
    fn write_final_head(
        &mut self,
        ctx: &mut Context,
        response: &mut Response,
        progress: Progress,
        promise: ChannelPromise,
    ) -> Result<BodyWriter> {
        let (announced, data) =
            (writing::announced(response.headers())?, std::mem::take(response.body_mut()));
        let whole = (progress == Progress::Ended).then_some(&data);
        let Answer { framing, mut body, connection } =
            self.question.answer(response, &announced, whole)?;
        let head = |output: &mut _| {
            writing::response_head(output, response, announced.has_date, framing, connection);
        };
        body.write_data(ctx, head, data, promise)?;
        response.recycle_fields();
        Ok(body)
    }

    /// An interim response, or one after which the connection leaves HTTP.
    #[cold]
    fn write_head_alone(
        &mut self,
        ctx: &mut Context,
        response: &Response,
        switches: bool,
        progress: Progress,
        promise: ChannelPromise,
    ) -> Result<()> {
        if progress == Progress::GoesOn || !response.body().is_empty() {
            return Err(misuse("an interim response, or one that ends HTTP, can have no body"));
        }
        if switches {
            self.response = Responding::Over;
        } else if !self.question.takes_interim_responses() {
            ctx.complete(promise, Ok(()));
            return Ok(());
        } else if response.status() == StatusCode::CONTINUE {
            self.question.end_wait_for_continue();
        }
        let head = scratch::build(|it| writing::response_head(it, response, true, None, None));
        ctx.forward_write(head, promise);
        Ok(())
    }

    #[inline]
    fn end_response(&mut self, ctx: &mut Context) -> Result<()> {
        if self.question.is_last() {
            self.response = Responding::Over;
            ctx.close();
            return Ok(());
        }
        self.response = Responding::NotOwed;
        self.patience.note_progress();
        if self.pause.is_some() { self.read_on(ctx) } else { Ok(()) }
    }

    fn read_on(&mut self, ctx: &mut Context) -> Result<()> {
        let pause = self.pause.take();
        while self.is_ready_for_input()
            && let Some(decoded) = self.waiting.pop_front()
        {
            self.accept(ctx, decoded)?;
        }
        if !self.waiting.is_empty() {
            self.pause = pause;
        }
        Ok(())
    }

    #[cold]
    fn may_have_more_requests(&self, ctx: &Context) -> bool {
        let has_unread =
            ctx.pipeline().with_handler(|it: &mut Http1Decoder<Requests>| it.has_unread());
        self.is_reading_body
            || !self.waiting.is_empty()
            || has_unread.unwrap_or(true)
            || ctx.waiting_input() > 0
    }

    /// It fails, and has the connection reset, if that leaves a request without its whole response.
    fn end_output(&mut self, ctx: &mut Context) -> Result<()> {
        let response = std::mem::replace(&mut self.response, Responding::Over);
        if matches!(response, Responding::NotOwed | Responding::Over) {
            return Ok(());
        }
        let error = Error::new(ErrorKind::Closed, "the connection ended before its response did");
        ctx.cut_short(error.clone());
        Err(error)
    }
}

/// Timeouts.
impl Http1ServerStage {
    fn sample(&mut self, ctx: &mut Context) -> Result<()> {
        let Http1Server { idle_timeout, read_timeout, .. } = self.settings;
        let intervals = [
            Patience::interval("idle_timeout", idle_timeout)?,
            Patience::interval("read_timeout", read_timeout)?,
        ];
        let Some(interval) = intervals.into_iter().flatten().min() else { return Ok(()) };
        let wait = match self.response {
            Responding::Over => return Ok(()),
            _ if self.is_reading_body && !self.question.awaits_continue() => Wait::RestOfBody,
            Responding::NotOwed if ctx.exchange() == Exchange::WaitingForPeer => Wait::RestOfHead,
            Responding::NotOwed => Wait::Request,
            Responding::Owed | Responding::Body(_) => Wait::Nothing,
        };
        // Only once, or empty lines that begin and end would keep the connection for ever.
        if wait == Wait::RestOfHead && self.wait != wait {
            self.patience.note_progress();
        }
        if wait != Wait::Request || self.patience.has_progress() {
            self.wait = wait;
        }
        let (limit, awaited, setting) = match wait {
            Wait::Nothing => (None, "", ""),
            Wait::Request => (idle_timeout, "a request", "idle_timeout"),
            Wait::RestOfHead => (idle_timeout, "the rest of a head", "idle_timeout"),
            Wait::RestOfBody => (read_timeout, "more of a body", "read_timeout"),
        };
        if !self.patience.has_run_out(ctx, limit) {
            return ctx.schedule(interval, |this, ctx| this.sample(ctx)).map(drop);
        }
        let message = format!("waited {:?} for {awaited} ({setting})", limit.unwrap_or_default());
        let error = Error::new(ErrorKind::TimedOut, message);
        if wait == Wait::Request {
            ctx.close_with(error);
        } else {
            close_for(ctx, error);
        }
        Ok(())
    }
}
