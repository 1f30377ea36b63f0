//! A queue of closures that lie end to end in one buffer, each as long as what it captures.
//!
//! Most tasks capture a word or two, so several share a cache line, and a whole batch changes
//! hands without being looked at.
//!
//! The invariant: from `front` on, `words` is a sequence of `len` entries. Each is the `Consume`
//! function for some closure type, followed by one live value of that type, padded to whole words.
//! Entries may be moved as plain words, like any Rust value. Each is consumed exactly once.

use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};

/// A longer closure is boxed, which bounds the copying that one push causes.
const MAX_WORDS: usize = 32;

type Word = MaybeUninit<usize>;

/// Removes the first entry, and calls it with the argument or, given none, drops it.
type Consume<A> = unsafe fn(&mut PackedQueue<A>, Option<&A>);

/// Closures that take an `&A`, first in, first out. Its room is reused once it has run empty.
pub(crate) struct PackedQueue<A> {
    words: Vec<Word>,
    front: usize,
    len: usize,
    /// Neither `Send` nor `Sync`, since the closures may not be.
    erased: PhantomData<Box<Erased<A>>>,
}

type Erased<A> = dyn FnOnce(&A);

impl<A> PackedQueue<A> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn push<F: FnOnce(&A) + 'static>(&mut self, closure: F) {
        if size_of::<F>() <= size_of::<[Word; MAX_WORDS]>() && align_of::<F>() <= align_of::<Word>()
        {
            self.push_in_place(closure);
        } else {
            self.push_in_place(Box::new(closure));
        }
    }

    #[inline]
    fn push_in_place<F: FnOnce(&A) + 'static>(&mut self, closure: F) {
        const { assert!(size_of::<Consume<A>>() == size_of::<Word>()) };
        assert!(align_of::<F>() <= align_of::<Word>());
        self.words.reserve(entry_words::<F>());
        let end = self.words.len();
        // SAFETY: there is room for the entry, and both of its parts are aligned, as asserted.
        // A word may be uninitialised, so the padding needs no value.
        unsafe {
            let entry = self.words.as_mut_ptr().add(end);
            entry.cast::<Consume<A>>().write(Self::consume::<F>);
            entry.add(1).cast::<F>().write(closure);
            self.words.set_len(end + entry_words::<F>());
        }
        self.len += 1;
    }

    /// Moves all closures of `other` to the back, in order.
    pub(crate) fn append(&mut self, other: &mut SendPackedQueue<A>) {
        let other = &mut other.0;
        if self.len == 0 {
            // The sendable queue gets an empty buffer, and so no closure that is not `Send`.
            mem::swap(self, other);
        } else {
            self.words.extend_from_slice(&other.words[other.front..]);
            self.len += other.len;
            other.reset();
        }
    }

    /// Calls the first closure, if there is one. It has left the queue even if it panics.
    #[inline]
    pub(crate) fn run_first(&mut self, argument: &A) {
        self.consume_first(Some(argument));
    }

    /// Frees the buffer of an empty queue, if it has grown beyond `bytes`.
    #[inline]
    pub(crate) fn release_above(&mut self, bytes: usize) {
        if self.len == 0 && self.words.capacity() * size_of::<Word>() > bytes {
            self.words = Vec::new();
        }
    }

    #[inline]
    fn consume_first(&mut self, argument: Option<&A>) {
        if let Some(first) = self.words.get(self.front) {
            // SAFETY: an entry begins at `front`, with the function that was made for it.
            unsafe { first.as_ptr().cast::<Consume<A>>().read()(self, argument) }
        }
    }

    /// # Safety
    /// The first entry must hold an `F`.
    unsafe fn consume<F: FnOnce(&A)>(&mut self, argument: Option<&A>) {
        // SAFETY: the value is live, and the queue forgets it before any other code runs.
        let closure = unsafe { self.words.as_ptr().add(self.front + 1).cast::<F>().read() };
        self.front += entry_words::<F>();
        self.len -= 1;
        if self.len == 0 {
            self.reset();
        }
        if let Some(argument) = argument {
            closure(argument);
        }
    }

    /// Forgets entries that have been consumed or moved.
    #[inline]
    fn reset(&mut self) {
        self.words.clear();
        (self.front, self.len) = (0, 0);
    }
}

const fn entry_words<F>() -> usize {
    1 + size_of::<F>().div_ceil(size_of::<Word>())
}

impl<A> Default for PackedQueue<A> {
    fn default() -> Self {
        Self { words: Vec::new(), front: 0, len: 0, erased: PhantomData }
    }
}

impl<A> Drop for PackedQueue<A> {
    fn drop(&mut self) {
        while self.len > 0 {
            self.consume_first(None);
        }
    }
}

/// A [`PackedQueue`] whose closures are all `Send`.
pub(crate) struct SendPackedQueue<A>(PackedQueue<A>);

// SAFETY: closures enter only through `push`, which demands `Send`, and the queue holds no `A`.
unsafe impl<A> Send for SendPackedQueue<A> {}

impl<A> SendPackedQueue<A> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    #[inline]
    pub(crate) fn push(&mut self, closure: impl FnOnce(&A) + Send + 'static) {
        self.0.push(closure);
    }

    pub(crate) fn release_above(&mut self, bytes: usize) {
        self.0.release_above(bytes);
    }
}

impl<A> Default for SendPackedQueue<A> {
    fn default() -> Self {
        Self(PackedQueue::default())
    }
}
