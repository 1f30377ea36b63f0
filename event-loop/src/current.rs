//! Which I/O loop, if any, the calling thread is running.

use std::cell::RefCell;
use std::rc::Rc;

use crate::EventLoopHandle;
use crate::seam::SocketBackend;

thread_local! {
    static CURRENT: RefCell<Option<CurrentLoop>> = const { RefCell::new(None) };
}

pub(crate) struct CurrentLoop {
    pub(crate) handle: EventLoopHandle,
    pub(crate) backend: Rc<dyn SocketBackend>,
}

/// A driver sets this when it is built, and clears it when it is dropped.
pub(crate) fn set(current: Option<CurrentLoop>) {
    if let Some(ended) = CURRENT.replace(current) {
        // Its buffers go with it.
        ended.handle.counters().pooled_bytes.set(0);
    }
}

/// `None` also while the thread's locals are being destroyed.
#[inline]
pub(crate) fn get<T>(part: impl FnOnce(&CurrentLoop) -> T) -> Option<T> {
    CURRENT.try_with(|current| current.borrow().as_ref().map(part)).ok().flatten()
}
