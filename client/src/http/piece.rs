//! Counting the pieces of an upload while hyper holds them, since in a gateway they come from peers.

use nioxide_bootstrap::channel::event_loop::Reservation;
use nioxide_bootstrap::channel::{Bytes, pooled_copy};

/// A shorter piece is copied, since it may be a slice of a far larger read buffer.
const SHORTEST_SHARED: usize = 4 << 10;
/// About what a piece takes besides its bytes, with its slot in h2's queue.
const OVERHEAD: usize = 512;

struct Counted {
    data: Bytes,
    _reservation: Option<Reservation>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

/// The same bytes, which count against the running loop's read budget until they are dropped.
pub(super) fn counted(data: Bytes) -> Bytes {
    let data = if data.len() < SHORTEST_SHARED { pooled_copy(&data) } else { data };
    Bytes::from_owner(Counted { _reservation: Reservation::new(data.len() + OVERHEAD), data })
}
