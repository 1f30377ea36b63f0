//! The far end of an embedded channel.

use std::io::{Read, Write};
use std::iter;

use nioxide_bootstrap::prelude::*;
use nioxide_channel::EmbeddedChannel;
use nioxide_handlers::tls::{TlsEvent, TlsHandler, TlsSession};

use super::pki::{client_config, connection, server_handler};

pub(super) struct Peer {
    pub(super) tls: rustls::Connection,
    /// The plain text that has come.
    pub(super) heard: Vec<u8>,
    pub(super) has_close_notify: bool,
    pub(super) failure: Option<rustls::Error>,
}

impl Peer {
    pub(super) fn new(tls: impl Into<rustls::Connection>) -> Self {
        let mut tls = tls.into();
        tls.set_buffer_limit(None);
        Self { tls, heard: Vec::new(), has_close_notify: false, failure: None }
    }

    pub(super) fn client() -> Self {
        Self::new(connection(client_config(), "localhost"))
    }

    /// All that it has to send, with a record of `plaintext` if there is any.
    pub(super) fn records(&mut self, plaintext: impl AsRef<[u8]>) -> Vec<u8> {
        self.tls.writer().write_all(plaintext.as_ref()).unwrap();
        let mut records = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).unwrap();
        }
        records
    }

    pub(super) fn close_notify(&mut self) -> Vec<u8> {
        self.tls.send_close_notify();
        self.records("")
    }

    /// Takes what `channel` has sent, and returns the number of records in it.
    pub(super) fn listen<I: 'static, O: 'static>(&mut self, to: &EmbeddedChannel<I, O>) -> usize {
        let sent = to.read_outbound();
        let mut rest = &sent[..];
        while !rest.is_empty() && self.failure.is_none() {
            assert_ne!(self.tls.read_tls(&mut rest).unwrap(), 0, "bytes follow close_notify");
            self.failure = self.tls.process_new_packets().err();
            self.has_close_notify = self.tls.reader().read_to_end(&mut self.heard).is_ok();
        }
        let next = |&at: &usize| {
            Some(at + 5 + usize::from(u16::from_be_bytes([*sent.get(at + 3)?, sent[at + 4]])))
        };
        iter::successors(Some(0), next).count() - 1
    }

    /// Talks until it has nothing more to say, in reads of `len` bytes.
    pub(super) fn talk_in<I: 'static, O: 'static>(
        &mut self,
        to: &EmbeddedChannel<I, O>,
        len: usize,
    ) {
        self.listen(to);
        while self.tls.wants_write() {
            self.records("").chunks(len).for_each(|read| to.write_inbound(read.to_vec()));
            self.listen(to);
        }
    }

    pub(super) fn talk<I: 'static, O: 'static>(&mut self, to: &EmbeddedChannel<I, O>) {
        self.talk_in(to, usize::MAX);
    }

    pub(super) fn take_heard(&mut self) -> String {
        String::from_utf8(std::mem::take(&mut self.heard)).unwrap()
    }
}

pub(super) fn secured(tls: TlsHandler) -> EmbeddedChannel<Bytes, Bytes> {
    EmbeddedChannel::new(|pipeline| pipeline.duplex(tls))
}

/// A server with the stages of `rest`, and its client, after their handshake.
pub(super) fn established<P: IntoPipeline>(
    rest: impl FnOnce(Pipeline) -> P,
) -> (EmbeddedChannel<P::In, P::Out>, Peer) {
    let channel = EmbeddedChannel::new(|pipeline| rest(pipeline.duplex(server_handler())));
    let mut peer = Peer::client();
    peer.talk(&channel);
    session_of(&channel);
    (channel, peer)
}

pub(super) fn echo(pipeline: Pipeline) -> Pipeline<Infallible> {
    pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes))
}

pub(super) fn next_event<I: 'static, O: 'static>(of: &EmbeddedChannel<I, O>) -> Option<TlsEvent> {
    Some(*of.read_user_event()?.downcast().unwrap())
}

#[track_caller]
pub(super) fn session_of<I: 'static, O: 'static>(channel: &EmbeddedChannel<I, O>) -> TlsSession {
    match next_event(channel) {
        Some(TlsEvent::Established(session)) => session,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub(super) fn assert_closed_for<I: 'static, O: 'static>(it: &EmbeddedChannel<I, O>, words: &str) {
    assert!(!it.channel().is_open());
    let reason = it.channel().close_reason().unwrap().to_string();
    assert!(reason.contains(words), "{reason:?} does not say {words:?}");
}

/// Keeps every error, as a careless handler would, and answers it.
pub(super) struct Stubborn;

impl InboundHandler for Stubborn {
    type In = Bytes;
    type Next = Bytes;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        ctx.fire_channel_read(bytes);
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, _: Error) -> Result<()> {
        _ = ctx.write_and_flush("sorry");
        Ok(())
    }
}
