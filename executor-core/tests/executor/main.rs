//! The crate's tests, through its public API.

mod api;
mod drivers;
mod embedded;
mod futures;
mod groups;
mod listeners;
mod memory;
mod promises;
mod shutdown;
mod support;
mod task_shapes;
mod tasks;
mod timer_model;
mod timers;
mod wake_ups;
