//! Real sockets, and callers that run on no loop of the client's.

use nioxide_test_support::PATIENCE;
use tower::ServiceExt;

use super::*;

nioxide_test_support::on_each_backend!(is_a_service_for_tasks_on_other_threads);

fn is_a_service_for_tasks_on_other_threads(backend: Backend) {
    let (loops, callers) =
        (IoEventLoopGroup::new(backend, 2).unwrap(), DefaultEventExecutorGroup::new(2).unwrap());
    for (protocol, most_connections) in [("http/1.1", 9), ("h2", 1)] {
        let server = start_server(&loops, "127.0.0.1:0", Some(protocol), &Log::default()).unwrap();
        let address = server.local_addr().unwrap();
        let resolver = move |_: &str, _| PromiseFuture::ready(Ok(vec![address.clone()]));
        let client = HttpClient::builder(&loops).crypto(crypto()).roots(roots());
        let client = client.resolver(resolver).build().unwrap();

        let converse = |caller| {
            let client = client.clone();
            callers.spawn(async move {
                for round in 0..25 {
                    let text = format!("{caller}.{round} ").repeat(round * 200);
                    let post = request(Method::POST, "https://server/echo", text.clone());
                    let response = client.clone().oneshot(post).await?;
                    assert!(response.into_body().into_bytes(NO_LIMIT).await? == text);
                }
                Ok::<_, Error>(())
            })
        };
        let faulty = client.request(request(Method::POST, "https://server/echo", Panicking));
        let failure = callers.spawn(faulty).wait_timeout(PATIENCE).unwrap().unwrap_err();
        assert_eq!(failure.error().kind(), ErrorKind::Panicked);
        for caller in Vec::from_iter((0..8).map(converse)) {
            caller.wait_timeout(PATIENCE).unwrap().unwrap();
        }
        assert!(client.metrics().opened <= most_connections, "{client:?}");
    }
}

struct Panicking;

impl Body for Panicking {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        panic!("a bug")
    }
}
