//! An HTTP connection as the pool holds it, and what differs between the versions.

use std::pin::Pin;
use std::sync::Arc;

use nioxide_bootstrap::channel::{EventExecutor, LocalExecutor};

use super::hyper::body::{Body, Incoming};
use super::hyper::client::conn::{TrySendError, http1, http2};
use super::hyper::http::request::Parts;
use super::hyper::{Request, Response};
use super::origin::{check_length, spell_for_http1, spell_for_http2};
use super::terms::Terms;
use super::upload::{RequestBody, Upload};
use crate::{Lease, Poolable, Result};

pub(super) type SendFailure = TrySendError<Request<RequestBody>>;
type Sent = Pin<Box<dyn Future<Output = Result<Response<Incoming>, SendFailure>> + Send>>;

pub(super) enum Connection {
    Http1(http1::SendRequest<RequestBody>),
    Http2 { sender: http2::SendRequest<RequestBody>, terms: Arc<Terms> },
}

impl Connection {
    pub(super) fn send(&mut self, mut head: Parts, body: RequestBody) -> Result<Sent> {
        let length = body.size_hint().exact();
        check_length(&head, length)?;
        Ok(match self {
            Self::Http1(sender) => {
                spell_for_http1(&mut head, length)?;
                Box::pin(sender.try_send_request(Request::from_parts(head, body)))
            }
            Self::Http2 { sender, .. } => {
                spell_for_http2(&mut head)?;
                Box::pin(sender.try_send_request(Request::from_parts(head, body)))
            }
        })
    }

    /// Keeps new requests off a connection that may be dead or is going away. Those under way go on.
    pub(super) fn retire(&self) {
        if let Self::Http2 { terms, .. } = self {
            terms.retire();
        }
    }
}

impl Poolable for Connection {
    fn recycle(&mut self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2 { sender, terms } => !sender.is_closed() && !terms.is_retired(),
        }
    }

    fn share(&self) -> Option<Self> {
        match self {
            Self::Http1(_) => None,
            Self::Http2 { sender, terms } => {
                Some(Self::Http2 { sender: sender.clone(), terms: Arc::clone(terms) })
            }
        }
    }

    fn max_leases(&self) -> usize {
        match self {
            Self::Http1(_) => 1,
            Self::Http2 { terms, .. } => terms.max_streams(),
        }
    }
}

/// Returns a connection whose response is over to the pool, as soon as its upload is over too.
pub(super) fn release(lease: Lease<Connection>, upload: Upload) {
    if let Connection::Http2 { .. } = *lease {
        return upload.finish(lease);
    }
    upload.finish(());
    let Some(event_loop) = lease.channel().event_loop() else { return };
    // On the loop, hyper is not halfway through the poll in which it gave the last bytes.
    if event_loop.in_event_loop() {
        release_when_ready(lease);
    } else {
        // A loop that refuses has shut down, and closed its channels.
        _ = event_loop.as_executor().force_execute(|| release_when_ready(lease));
    }
}

/// The pool closes a connection that has ended instead of turning ready.
fn release_when_ready(mut lease: Lease<Connection>) {
    if lease.recycle() {
        return lease.release();
    }
    let Some(executor) = LocalExecutor::current() else { return };
    _ = executor.spawn(async move {
        if let Connection::Http1(sender) = &mut *lease {
            _ = sender.ready().await;
        }
        lease.release();
    });
}
