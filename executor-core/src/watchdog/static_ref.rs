//! An atomic `Option<&'static T>`, so that a loop can say what it runs without taking a lock.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(super) struct StaticRef<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T: Sync> StaticRef<T> {
    #[inline]
    pub(super) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null or came from a `&'static T` in `set`, whose release this
        // acquires. `T` is `Sync`, and nothing writes through the pointer.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub(super) fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }
}

impl<T> Default for StaticRef<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}
