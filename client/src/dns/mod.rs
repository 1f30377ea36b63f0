//! A DNS resolver that runs on the loops, with no thread of its own. It needs the `dns` feature.
//!
//! ```
//! use nioxide_bootstrap::prelude::*;
//! use nioxide_client::dns::{DnsConfig, DnsResolver};
//!
//! fn client(group: &NioEventLoopGroup) -> Result<Bootstrap> {
//!     let dns = DnsResolver::new(group, DnsConfig::system()?)?;
//!     Ok(Bootstrap::new(group).resolver(dns))
//! }
//! ```

// From the top down: `resolver` takes calls, and `lookups` lets callers share the work or the
// `cache`. `search` tries a host's names, `servers` asks each server in turn, and `exchange` asks one.
mod answer;
mod cache;
mod config;
mod exchange;
mod hosts;
mod lookups;
mod resolver;
mod search;
mod servers;

pub use self::config::DnsConfig;
pub use self::resolver::DnsResolver;
