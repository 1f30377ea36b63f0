//! The settings of both sides, and the stages that follow from them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode, Uri};
use nioxide_channel::Pipeline;

use super::decoder::WebSocketDecoder;
use super::deflate::Agreement;
use super::session::WebSocketSession;
use super::{Message, Outgoing, Role};

type Hook = dyn Fn(&Uri, &HeaderMap) -> Result<(), StatusCode> + Send + Sync;

/// The settings for WebSocket connections, and the ways to begin one. Each setter names its default.
/// Clones are cheap.
///
/// The peer's Close comes as a [`Close`](super::Close) event, and then as an EOF or, if its code tells of a
/// failure, as an error. It is answered when the channel closes, behind the replies in flight.
///
/// Closing the channel sends a Close, with 1001 in a drain, and
/// waits up to 2 s for the peer's. A write behind that Close fails if it is tracked, and is otherwise
/// dropped with a line in the debug log.
#[derive(Clone)]
#[must_use]
pub struct WebSocket {
    max_message_len: usize,
    keep_alive: Option<Duration>,
    pub(super) compression: Compression,
    pub(super) subprotocols: Arc<[String]>,
    pub(super) authorize: Option<Arc<Hook>>,
}

/// Whether permessage-deflate is offered or accepted, and at what cost in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// It is not.
    Off,
    /// Each message is compressed alone, so an idle connection holds nothing for it.
    PerMessage,
    /// A message may refer to earlier ones, which shrinks short and similar messages far more. A connection
    /// then holds about 430 KiB, which count against the read budget.
    WithContext,
}

impl WebSocket {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            max_message_len: 16 << 20,
            keep_alive: Some(Duration::from_secs(30)),
            compression: Compression::Off,
            subprotocols: Arc::default(),
            authorize: None,
        }
    }

    /// The longest message that is read, once it is joined and inflated; 16 MiB. A longer one closes the
    /// connection with 1009.
    pub fn max_message_len(self, max_message_len: usize) -> Self {
        Self { max_message_len, ..self }
    }

    /// After so much silence the peer gets a ping, and after as much again the connection fails; 30 s.
    pub fn keep_alive(self, silence: impl Into<Option<Duration>>) -> Self {
        Self { keep_alive: silence.into(), ..self }
    }

    /// By default it is off. Leave it so where a message mixes secrets with text that others control.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// The subprotocols that this side speaks, best first; none. The one that is agreed on becomes the
    /// channel's attribute [`SUBPROTOCOL`](super::SUBPROTOCOL). With none in common, the connection has none.
    pub fn subprotocols(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { subprotocols: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lets a server refuse a handshake with a status, by its target and its headers.
    ///
    /// `hook` takes the place of the default, which answers 403 if there is an `Origin` that is not the
    /// request's `Host`. That keeps other sites from using a visitor's cookies, so check the origin too.
    pub fn authorize(
        self,
        hook: impl Fn(&Uri, &HeaderMap) -> Result<(), StatusCode> + Send + Sync + 'static,
    ) -> Self {
        Self { authorize: Some(Arc::new(hook)), ..self }
    }

    pub(super) fn add_stages(
        &self,
        pipeline: Pipeline,
        role: Role,
        compression: Option<Agreement>,
    ) -> Pipeline<Message, Outgoing> {
        let mut decoder = WebSocketDecoder::new(role, self.max_message_len);
        let mut session = WebSocketSession::new(role, self.keep_alive);
        decoder.set_compression(compression);
        session.set_compression(compression);
        pipeline.decoder(decoder).duplex(session)
    }
}

impl Default for WebSocket {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket")
            .field("max_message_len", &self.max_message_len)
            .field("keep_alive", &self.keep_alive)
            .field("compression", &self.compression)
            .field("subprotocols", &self.subprotocols)
            .finish_non_exhaustive()
    }
}
