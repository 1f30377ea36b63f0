//! The primitives of this crate's cross-thread protocols, in one place so that a model checker can
//! substitute its own.

pub(crate) use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};
