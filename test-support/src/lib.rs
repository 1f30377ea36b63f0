//! What the tests of several crates share.

mod backends;

pub use nioxide_event_loop::Backend;

pub use self::backends::{backends, run_on};
