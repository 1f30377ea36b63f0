//! The atomics of a shared rate limit, in one place so that the loom models can substitute theirs.

pub(crate) use std::sync::atomic::{AtomicU64, Ordering};
