//! The crate, through its public API.

#[cfg(feature = "dns")]
mod dns;
#[cfg(feature = "http")]
mod http;
mod pool;
mod reconnect;
