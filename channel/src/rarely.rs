//! State that most of its owners never need.

use std::cell::{OnceCell, RefCell, RefMut};

/// A `T` that costs one word until it is first changed.
pub(crate) struct Rarely<T>(OnceCell<Box<RefCell<T>>>);

impl<T: Default> Rarely<T> {
    pub(crate) fn make(&self) -> RefMut<'_, T> {
        self.0.get_or_init(Box::default).borrow_mut()
    }

    /// The value, if it has been made.
    #[inline]
    pub(crate) fn peek(&self) -> Option<RefMut<'_, T>> {
        Some(self.0.get()?.borrow_mut())
    }

    /// Resets the value, and returns what it was, for dropping with nothing borrowed.
    pub(crate) fn take(&self) -> Option<T> {
        Some(self.0.get()?.take())
    }
}

impl<T> Default for Rarely<T> {
    fn default() -> Self {
        Self(OnceCell::new())
    }
}
