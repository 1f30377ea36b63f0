//! Many requests under the simulator's faults.

use nioxide_sim::Faults;

use super::*;

#[test]
fn no_response_is_wrong_and_no_post_is_repeated_or_denied() {
    let mut counts = [0; 3];
    let test = |sim: &Sim| {
        let site = Site::new(sim)?;
        site.serve(if sim.seed().is_multiple_of(2) { "h2" } else { "http/1.1" })?;
        let scheme = if sim.seed() % 4 == 1 { "http" } else { "https" };
        let client = site.client().response_timeout(3 * SECOND).max_connections(4);
        let client = client.acquire_timeout(SECOND / 2).build()?;
        let faults = Faults::all().every(SECOND).lasting(SECOND).during(10 * SECOND);
        sim.inject(&faults, [&site.server])?;

        let mut requests = Vec::new();
        for number in 0..100 {
            let method = if number % 2 == 0 { Method::POST } else { Method::PUT };
            let pieces = [Ok(format!("{number:500}").into()), Ok("!".into())];
            let url = format!("{scheme}://server/echo?{number}");
            let sent = client.request(request(method, &url, Pieces::every(SECOND / 20, pieces)));
            requests.push(site.loops.spawn(async {
                Ok::<_, HttpError>(sent.await?.into_body().into_bytes(NO_LIMIT).await)
            }));
            sim.run_for(SECOND / 10)?;
        }
        sim.run_for(300 * SECOND)?;

        let log = site.log.take();
        for (number, request) in requests.into_iter().enumerate() {
            let seen = log.iter().filter(|it| it.ends_with(&format!("?{number}"))).count();
            assert!(seen <= if number % 2 == 0 { 1 } else { 3 }, "{number} was seen {seen} times");
            match request.wait()? {
                Ok(Ok(body)) => {
                    counts[0] += 1;
                    assert_eq!(body, format!("{number:500}!"));
                }
                Err(error) if !error.may_have_been_seen() => {
                    counts[1] += 1;
                    assert_eq!(seen, 0, "{error}");
                }
                Ok(Err(_)) | Err(_) => counts[2] += 1,
            }
        }
        let metrics = client.metrics();
        assert_eq!((metrics.idle, metrics.connecting, metrics.waiting), (0, 0, 0));
        site.get(&client, &format!("{scheme}://server")).map(drop)
    };
    Simulation::new().search(0..16, test).unwrap();
    assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
}
