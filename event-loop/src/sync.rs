//! The primitives of this crate's cross-thread protocols, in one place so that a model checker can
//! compile the same source against its own.

pub(crate) use parking_lot::Mutex;
