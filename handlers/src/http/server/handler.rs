//! The stage before a served connection's byte stream. It passes each event on, and then polls.

use std::mem;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use nioxide_channel::{ChannelOption, Context, HandlerTask, InboundHandler};

use super::driver::{Driver, Protocol};
use super::limits::{Limits, Wait};
use crate::http::connection_error;
use crate::{Bytes, Error, Result};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// A busy HTTP/1 client looks idle between two requests. A drain waits this long for the next, so
/// that it can answer with `Connection: close` and does not close under it.
const LAST_CALL: Duration = Duration::from_millis(10);

pub(super) struct HttpServerHandler {
    driver: Rc<Driver>,
    limits: Limits,
    /// What has yet to arrive if the connection is one of HTTP/2.
    preface: &'static [u8],
    has_eof: bool,
    is_draining: bool,
    next_look: Option<HandlerTask>,
    has_read_since_look: bool,
    taken_at_look: u64,
    without_progress: Duration,
}

impl InboundHandler for HttpServerHandler {
    type In = Bytes;
    type Next = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if let Err(error) = self.limits.validate() {
            ctx.abort_with(error.clone());
            return Err(error);
        }
        ctx.spawn(Rc::clone(&self.driver).run(), |this, ctx, outcome| {
            this.finish(ctx, outcome.map_err(connection_error).err());
            Ok(())
        })?;
        if ctx.channel().is_draining() {
            self.announce_drain(ctx)?;
        }
        self.look_later(ctx)
    }

    #[inline]
    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        if self.driver.protocol.get().is_none() {
            self.recognize(ctx, &bytes);
        }
        self.has_read_since_look = true;
        self.driver.activity.note_input(&bytes);
        ctx.fire_channel_read(bytes);
        self.poll(ctx);
        Ok(())
    }

    fn channel_read_complete(&mut self, _: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.has_eof = true;
        ctx.fire_channel_eof();
        self.poll(ctx);
        let cancels = !self.limits.allows_half_close && self.driver.activity.is_busy();
        if cancels || self.driver.protocol.get().is_none() {
            self.finish(ctx, None);
        }
        Ok(())
    }

    fn channel_drain(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.fire_channel_drain();
        self.announce_drain(ctx)
    }
}

impl HttpServerHandler {
    pub(super) fn new(driver: Driver, limits: Limits) -> Self {
        Self {
            driver: Rc::new(driver),
            limits,
            preface: HTTP2_PREFACE,
            has_eof: false,
            is_draining: false,
            next_look: None,
            has_read_since_look: false,
            taken_at_look: 0,
            without_progress: Duration::ZERO,
        }
    }

    #[cold]
    fn recognize(&mut self, ctx: &mut Context<Self>, bytes: &[u8]) {
        let (expected, rest) = self.preface.split_at(self.preface.len().min(bytes.len()));
        self.preface = rest;
        if !bytes.starts_with(expected) {
            self.driver.protocol.set(Some(Protocol::Http1));
        } else if rest.is_empty() {
            self.driver.protocol.set(Some(Protocol::Http2));
            // Flow control bounds each stream, and the frames that open its windows must get in.
            ctx.channel().set_option(ChannelOption::PauseReadingAt(None));
        }
    }

    #[inline]
    fn poll(&mut self, ctx: &mut Context<Self>) {
        if let Poll::Ready(outcome) = self.driver.poll() {
            self.finish(ctx, outcome.map_err(connection_error).err());
        }
    }

    #[cold]
    fn finish(&mut self, ctx: &mut Context<Self>, failure: Option<Error>) {
        self.next_look.take().inspect(|look| _ = look.cancel());
        // First, so that it becomes the reason for the close.
        if let Some(error) = failure.filter(|_| ctx.channel().is_active()) {
            ctx.fire_exception_caught(error);
        }
        self.driver.release();
    }

    fn announce_drain(&self, ctx: &mut Context<Self>) -> Result<()> {
        self.driver.activity.announce_close();
        ctx.schedule(LAST_CALL, Self::drain).map(drop)
    }

    fn drain(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.is_draining = true;
        self.driver.wind_down();
        self.poll(ctx);
        if self.driver.protocol.get().is_none() && !self.driver.activity.is_mid_head() {
            self.finish(ctx, None);
        }
        self.without_progress = Duration::ZERO;
        self.look_later(ctx)
    }

    fn look_later(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.next_look.take().inspect(|look| _ = look.cancel());
        let period = self.limits.period(self.is_draining);
        if let Some(period) = period.filter(|_| !self.driver.has_ended()) {
            self.next_look = Some(ctx.schedule(period, move |this, ctx| this.look(ctx, period))?);
        }
        Ok(())
    }

    fn look(&mut self, ctx: &mut Context<Self>, period: Duration) -> Result<()> {
        let (wait, taken) = (self.wait(), ctx.bytes_taken_by_peer());
        let signs_of_progress = [
            self.driver.activity.take_change(),
            mem::take(&mut self.has_read_since_look) && wait.has_request(),
            mem::replace(&mut self.taken_at_look, taken) != taken,
            ctx.channel().pending_bytes() > 0,
        ];
        self.without_progress = match signs_of_progress.contains(&true) {
            true => Duration::ZERO,
            false => self.without_progress.saturating_add(period),
        };
        let Some(limit) = self.limits.of(wait).filter(|&limit| self.without_progress >= limit)
        else {
            return self.look_later(ctx);
        };
        let may_be_upload = wait == Wait::Request && self.driver.activity.presume_upload();
        // An HTTP/2 client gets a GOAWAY.
        self.driver.wind_down();
        self.poll(ctx);
        if may_be_upload {
            // Only hyper knows, and it ends the connection as soon as no body is arriving.
            self.without_progress = Duration::ZERO;
            return self.look_later(ctx);
        }
        self.finish(ctx, wait.expiry(limit));
        Ok(())
    }

    fn wait(&self) -> Wait {
        let (driver, activity) = (&self.driver, &self.driver.activity);
        match (driver.is_http2(), activity.is_busy() || activity.has_tunnel()) {
            (true, false) if self.is_draining => Wait::Acknowledgement,
            (_, false) => Wait::Request,
            (false, true) if self.has_eof || driver.awaits_input() => Wait::Client,
            (_, true) => Wait::Anything,
        }
    }
}
