//! What the application learns of a connection's TLS.

use std::sync::Arc;

use nioxide_channel::Error;
use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, CommonState, HandshakeKind, ProtocolVersion};

/// The user events of a [`TlsHandler`](super::TlsHandler). Each keeps its place in the plain text,
/// though it may pass the frames that a paused decoder has yet to cut.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TlsEvent {
    /// The handshake has succeeded. No plain text comes before this.
    Established(TlsSession),
    /// The handshake has failed, timed out, or been cut short by a close.
    HandshakeFailed(Error),
    /// The peer has sent `close_notify`, so the input is whole. The EOF follows.
    PeerClosed,
    /// The stream has ended without `close_notify`, so the input may lack its end.
    Truncated,
}

/// What a handshake has agreed on. Clones are cheap.
#[derive(Clone, Debug)]
pub struct TlsSession(Arc<Terms>);

#[derive(Debug)]
struct Terms {
    server_name: Option<Box<str>>,
    alpn_protocol: Option<Box<[u8]>>,
    peer_certificates: Box<[CertificateDer<'static>]>,
    protocol_version: ProtocolVersion,
    cipher_suite: CipherSuite,
    is_resumed: bool,
}

impl TlsSession {
    /// On a server the name that the client asked for by SNI, in lower case. On a client the name
    /// that it verified.
    pub fn server_name(&self) -> Option<&str> {
        self.0.server_name.as_deref()
    }

    /// The application protocol, such as `b"h2"`, if both sides offered any.
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.0.alpn_protocol.as_deref()
    }

    /// The chain that the peer showed, its own certificate first. Empty for an anonymous client.
    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        &self.0.peer_certificates
    }

    /// The version of TLS.
    pub fn protocol_version(&self) -> ProtocolVersion {
        self.0.protocol_version
    }

    /// The cipher suite.
    pub fn cipher_suite(&self) -> CipherSuite {
        self.0.cipher_suite
    }

    /// Whether it continues an earlier session.
    pub fn is_resumed(&self) -> bool {
        self.0.is_resumed
    }

    /// `None` until the handshake has succeeded.
    pub(super) fn new(state: &CommonState, server_name: Option<Box<str>>) -> Option<Self> {
        if state.is_handshaking() {
            return None;
        }
        Some(Self(Arc::new(Terms {
            server_name,
            alpn_protocol: state.alpn_protocol().map(Box::from),
            peer_certificates: state.peer_certificates().unwrap_or_default().into(),
            protocol_version: state.protocol_version()?,
            cipher_suite: state.negotiated_cipher_suite()?.suite(),
            is_resumed: state.handshake_kind() == Some(HandshakeKind::Resumed),
        })))
    }
}
