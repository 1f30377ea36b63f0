//! What a pool can hold.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};

use futures_io::AsyncBufRead;
use nioxide_bootstrap::channel::{ByteStream, MessageStream, Writer};

/// A connection as its users see it: what a [`Dialer`](crate::Dialer) gives, or a type of your own
/// around that. The pool watches the channel by itself, so most types need no method.
pub trait Poolable: Sized + 'static {
    /// Forgets the last lease, and says whether there may be another. It is called on the
    /// connection's loop when the connection enters the pool, and again when it leaves.
    fn recycle(&mut self) -> bool {
        true
    }

    /// A second handle, if the protocol carries many exchanges at once, as HTTP/2 does. A connection
    /// must give the same answer all its life.
    ///
    /// Such a connection stays in the pool, and each lease has a handle. Dropping one is then the same as
    /// releasing it, no input is stray, and the connection is idle once it has no lease.
    fn share(&self) -> Option<Self> {
        None
    }

    /// How many leases a [shared](Self::share) connection can carry now; any number, and at least one.
    /// Further callers get another connection, or wait as at any limit.
    fn max_leases(&self) -> usize {
        usize::MAX
    }
}

impl<In: 'static, Out: 'static> Poolable for MessageStream<In, Out> {
    fn recycle(&mut self) -> bool {
        pin!(self.recv()).poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }
}

impl Poolable for ByteStream {
    fn recycle(&mut self) -> bool {
        Pin::new(self).poll_fill_buf(&mut Context::from_waker(Waker::noop())).is_pending()
    }
}

impl<M: 'static> Poolable for Writer<M> {}
