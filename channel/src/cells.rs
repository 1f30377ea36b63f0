//! Small containers that are changed through `&self`.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;

/// A replaceable pointer. It never stays borrowed, so code that calls handlers can use it.
pub(crate) struct Link<T: ?Sized>(Cell<Option<Rc<T>>>);

impl<T: ?Sized> Link<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<Rc<T>> {
        self.look(Option::clone)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.look(Option::is_none)
    }

    #[inline(always)]
    fn look<R>(&self, look: impl FnOnce(&Option<Rc<T>>) -> R) -> R {
        let target = ManuallyDrop::new(self.0.take());
        let seen = look(&target);
        // The cell is still empty, which the compiler cannot tell, and `set` would check.
        mem::forget(self.0.replace(ManuallyDrop::into_inner(target)));
        seen
    }

    pub(crate) fn set(&self, target: Option<Rc<T>>) {
        self.0.set(target);
    }
}

impl<T: ?Sized> Default for Link<T> {
    fn default() -> Self {
        Self(Cell::new(None))
    }
}

/// A FIFO that is one null pointer while empty, as it nearly always is. It never stays borrowed.
#[expect(clippy::box_collection, reason = "the box keeps an empty queue at one word")]
pub(crate) struct Queue<T>(Cell<Option<Box<VecDeque<T>>>>);

impl<T> Queue<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let items = self.0.take();
        let empty = items.is_none();
        self.0.set(items);
        empty
    }

    pub(crate) fn push(&self, item: T) {
        let mut items = self.0.take().unwrap_or_default();
        items.push_back(item);
        self.0.set(Some(items));
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<T> {
        if self.is_empty() { None } else { self.pop_front() }
    }

    #[cold]
    fn pop_front(&self) -> Option<T> {
        let mut items = self.0.take()?;
        let item = items.pop_front();
        self.0.set(Some(items).filter(|items| !items.is_empty()));
        item
    }

    #[inline]
    pub(crate) fn sum(&self, size: impl Fn(&T) -> usize) -> usize {
        if self.is_empty() { 0 } else { self.sum_items(size) }
    }

    #[cold]
    fn sum_items(&self, size: impl Fn(&T) -> usize) -> usize {
        let items = self.0.take();
        let sum = items.iter().flat_map(|items| items.iter()).map(size).sum();
        self.0.set(items);
        sum
    }

    /// Puts `older` in front of what is queued.
    pub(crate) fn prepend(&self, mut older: VecDeque<T>) {
        older.append(&mut self.take_all());
        self.0.set((!older.is_empty()).then(|| Box::new(older)));
    }

    pub(crate) fn take_all(&self) -> VecDeque<T> {
        self.0.take().map(|items| *items).unwrap_or_default()
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Cell::new(None))
    }
}

/// A `T` that costs one word until it is first changed.
pub(crate) struct Rarely<T>(OnceCell<Box<RefCell<T>>>);

impl<T: Default> Rarely<T> {
    pub(crate) fn make(&self) -> RefMut<'_, T> {
        self.0.get_or_init(Box::default).borrow_mut()
    }

    pub(crate) fn is_made(&self) -> bool {
        self.0.get().is_some()
    }

    /// Looks into the value without making it.
    #[inline]
    pub(crate) fn look<R>(&self, look: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        look(&mut *self.0.get()?.borrow_mut())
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
