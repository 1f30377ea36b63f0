//! A type-erased `FnOnce()` that stores a small closure in place. That saves an allocation, which
//! would cost more than the rest of setting a timer or adding a listener.
//!
//! The invariant: `storage` holds one live value of the type that `operations` was made for, and
//! that type fits it in size and alignment. The value leaves exactly once, by `call` or by `drop`.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

/// A closure of up to `WORDS` words in place, or a larger one behind a box.
pub(crate) struct InlineFn<const WORDS: usize> {
    operations: &'static Operations,
    /// In a cell, because the closure may capture one.
    storage: UnsafeCell<MaybeUninit<[usize; WORDS]>>,
    /// Neither `Send` nor `Sync`, since the closure may not be.
    erased: PhantomData<Box<dyn FnOnce()>>,
}

/// Each consumes the value behind the pointer, which must be live and of the matching type.
struct Operations {
    call: unsafe fn(*mut ()),
    drop: unsafe fn(*mut ()),
}

impl<const WORDS: usize> InlineFn<WORDS> {
    #[inline]
    pub(crate) fn new<F: FnOnce() + 'static>(closure: F) -> Self {
        if Self::fits::<F>() { Self::store(closure) } else { Self::store(Box::new(closure)) }
    }

    const fn fits<F>() -> bool {
        size_of::<F>() <= size_of::<[usize; WORDS]>() && align_of::<F>() <= align_of::<usize>()
    }

    #[inline]
    fn store<F: FnOnce() + 'static>(closure: F) -> Self {
        assert!(Self::fits::<F>());
        let mut storage = MaybeUninit::<[usize; WORDS]>::uninit();
        // SAFETY: `F` fits the storage in size and alignment, as just asserted.
        unsafe { storage.as_mut_ptr().cast::<F>().write(closure) };
        let operations = &Operations {
            // SAFETY: the caller passes a live `F`, and does not use it again.
            call: |closure| unsafe { closure.cast::<F>().read()() },
            // SAFETY: as above.
            drop: |closure| unsafe { closure.cast::<F>().drop_in_place() },
        };
        Self { operations, storage: UnsafeCell::new(storage), erased: PhantomData }
    }

    #[inline]
    pub(crate) fn call(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the invariant holds, and `ManuallyDrop` rules out a second use, even on a panic.
        unsafe { (this.operations.call)(this.storage.get().cast()) }
    }
}

impl<const WORDS: usize> Drop for InlineFn<WORDS> {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, and `call`, which would have skipped this, did not happen.
        unsafe { (self.operations.drop)(self.storage.get().cast()) }
    }
}

/// An [`InlineFn`] whose closure is `Send`.
pub(crate) struct SendInlineFn<const WORDS: usize>(InlineFn<WORDS>);

// SAFETY: the only constructor demands a `Send` closure, and the field is private.
unsafe impl<const WORDS: usize> Send for SendInlineFn<WORDS> {}

impl<const WORDS: usize> SendInlineFn<WORDS> {
    #[inline]
    pub(crate) fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        Self(InlineFn::new(closure))
    }

    #[inline]
    pub(crate) fn call(self) {
        self.0.call();
    }
}
