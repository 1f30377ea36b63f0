//! The `rpc` example's client and server, under more than its story asks of them.

#[path = "../../async/rpc/client.rs"]
mod client;
#[path = "../../async/rpc/frame.rs"]
mod frame;
#[path = "../../async/rpc/server.rs"]
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nioxide_bootstrap::prelude::*;

use crate::support::PATIENCE;

nioxide_test_support::on_each_backend!(calls_share_one_connection_once_the_server_is_found);

fn calls_share_one_connection_once_the_server_is_found(backend: Backend) {
    let (loops, blocking) =
        (IoEventLoopGroup::new(backend, 2).unwrap(), DefaultEventExecutorGroup::new(2).unwrap());
    let (pool, connections) = (blocking.handle().clone(), Arc::new(AtomicUsize::new(0)));
    let counted = connections.clone();
    let bootstrap = ServerBootstrap::with_group(&loops).child_handler(move |pipeline| {
        counted.fetch_add(1, Relaxed);
        server::answer_calls(pipeline, &pool)
    });
    let server = bootstrap.bind("127.0.0.1:0").wait_timeout(PATIENCE).unwrap();

    let (address, lookups) = (server.local_addr().unwrap(), AtomicUsize::new(0));
    let found_at_the_third_try = move |_: &str, _| match lookups.fetch_add(1, Relaxed) {
        ..2 => PromiseFuture::ready(Err(Error::other("not yet"))),
        _ => PromiseFuture::ready(Ok(vec![address.clone()])),
    };
    let bootstrap = Bootstrap::new(&loops).resolver(found_at_the_third_try);
    let client = client::connect(bootstrap, "rpc.test:1".parse().unwrap()).unwrap();

    let call = |number| {
        let (text, reply) = match number % 3 {
            0 => ("primes 100".to_owned(), "25".to_owned()),
            1 => ("sleep 0".to_owned(), "awake".to_owned()),
            _ => (format!("shout call {number}"), format!("CALL {number}")),
        };
        let client = client.clone();
        (loops.spawn(async move { client.call(text, PATIENCE).await }), reply)
    };
    for (answer, reply) in (0..1000).map(call).collect::<Vec<_>>() {
        assert_eq!(answer.wait_timeout(PATIENCE).unwrap().unwrap(), reply);
    }
    assert_eq!(connections.load(Relaxed), 1);
}
