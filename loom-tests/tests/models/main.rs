//! Loom models of the shipped source. `docs/concurrency.md` gives the argument that each checks.

// The resolver names the layer below it, for which this crate stands in.
extern crate self as nioxide_channel;

use std::net::SocketAddr as Address;

use modelled_core::{self as executor, Error, ErrorKind, PromiseFuture, Result};

#[allow(dead_code, unreachable_pub, reason = "the crates that own these files use the rest")]
mod shipped;
mod support;
#[path = "../../src/sync.rs"]
mod sync;

mod channels;
mod harness;
mod historic;
mod promises;
mod rates;
mod rebuild;
mod resolver;
mod states;
mod timers;
mod wake_up;
mod watchdog;

trait Resolver {
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>>;
}
