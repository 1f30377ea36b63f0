//! Single-threaded executors, their groups, timers and promises.

mod error;

pub use error::{Error, ErrorKind, Result};
