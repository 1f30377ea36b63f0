//! Opening an HTTP connection for the pool.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_bootstrap::Endpoint;
use nioxide_bootstrap::channel::{
    Bytes, ChannelPromise, LocalExecutor, OutboundContext, OutboundHandler, PromiseFuture, Remote,
};
use nioxide_bootstrap::executor::{Promise, SingleThreadEventExecutor, promise};
use nioxide_handlers::http::{handshake_http1, handshake_http2};
use nioxide_handlers::tls::TlsHandler;
use nioxide_handlers::tunnel::Tunnel;
use parking_lot::Mutex;

use super::Versions;
use super::connection::{Connection, SharedSender};
use crate::{Dialer, Error, ErrorKind, PoolKey, Result};

/// The pool starts a connect for each waiting request, but one HTTP/2 connection serves them all. So
/// of the connects to an origin that may speak it, one goes ahead as a probe, and the others wait.
pub(super) struct Connector {
    versions: Versions,
    tunnel: Option<(Tunnel, Endpoint)>,
    probes: Mutex<HashMap<Place, PromiseFuture<Finding>>>,
    called_off: AtomicU64,
}

/// Each loop has connections of its own.
type Place = (PoolKey, Option<SingleThreadEventExecutor>);

#[derive(Clone)]
enum Finding {
    Http1,
    Http2(SharedSender),
    Failure(Error),
}

/// Dropping it unfinished, as at a timeout, makes one of those who wait the next probe.
struct Probe<'a> {
    connector: &'a Connector,
    place: Place,
    finding: Promise<Finding>,
}

impl Connector {
    pub(super) fn new(versions: Versions, tunnel: Option<Tunnel>) -> Result<Self> {
        let with_proxy = |tunnel: Tunnel| {
            let (host, port) = tunnel.proxy();
            Endpoint::new(host, port).map(|proxy| (tunnel, proxy))
        };
        let tunnel = tunnel.map(with_proxy).transpose()?;
        Ok(Self { versions, tunnel, probes: Mutex::default(), called_off: AtomicU64::new(0) })
    }

    /// How many connects a probe has made needless. The pool takes them for failures.
    pub(super) fn called_off(&self) -> u64 {
        self.called_off.load(Relaxed)
    }

    pub(super) async fn connect(&self, dialer: Dialer) -> Result<Connection> {
        let may_be_shared = match self.versions {
            Versions::Negotiated => is_tls(dialer.key()),
            Versions::Http1 => false,
            Versions::Http2 => true,
        };
        if !may_be_shared {
            return self.dial(dialer).await;
        }
        let place = (dialer.key().clone(), LocalExecutor::current().map(|it| it.handle().clone()));
        let probe = loop {
            match self.begin_probe(&place) {
                Ok(probe) => break probe,
                Err(finding) => match finding.await {
                    Ok(Finding::Http1) => return self.dial(dialer).await,
                    Ok(Finding::Failure(error)) => return Err(error),
                    // The pool has served every waiter with it, so this error reaches nobody.
                    Ok(Finding::Http2(shared)) if shared.is_usable() => {
                        self.called_off.fetch_add(1, Relaxed);
                        return Err(Error::new(ErrorKind::Cancelled, "the connect is not needed"));
                    }
                    Ok(Finding::Http2(_)) | Err(_) => {}
                },
            }
        };
        let connected = self.dial(dialer).await;
        probe.finding.try_complete(Ok(match &connected {
            Ok(Connection::Http1(_)) => Finding::Http1,
            Ok(Connection::Http2(shared)) => Finding::Http2(shared.clone()),
            Err(error) => Finding::Failure(error.clone()),
        }));
        connected
    }

    /// Gives the finding of the probe that is under way, if there is one.
    fn begin_probe(&self, place: &Place) -> Result<Probe<'_>, PromiseFuture<Finding>> {
        let mut probes = self.probes.lock();
        if let Some(finding) = probes.get(place) {
            return Err(finding.clone());
        }
        let (finding, found) = promise();
        probes.insert(place.clone(), found);
        Ok(Probe { connector: self, place: place.clone(), finding })
    }

    async fn dial(&self, mut dialer: Dialer) -> Result<Connection> {
        let key = dialer.key().clone();
        if let Some((tunnel, proxy)) = &self.tunnel {
            let (host, port) = (key.endpoint().host(), key.endpoint().port());
            let to_target = tunnel.to(&host.unwrap_or_default(), port.unwrap_or_default())?;
            let detour = Detour(proxy.clone());
            dialer = dialer.before_tls(|it| Ok(it.outbound(detour).duplex(to_target)));
        }
        let mut stream = dialer.bytes(|pipeline| pipeline).await?;
        let is_http2 = match is_tls(&key) {
            true => {
                let session = TlsHandler::handshake(&stream.connected().await?).await?;
                session.alpn_protocol() == Some(b"h2")
            }
            false => self.versions == Versions::Http2,
        };
        if is_http2 {
            Ok(Connection::Http2(SharedSender::new(handshake_http2(stream).await?)))
        } else if self.versions == Versions::Http2 {
            Err(Error::new(ErrorKind::Decode, format!("{key} has not agreed on HTTP/2")))
        } else {
            Ok(Connection::Http1(handshake_http1(stream).await?))
        }
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        let _finding = self.connector.probes.lock().remove(&self.place);
    }
}

/// Connects to a proxy, in place of the origin that the pool dials.
struct Detour(Endpoint);

impl OutboundHandler for Detour {
    type Write = Bytes;
    type Out = Bytes;

    const LEAVES_BYTES_UNCHANGED: bool = true;
    const IGNORES_FLUSH_AND_READ: bool = true;

    fn connect(
        &mut self,
        ctx: &mut OutboundContext<Self>,
        _: Remote,
        promise: ChannelPromise,
    ) -> Result<()> {
        ctx.forward_connect(Remote::from(&self.0), promise);
        Ok(())
    }

    fn write(
        &mut self,
        ctx: &mut OutboundContext<Self>,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        ctx.forward_write(bytes, promise);
        Ok(())
    }
}

fn is_tls(key: &PoolKey) -> bool {
    PoolKey::new(key.endpoint()).is_ok_and(|plain| plain != *key)
}
