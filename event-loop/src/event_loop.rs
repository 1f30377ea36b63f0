//! One I/O loop, whatever its back end.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::counters::Counters;
use crate::sealed::Sealed;
use crate::{EventExecutor, SingleThreadEventExecutor, current};

/// An executor on which channels can be registered.
///
/// Every loop is also an [`EventLoopGroup`](crate::EventLoopGroup) of itself. The trait is sealed.
pub trait EventLoop: EventExecutor + Sealed {
    /// A handle to this loop that does not name its back end.
    fn loop_handle(&self) -> EventLoopHandle;

    /// How many channels are registered. Any thread may ask, even while the loop is busy.
    ///
    /// [`NioTask`](crate::NioTask)s and the sockets of closed channels do not count.
    fn registered_channels(&self) -> usize;
}

/// A handle to a loop of any back end, one pointer in size.
///
/// Handles to the same loop compare equal. They do not keep it running.
#[derive(Clone)]
pub struct EventLoopHandle(Arc<Shared>);

struct Shared {
    executor: SingleThreadEventExecutor,
    counters: Arc<Counters>,
}

impl EventLoopHandle {
    pub(crate) fn new(executor: SingleThreadEventExecutor, counters: Arc<Counters>) -> Self {
        Self(Arc::new(Shared { executor, counters }))
    }

    /// The I/O loop that the calling thread is running.
    pub fn current() -> Option<Self> {
        current::get(|current| current.handle.clone())
    }

    /// The executor that runs this loop.
    #[inline]
    pub fn executor(&self) -> &SingleThreadEventExecutor {
        &self.0.executor
    }
}

impl Sealed for EventLoopHandle {}

impl EventExecutor for EventLoopHandle {
    #[inline]
    fn as_executor(&self) -> &SingleThreadEventExecutor {
        self.executor()
    }
}

impl EventLoop for EventLoopHandle {
    fn loop_handle(&self) -> EventLoopHandle {
        self.clone()
    }

    fn registered_channels(&self) -> usize {
        self.0.counters.channels()
    }
}

impl PartialEq for EventLoopHandle {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.executor() == other.executor()
    }
}

impl Eq for EventLoopHandle {}

impl Hash for EventLoopHandle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.executor().hash(state);
    }
}

impl fmt::Debug for EventLoopHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoopHandle")
            .field("state", &self.state())
            .field("registered_channels", &self.registered_channels())
            .finish()
    }
}
