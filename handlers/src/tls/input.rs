//! From the peer's records to plain text, and the two ways in which they can end.

use std::{io, mem};

use nioxide_channel::{Bytes, ChannelPromise, Error, ErrorKind};

use super::engine::Received;
use super::handler::{Context, Phase};
use super::hello::{HelloReader, PendingConfig};
use super::output::Ending;
use super::{TlsEvent, TlsHandler};

#[derive(Default)]
pub(super) struct State {
    pub(super) accepts_truncation: bool,
    /// A later stage has asked for a read, and got no plain text yet.
    pub(super) is_wanted: bool,
    /// A read burst is under way, so a `channel_read_complete` will follow.
    pub(super) is_in_burst: bool,
    stream: Stream,
    withheld: Option<Box<Withheld>>,
}

/// What came in the handshake's last read, when the later stages wanted no input. Nothing more is
/// read meanwhile.
#[derive(Default)]
struct Withheld {
    plaintext: Vec<Bytes>,
    has_close_notify: bool,
    /// The plain text has been queued, and its burst is still to end.
    is_on_its_way: bool,
}

/// How far the peer's stream has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stream {
    #[default]
    Open,
    /// A close waits for the handshake. Records are still processed, but nothing is delivered.
    Discarding,
    /// The peer has sent `close_notify`.
    Closed,
    /// It has ended without `close_notify`, or the connection has failed or closed.
    Broken,
}

impl State {
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stream, Stream::Closed | Stream::Broken)
    }

    /// Ignores all further input.
    pub(super) fn end(&mut self) {
        if self.stream != Stream::Closed {
            self.stream = Stream::Broken;
        }
        self.withheld = None;
    }

    pub(super) fn is_withholding(&self) -> bool {
        self.withheld.is_some()
    }

    #[inline]
    pub(super) fn withheld_bytes(&self) -> usize {
        self.withheld.as_ref().map_or(0, |it| it.plaintext.iter().map(Bytes::len).sum())
    }

    /// Returns whether there was any plain text.
    pub(super) fn discard_withheld(&mut self) -> bool {
        self.withheld.as_mut().is_some_and(|it| !mem::take(&mut it.plaintext).is_empty())
    }

    pub(super) fn discard_plaintext(&mut self) {
        if self.stream == Stream::Open {
            self.stream = Stream::Discarding;
        }
    }
}

impl TlsHandler {
    pub(super) fn receive(&mut self, ctx: &mut Context, ciphertext: &[u8]) {
        if self.input.has_ended() {
            return;
        }
        if let Phase::Handshake(handshake) = &mut self.phase {
            handshake.note_input(ciphertext.len());
        }
        let Received { plaintext, reply, end } = self.engine.receive(ciphertext);
        if !reply.is_empty() {
            self.send_own_records(ctx, reply, end.is_some());
        }
        let establishes =
            matches!(self.phase, Phase::Handshake(_)) && !self.engine.is_handshaking();
        let endings = if establishes {
            Some(self.establish(ctx, plaintext))
        } else {
            self.deliver(ctx, plaintext);
            None
        };
        match end {
            None => {
                if let Some(pending) = self.engine.hello().and_then(HelloReader::take_pending) {
                    self.await_config(ctx, pending);
                }
            }
            Some(Ok(())) => match &mut self.input.withheld {
                Some(withheld) => withheld.has_close_notify = true,
                None => self.close_notify_came(ctx),
            },
            Some(Err(error)) => {
                self.release_withheld(ctx);
                self.fail(ctx, error);
            }
        }
        if let Some(endings) = endings {
            self.release_output(ctx, endings);
        }
    }

    /// Stops reading until `pending` has the configuration, and then goes on with the handshake.
    #[cold]
    fn await_config(&mut self, ctx: &mut Context, pending: PendingConfig) {
        let pause = ctx.pause_reading();
        let go_on = move |tls: &mut Self, ctx: &mut Context, verdict| {
            let _pause = pause;
            if let Some(hello) = tls.engine.hello() {
                hello.decide(verdict);
            }
            tls.receive(ctx, &[]);
            Ok(())
        };
        if let Err(error) = ctx.spawn(pending, go_on) {
            self.fail(ctx, error);
        }
    }

    /// Announces a handshake that has just succeeded, passes on the `plaintext` that came with its
    /// end, and returns the endings that waited for it.
    fn establish(&mut self, ctx: &mut Context, plaintext: Bytes) -> Vec<(Ending, ChannelPromise)> {
        let Some(session) = self.session() else { return Vec::new() };
        let Phase::Handshake(handshake) = mem::replace(&mut self.phase, Phase::Established) else {
            unreachable!("only a handshake can succeed");
        };
        let deferred = handshake.conclude(ctx, Ok(session));
        if self.engine.is_server() {
            self.first_request.expect(ctx);
        }
        if !self.input.is_wanted || ctx.is_reading_paused() {
            self.input.withheld = Some(Box::default());
        }
        for plaintext in deferred.early_data.into_iter().chain([plaintext]) {
            self.deliver(ctx, plaintext);
        }
        self.input.withheld.take_if(|it| it.plaintext.is_empty());
        deferred.endings
    }

    fn deliver(&mut self, ctx: &mut Context, plaintext: Bytes) {
        match &mut self.phase {
            _ if plaintext.is_empty() || self.input.stream == Stream::Discarding => {}
            Phase::Handshake(handshake) => handshake.defer_early_data(plaintext),
            Phase::Established | Phase::Over(_) => {
                self.first_request.stop_waiting();
                if let Some(withheld) = &mut self.input.withheld {
                    return withheld.plaintext.push(plaintext);
                }
                self.input.is_wanted = false;
                ctx.fire_channel_read(plaintext);
            }
        }
    }

    #[inline]
    pub(super) fn request_input(&mut self, ctx: &mut Context) {
        match self.input.withheld.take() {
            None => ctx.read(),
            Some(withheld) => self.answer_request(ctx, withheld),
        }
    }

    /// The plain text answers one request, and `close_notify` the next. So its event overtakes nothing
    /// during a pause.
    #[cold]
    fn answer_request(&mut self, ctx: &mut Context, mut withheld: Box<Withheld>) {
        if withheld.plaintext.is_empty() && !withheld.is_on_its_way {
            return if withheld.has_close_notify {
                self.close_notify_came(ctx)
            } else {
                ctx.read()
            };
        }
        for plaintext in withheld.plaintext.drain(..) {
            (self.input.is_wanted, withheld.is_on_its_way) = (false, true);
            ctx.queue_channel_read(plaintext);
        }
        self.input.withheld = withheld.has_close_notify.then_some(withheld);
    }

    /// Passes on all that is withheld, for what must not overtake it.
    pub(super) fn release_withheld(&mut self, ctx: &mut Context) {
        let Some(withheld) = self.input.withheld.take() else { return };
        withheld.plaintext.into_iter().for_each(|plaintext| self.deliver(ctx, plaintext));
        if withheld.has_close_notify {
            self.close_notify_came(ctx);
        }
    }

    /// Asks for another read if the handshake needs one, or a later stage has got no plain text yet.
    pub(super) fn read_more_if_needed(&mut self, ctx: &mut Context) {
        if let Some(withheld) = &mut self.input.withheld {
            withheld.is_on_its_way = false;
        }
        let is_needed = self.input.is_wanted || matches!(self.phase, Phase::Handshake(_));
        if is_needed && !self.input.has_ended() {
            self.request_input(ctx);
        }
    }

    fn close_notify_came(&mut self, ctx: &mut Context) {
        self.input.stream = Stream::Closed;
        self.first_request.stop_waiting();
        // As on TCP, the last burst ends before the stream does.
        ctx.fire_channel_read_complete();
        ctx.fire_user_event(Box::new(TlsEvent::PeerClosed));
        ctx.fire_channel_eof();
        self.finish_if_both_ended(ctx);
    }

    /// A channel closes when both its directions have ended, and a peer that has said so in TLS
    /// need not send FIN as well.
    pub(super) fn finish_if_both_ended(&self, ctx: &mut Context) {
        if self.input.stream == Stream::Closed && self.output.ending == Some(Ending::Shutdown) {
            ctx.channel().shutdown_input();
            ctx.read();
        }
    }

    /// Handles the transport's EOF, which is a truncation unless `close_notify` came first.
    pub(super) fn stream_ended(&mut self, ctx: &mut Context) {
        self.release_withheld(ctx);
        if self.input.has_ended() {
            return;
        }
        if matches!(self.phase, Phase::Handshake(_)) {
            let message = "the peer closed the connection during the TLS handshake";
            return self.fail(ctx, Error::new(ErrorKind::Closed, message));
        }
        self.input.end();
        self.first_request.stop_waiting();
        ctx.fire_user_event(Box::new(TlsEvent::Truncated));
        if self.input.accepts_truncation {
            return ctx.fire_channel_eof();
        }
        // Replies under way are still sent, but without `close_notify`, since the input may be
        // incomplete.
        self.output.withhold_close_notify();
        let message = "the TLS stream ended without close_notify, and may be truncated";
        let cause = io::Error::from(io::ErrorKind::UnexpectedEof);
        let error = Error::with_source(ErrorKind::Decode, message, cause);
        ctx.fire_exception_caught(error.clone());
        ctx.close_with(error);
    }

    /// A peer that has sent everything may close without reading our last records, and its kernel
    /// then resets the connection. That is no error, unless a send failed, which closes the
    /// channel.
    pub(super) fn is_reset_after_close_notify(&self, ctx: &Context, error: &Error) -> bool {
        let cause = error.downcast_ref().map(io::Error::kind);
        self.input.stream == Stream::Closed
            && cause == Some(io::ErrorKind::ConnectionReset)
            && ctx.channel().is_active()
    }
}
