//! Opening an HTTP connection for the pool.

use nioxide_bootstrap::Endpoint;
use nioxide_bootstrap::channel::Bytes;
use nioxide_handlers::http::{handshake_http1, handshake_http2};
use nioxide_handlers::tls::TlsHandler;
use nioxide_handlers::tunnel::Tunnel;

use super::Versions;
use super::connection::Connection;
use super::terms::TermsReader;
use crate::pool::error_for;
use crate::{Dialer, Error, ErrorKind, Result};

pub(super) struct Connector {
    versions: Versions,
    tunnel: Option<(Tunnel, Endpoint)>,
}

impl Connector {
    pub(super) fn new(versions: Versions, tunnel: Option<Tunnel>) -> Result<Self> {
        let with_proxy = |tunnel: Tunnel| {
            let (host, port) = tunnel.proxy();
            Endpoint::new(host, port).map(|proxy| (tunnel, proxy))
        };
        Ok(Self { versions, tunnel: tunnel.map(with_proxy).transpose()? })
    }

    pub(super) async fn connect(&self, mut dialer: Dialer) -> Result<Connection> {
        let key = dialer.key().clone();
        if let Some((tunnel, proxy)) = &self.tunnel {
            let (host, port) = (key.endpoint().host(), key.endpoint().port());
            let to_target = tunnel.to(&host.unwrap_or_default(), port.unwrap_or_default())?;
            dialer = dialer.via(proxy.clone()).before_tls(|it| Ok(it.duplex(to_target)));
        }
        // A server may send its settings before it is known here that it speaks HTTP/2.
        let (mut reader, terms) = TermsReader::new();
        let watch = move |bytes: Bytes| {
            reader.read(&bytes);
            bytes
        };
        let mut stream = dialer.bytes(|pipeline| pipeline.map(watch)).await?;
        let is_http2 = match key.is_tls() {
            true => {
                let session = TlsHandler::handshake(&stream.connected().await?).await?;
                session.alpn_protocol() == Some(b"h2")
            }
            false => self.versions == Versions::Http2,
        };
        if is_http2 {
            let channel = stream.connected().await?;
            let sender = handshake_http2(stream).await?;
            // Requests that went ahead of the server's limit would be refused, or wait unseen.
            let terms = terms.await.map_err(|_| {
                let cause = error_for(channel.close_reason());
                Error::with_source(cause.kind(), format!("{key} has not begun HTTP/2"), cause)
            })?;
            Ok(Connection::Http2 { sender, terms })
        } else if self.versions == Versions::Http2 {
            Err(Error::new(ErrorKind::Decode, format!("{key} has not agreed on HTTP/2")))
        } else {
            Ok(Connection::Http1(handshake_http1(stream).await?))
        }
    }
}
