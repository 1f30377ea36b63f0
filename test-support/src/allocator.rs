//! Counting what a thread allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// A `#[global_allocator]` that counts per thread, so that a test sees its own loop alone.
#[derive(Debug)]
pub struct CountingAllocator;

impl CountingAllocator {
    /// How often the calling thread has allocated or reallocated.
    pub fn allocations(&self) -> usize {
        ALLOCATIONS.get()
    }

    /// The bytes that the calling thread has allocated, less those that it has freed.
    pub fn bytes(&self) -> isize {
        BYTES.get()
    }
}

// SAFETY: every call goes to the system's allocator unchanged, and counting does not allocate. The
// default `realloc` and `alloc_zeroed` go through these two.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's guarantees are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
