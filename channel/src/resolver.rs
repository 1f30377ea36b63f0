//! Finding the addresses of a host.

use std::sync::Arc;

use nioxide_event_loop::executor::{PromiseCombiner, promise};
use nioxide_event_loop::seam::Address;
use nioxide_event_loop::{PromiseFuture, Result};

/// Some or all of a host's addresses, once they are found.
pub(crate) type Lookup = PromiseFuture<Vec<Address>>;

/// Finds the addresses of a host. It is called on a loop, and must not block.
pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `host` with `port`, best first. The caller cancels the future when it no
    /// longer wants them.
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>>;

    /// The same addresses in parts that arrive on their own, such as one for each family, with the
    /// preferred part first. By default there is one part.
    ///
    /// A connect starts on the first addresses that arrive, after waiting up to 50 ms for a
    /// preferred part. Later ones join the race. It fails only when every part has ended.
    fn resolve_in_parts(&self, host: &str, port: u16) -> Vec<PromiseFuture<Vec<Address>>> {
        vec![self.resolve(host, port)]
    }
}

impl<F> Resolver for F
where
    F: Fn(&str, u16) -> PromiseFuture<Vec<Address>> + Send + Sync + 'static,
{
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>> {
        self(host, port)
    }
}

/// Waits for all the `parts` of [`Resolver::resolve_in_parts`], and gives their addresses in order.
///
/// It fails if there is no address and a part has failed. Cancelling it cancels the parts.
#[must_use]
pub fn join_addresses(mut parts: Vec<PromiseFuture<Vec<Address>>>) -> PromiseFuture<Vec<Address>> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let (mut all, (joined, future)) = (PromiseCombiner::new(), promise());
    let parts: Arc<[Lookup]> = parts.into();
    parts.iter().for_each(|part| all.add(part.clone()));
    let unwanted = Arc::clone(&parts);
    joined.on_cancel(move || unwanted.iter().for_each(|part| _ = part.cancel()));
    all.finish().add_listener(move |outcome: Result<()>| {
        let found = parts.iter().filter_map(|part| part.result()?.ok());
        let addresses: Vec<_> = found.flatten().collect();
        joined.try_complete(match outcome {
            Err(error) if addresses.is_empty() => Err(error),
            _ => Ok(addresses),
        });
    });
    future
}
