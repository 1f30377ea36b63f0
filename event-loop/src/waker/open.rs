//! The loop's own reference to its waker.

use std::ops::Deref;
use std::sync::Arc;

use super::replaceable::{ReplaceableWaker, Signal};

/// Closes the waker when it is dropped, be that with the running loop or with one that never got
/// a thread. Handles keep the waker itself, but not its descriptor.
pub(crate) struct OpenWaker<S: Signal>(Arc<ReplaceableWaker<S>>);

impl<S: Signal> OpenWaker<S> {
    pub(crate) fn new(target: S) -> Self {
        Self(Arc::new(ReplaceableWaker::new(target)))
    }

    pub(crate) fn for_handles(&self) -> Arc<ReplaceableWaker<S>> {
        self.0.clone()
    }
}

impl<S: Signal> Deref for OpenWaker<S> {
    type Target = ReplaceableWaker<S>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<S: Signal> Drop for OpenWaker<S> {
    fn drop(&mut self) {
        self.0.close();
    }
}
