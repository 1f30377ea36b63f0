//! The crate, through its public API.

mod balancer;
#[cfg(feature = "dns")]
mod dns;
#[cfg(feature = "http")]
mod http;
mod pool;
mod reconnect;
