//! The crate, through its public API.

mod pool;
mod reconnect;
