//! The parts of a channel's state that other threads read or change without a lock.
//!
//! Both have models in `loom-tests/tests/models/channels.rs`, so they import only `crate::sync`.

mod flow;
mod lifecycle;

pub(crate) use flow::{Flow, Rank, WaterMarks};
pub(crate) use lifecycle::{AtomicLifecycle, Change, Lifecycle, Phase};
