//! What a program that dials out needs beyond one connect.

#![forbid(unsafe_code)]

mod balancer;
#[cfg(feature = "dns")]
pub mod dns;
#[cfg(feature = "http")]
pub mod http;
mod pool;
mod race;
mod reconnect;

pub use nioxide_bootstrap::{self as bootstrap, Error, ErrorKind, Result};

pub use self::balancer::{Balancer, Route};
pub use self::pool::{
    Acquire, Dialer, Lease, LeaseProgress, LocalLease, LocalPool, Pool, PoolBuilder, PoolKey,
    PoolMetrics, Poolable, Upstream, UpstreamEvent, UpstreamHandler,
};
pub use self::reconnect::{
    Call, Multiplexer, PendingWrite, ReconnectingClient, ReconnectingClientBuilder, SendError,
};
