//! What one message leaves to the next, so that neither allocates.

use std::cell::{Cell, RefCell};
use std::mem;

use http::HeaderMap;

use super::fields::MAX_FIELDS;
use super::{Request, Response};

/// The thread's spare parts for messages of one kind.
pub(crate) struct Spare<M> {
    /// A message travels from the decoder to the stage in this, since it is too large to be moved cheaply.
    shell: Cell<Option<Box<M>>>,
    /// With the fields that it had last.
    fields: RefCell<HeaderMap>,
}

pub(crate) trait Recycled: Default + 'static {
    fn with_spare<T>(visit: impl FnOnce(&Spare<Self>) -> T) -> T;
    fn fields_mut(&mut self) -> &mut HeaderMap;

    /// A default message, but for its fields, which are those of an earlier one.
    #[inline(always)]
    fn recycled() -> Box<Self> {
        Self::with_spare(|spare| {
            let mut message = spare.shell.take().unwrap_or_default();
            mem::swap(message.fields_mut(), &mut spare.fields.borrow_mut());
            message
        })
    }

    #[inline(always)]
    fn unbox(mut self: Box<Self>) -> Self {
        let message = mem::take(&mut *self);
        Self::with_spare(|spare| spare.shell.set(Some(self)));
        message
    }

    /// Keeps its fields for the next message of its kind, and leaves others in their place.
    #[inline(always)]
    fn recycle_fields(&mut self) {
        if (1..=2 * MAX_FIELDS).contains(&self.fields_mut().capacity()) {
            Self::with_spare(|spare| mem::swap(self.fields_mut(), &mut spare.fields.borrow_mut()));
        }
    }
}

macro_rules! recycled {
    ($($message:ty),*) => {$(
        impl Recycled for $message {
            #[inline(always)]
            fn with_spare<T>(visit: impl FnOnce(&Spare<Self>) -> T) -> T {
                thread_local! {
                    static SPARE: Spare<$message> =
                        Spare { shell: Cell::new(None), fields: RefCell::default() };
                }
                SPARE.with(visit)
            }

            #[inline(always)]
            fn fields_mut(&mut self) -> &mut HeaderMap {
                self.headers_mut()
            }
        }
    )*};
}

recycled!(Request, Response);

/// An empty map, with the memory of the last response's.
#[inline(always)]
pub(super) fn take_response_fields(empty: &mut HeaderMap) {
    Response::with_spare(|spare| mem::swap(empty, &mut spare.fields.borrow_mut()));
    empty.clear();
}
