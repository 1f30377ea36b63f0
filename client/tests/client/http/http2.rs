//! HTTP/2: one connection for all requests, and the ways in which a server turns them away.

use super::*;

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const STATUS_200: &[u8] = &[0x88];

#[test]
fn a_burst_opens_one_connection_for_http2_and_many_for_http1() {
    for (protocol, version, connections) in
        [("h2", Version::HTTP_2, 1), ("http/1.1", Version::HTTP_11, 12)]
    {
        simulate(|site| {
            site.serve(protocol)?;
            let (client, home) = (site.client().build()?, site.loops.next());
            let burst: Vec<_> =
                (0..12).map(|_| home.spawn(client.get("https://server/drip"))).collect();
            let responses: Vec<_> =
                burst.into_iter().map(|it| it.wait().unwrap().unwrap()).collect();
            assert!(responses.iter().all(|it| it.version() == version));
            assert!(site.sim.elapsed() < 2 * SECOND);
            let metrics = client.metrics();
            assert_eq!((metrics.opened, metrics.failed_connects), (connections, 0));
            Ok(())
        });
    }
}

#[test]
fn a_burst_shares_the_failure_of_its_first_connect_and_outlasts_its_timeout() {
    simulate(|site| {
        let (client, home) =
            (site.client().connect_timeout(4 * SECOND).build()?, site.loops.next());
        let get = || home.spawn(client.get("https://server"));
        for request in [get(), get(), get()] {
            assert_says(request.wait()?.unwrap_err(), "refused");
        }
        site.serve("h2")?;
        site.server.pause();
        let first = get();
        site.sim.run_for(3 * SECOND)?;
        let later = [get(), get()];
        assert_says(first.wait()?.unwrap_err(), "connect_timeout");
        site.server.resume();
        assert!(later.into_iter().all(|it| it.wait().unwrap().is_ok()));
        assert_eq!(client.metrics().opened, 1);
        Ok(())
    });
}

#[test]
fn a_request_that_the_server_has_not_read_is_repeated_whatever_its_method() {
    simulate(|site| {
        site.script(80, async |peer, number, log| {
            let mut peer = Frames::greet(peer).await?;
            let mut requests = 0;
            while let Some(stream) = peer.next_request().await? {
                log.add(format!("{number}.{stream}"));
                requests += 1;
                match (number, requests) {
                    (0, 1) => peer.send(RST_STREAM, 0, stream, &7_u32.to_be_bytes()).await?,
                    (0, 2) => peer.send(GOAWAY, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]).await?,
                    (1, 1) => {
                        peer.send(HEADERS, END_HEADERS, stream, b"\x08\x03103").await?;
                        peer.send(HEADERS, END_HEADERS | END_STREAM, stream, STATUS_200).await?;
                    }
                    (1, 2) => peer.send(RST_STREAM, 0, stream, &2_u32.to_be_bytes()).await?,
                    // It has taken the request, and goes away with no reply.
                    (1, 3) => {
                        return peer.send(GOAWAY, 0, 0, &[0, 0, 0, stream as u8, 0, 0, 0, 0]).await;
                    }
                    (2, 1) => {
                        peer.send(HEADERS, END_HEADERS | END_STREAM, stream, STATUS_200).await?
                    }
                    (2, 2) => return Ok(()),
                    _ => {
                        peer.send(HEADERS, END_HEADERS, stream, STATUS_200).await?;
                        peer.send(RST_STREAM, 0, stream, &[0; 4]).await?;
                    }
                }
            }
            Ok(())
        })?;
        let client = site.client().versions(Versions::Http2).build()?;
        let send = |method| site.send(&client, request(method, "http://server", "body".to_owned()));
        assert_eq!(send(Method::POST)?.status(), 200);
        assert_eq!(site.log.take(), ["0.1", "0.3", "1.1"]);
        assert!(send(Method::PUT).unwrap_err().may_have_been_seen());
        assert!(send(Method::POST).unwrap_err().may_have_been_seen());
        assert_eq!(site.log.take(), ["1.3", "1.5"]);

        send(Method::POST)?;
        // A reset that names no error still cuts the body.
        assert!(send(Method::PUT).map_err(Error::from).and_then(|it| site.text(it)).is_err());
        assert_eq!(site.log.take(), ["2.1", "2.3", "3.1"]);
        Ok(())
    });
}

/// Allows two streams, and answers each request after a second. It goes away after the sixth.
async fn answer_in_pairs(peer: Peer, number: usize, log: Log) -> Result<()> {
    // An unknown setting, and then MAX_CONCURRENT_STREAMS.
    let mut peer = Frames::greet_with(peer, &[3, 3, 0, 0, 0, 9, 0, 3, 0, 0, 0, 2]).await?;
    while let (Some(first), Some(second)) = (peer.next_request().await?, peer.next_request().await?)
    {
        log.add(format!("{number}: {first}, {second}"));
        sleep(SECOND).await?;
        if second == 11 {
            peer.send(GOAWAY, 0, 0, &[0, 0, 0, 11, 0, 0, 0, 0]).await?;
        }
        for stream in [first, second] {
            peer.send(HEADERS, END_HEADERS | END_STREAM, stream, STATUS_200).await?;
        }
    }
    Ok(())
}

fn post_at_once(site: &Site, client: &HttpClient, count: usize) -> Vec<Result<u16, HttpError>> {
    let post = || client.request(request(Method::POST, "http://server", "body".to_owned()));
    let home = site.loops.next();
    let burst: Vec<_> = (0..count).map(|_| home.spawn(post())).collect();
    burst.into_iter().map(|it| Ok(it.wait().unwrap()?.status().as_u16())).collect()
}

#[test]
fn requests_beyond_the_servers_limit_get_further_connections() {
    simulate(|site| {
        site.script(80, answer_in_pairs)?;
        let client = site.client().versions(Versions::Http2).build()?;
        assert!(post_at_once(&site, &client, 6).iter().all(Result::is_ok));
        assert_eq!((site.sim.elapsed().as_secs(), client.metrics().opened), (1, 3));
        Ok(())
    });
}

#[test]
fn the_wait_for_a_stream_is_not_the_servers_silence_and_outlasts_a_goaway() {
    simulate(|site| {
        site.script(80, answer_in_pairs)?;
        let client = site.client().versions(Versions::Http2).max_connections(1);
        let client = client.response_timeout(SECOND * 3 / 2).build()?;
        for outcome in post_at_once(&site, &client, 8) {
            assert_eq!(outcome?, 200);
        }
        assert_eq!(site.log.take(), ["0: 1, 3", "0: 5, 7", "0: 9, 11", "1: 1, 3"]);
        Ok(())
    });
}

#[test]
fn a_request_that_gets_no_stream_in_time_is_not_sent() {
    simulate(|site| {
        site.script(80, answer_in_pairs)?;
        let client = site.client().versions(Versions::Http2).max_connections(1);
        let client = client.acquire_timeout(SECOND / 2).build()?;
        let last = post_at_once(&site, &client, 3).remove(2);
        assert_says(last.unwrap_err(), "(acquire_timeout) (not sent)");
        Ok(())
    });
}

#[test]
fn streams_that_never_end_hold_no_other_request_up() {
    simulate(|site| {
        site.serve("h2")?;
        let (client, home) = (site.client().build()?, site.loops.next());
        let get = |path| home.spawn(client.get(format!("https://server/{path}")));
        let _mute: Vec<_> = (0..300).map(|_| get("mute")).collect();
        get("quick").wait()??;
        assert_eq!((site.sim.elapsed().as_secs(), client.metrics().opened), (0, 4));
        Ok(())
    });
}

#[test]
fn a_server_that_does_not_begin_http2_gets_no_request() {
    simulate(|site| {
        site.script(80, async |peer, number, _| {
            if number == 0 {
                peer.send("HTTP/1.1 400 Bad Request\r\n\r\n").await?;
            }
            sleep(100 * SECOND).await
        })?;
        let client = site.client().versions(Versions::Http2).build()?;
        for words in ["has not begun HTTP/2", "connect_timeout"] {
            let error = post_at_once(&site, &client, 1).remove(0).unwrap_err();
            assert!(!error.may_have_been_seen());
            assert_says(error, words);
        }
        Ok(())
    });
}

struct Frames {
    peer: Peer,
    input: Vec<u8>,
}

impl Frames {
    async fn greet(peer: Peer) -> Result<Self> {
        Self::greet_with(peer, &[]).await
    }

    async fn greet_with(peer: Peer, settings: &[u8]) -> Result<Self> {
        let mut this = Self { peer, input: Vec::new() };
        this.read(24).await?;
        this.send(SETTINGS, 0, 0, settings).await.map(|()| this)
    }

    /// The stream of the next request, once all of that has come.
    async fn next_request(&mut self) -> Result<Option<u32>> {
        while let Some(head) = self.read(9).await? {
            self.read(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize).await?;
            if head[3] <= HEADERS && head[4] & END_STREAM != 0 {
                return Ok(Some(u32::from_be_bytes(head[5..].try_into().unwrap())));
            }
        }
        Ok(None)
    }

    async fn read(&mut self, len: usize) -> Result<Option<Vec<u8>>> {
        while self.input.len() < len {
            let Some(more) = self.peer.recv().await? else { return Ok(None) };
            self.input.extend(more);
        }
        Ok(Some(self.input.drain(..len).collect()))
    }

    async fn send(&self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Result<()> {
        let head = [0, 0, payload.len() as u8, kind, flags];
        Ok(self.peer.send([&head[..], &stream.to_be_bytes(), payload].concat()).await?)
    }
}
