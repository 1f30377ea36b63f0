//! What the tests of several crates share.

mod allocator;
mod backends;
mod temp_dir;

pub use nioxide_event_loop::Backend;

pub use self::allocator::CountingAllocator;
pub use self::backends::{backends, run_on};
pub use self::temp_dir::TempDir;
