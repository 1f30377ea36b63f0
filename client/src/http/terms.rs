//! How many requests an HTTP/2 server takes on a connection, which hyper does not tell.
//!
//! hyper would queue further requests by itself. There they would have no limit, and could not be told
//! from those that the server has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use nioxide_bootstrap::channel::PromiseFuture;
use nioxide_bootstrap::executor::{Promise, promise};

/// So many unread responses cannot use up the connection's window, and so stall no other.
const MAX_STREAMS: usize = 100;

const HEADER_LEN: usize = 9;
const SETTING_LEN: usize = 6;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const MAX_CONCURRENT_STREAMS: u8 = 3;

/// Its atomics order nothing. A request that misses a change is refused, and repeated.
pub(super) struct Terms {
    max_streams: AtomicUsize,
    is_retired: AtomicBool,
}

/// Follows the server's frames, and leaves validating them to hyper.
pub(super) struct TermsReader {
    terms: Arc<Terms>,
    /// It is completed at the end of the first settings.
    first: Option<Promise<Arc<Terms>>>,
    awaited: Awaited,
    /// The start of a header or a setting.
    partial: Vec<u8>,
}

/// With the bytes that are left of the frame.
#[derive(Clone, Copy)]
enum Awaited {
    Header,
    Setting(usize),
    Payload(usize),
    /// The stream is not HTTP/2.
    Nothing,
}

impl Terms {
    pub(super) fn max_streams(&self) -> usize {
        self.max_streams.load(Relaxed)
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    /// The connection is to get no new request.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }
}

impl TermsReader {
    /// The future fails if the reader is dropped before the server has sent its settings.
    pub(super) fn new() -> (Self, PromiseFuture<Arc<Terms>>) {
        let terms = Arc::new(Terms { max_streams: MAX_STREAMS.into(), is_retired: false.into() });
        let (first, known) = promise();
        (Self { terms, first: Some(first), awaited: Awaited::Header, partial: Vec::new() }, known)
    }

    pub(super) fn read(&mut self, mut bytes: &[u8]) {
        while let Some(next) = self.step(&mut bytes) {
            self.awaited = next;
        }
    }

    /// `None` once it needs more bytes.
    fn step(&mut self, bytes: &mut &[u8]) -> Option<Awaited> {
        Some(match self.awaited {
            Awaited::Header => {
                let [high, middle, low, kind, ..] = self.gather::<HEADER_LEN>(bytes)?;
                let len = u32::from_be_bytes([0, high, middle, low]) as usize;
                if kind == GOAWAY {
                    self.terms.retire();
                }
                match kind {
                    SETTINGS => Awaited::Setting(len),
                    _ if self.first.is_some() => Awaited::Nothing,
                    _ => Awaited::Payload(len),
                }
            }
            Awaited::Setting(left @ ..SETTING_LEN) => {
                if let Some(first) = self.first.take() {
                    first.try_complete(Ok(Arc::clone(&self.terms)));
                }
                Awaited::Payload(left)
            }
            Awaited::Setting(left) => {
                if let [0, MAX_CONCURRENT_STREAMS, value @ ..] =
                    self.gather::<SETTING_LEN>(bytes)?
                {
                    let limit = u32::from_be_bytes(value) as usize;
                    self.terms.max_streams.store(limit.min(MAX_STREAMS), Relaxed);
                }
                Awaited::Setting(left - SETTING_LEN)
            }
            Awaited::Payload(0) => Awaited::Header,
            Awaited::Payload(_) if bytes.is_empty() => return None,
            Awaited::Payload(left) => {
                Awaited::Payload(left - bytes.split_off(..left.min(bytes.len()))?.len())
            }
            Awaited::Nothing => return None,
        })
    }

    fn gather<const N: usize>(&mut self, bytes: &mut &[u8]) -> Option<[u8; N]> {
        self.partial.extend(bytes.split_off(..bytes.len().min(N - self.partial.len()))?);
        let whole = self.partial[..].try_into().ok()?;
        self.partial.clear();
        Some(whole)
    }
}
