//! Limiting the rate of a channel's reads and writes.

mod allowance;
mod bucket;
mod handler;
mod input;
mod limit;
mod output;

pub use self::handler::TrafficShaper;
pub(crate) use self::handler::{is_throttling, last_throttled};
pub use self::limit::RateLimit;
