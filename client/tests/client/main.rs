//! The crate, through its public API.

#[cfg(feature = "dns")]
mod dns;
mod pool;
mod reconnect;
