//! The HTTP client. Most tests run in the simulator, against servers that follow a script.

mod faults;
mod http1;
mod http2;
mod sockets;

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{self, Poll, ready};
use std::time::Duration;

use nioxide_bootstrap::executor::Sleep;
use nioxide_bootstrap::prelude::*;
use nioxide_client::LeaseProgress;
use nioxide_client::http::hyper::body::{Body, Frame, Incoming};
use nioxide_client::http::hyper::{Method, Request, Response, Version};
use nioxide_client::http::{HttpClient, HttpClientBuilder, HttpError, ResponseBody, Versions};
use nioxide_handlers::http::HttpServer;
use nioxide_handlers::tls::TlsHandler;
use nioxide_sim::{Host, Link, Sim, Simulation};
use rustls::pki_types::CertificateDer;
use rustls::{RootCertStore, ServerConfig};

const SECOND: Duration = Duration::from_secs(1);
const NO_LIMIT: usize = usize::MAX;

type Peer = MessageStream<Bytes, Bytes>;

/// Its signatures are all of one length, so that runs can be replayed.
static IDENTITY: LazyLock<(CertificateDer, rcgen::KeyPair)> = LazyLock::new(|| {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let names = ["server", "localhost", "::1"].map(String::from);
    let mut parameters = rcgen::CertificateParams::new(names).unwrap();
    parameters.serial_number = Some(1.into());
    (parameters.self_signed(&key).unwrap().into(), key)
});

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add(IDENTITY.0.clone()).unwrap();
    roots
}

fn tls_with(protocol: &str) -> Arc<ServerConfig> {
    let key = IDENTITY.1.serialize_der().try_into().unwrap();
    let builder =
        ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(vec![IDENTITY.0.clone()], key).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config)
}

fn simulate(test: impl Fn(Site) -> Result<()>) {
    Simulation::new().search(0..4, |sim| test(Site::new(sim)?)).unwrap();
}

/// What a server has seen.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

struct Site {
    sim: Sim,
    server: Host,
    own: Host,
    workers: RefCell<Vec<IoEventLoopGroup>>,
    loops: IoEventLoopGroup,
    log: Log,
}

impl Site {
    fn new(sim: &Sim) -> Result<Self> {
        let (server, own) = (sim.host("server")?, sim.host("client")?);
        let (workers, log) = Default::default();
        Ok(Self { sim: sim.clone(), server, loops: own.group(2)?, own, workers, log })
    }

    fn client(&self) -> HttpClientBuilder {
        HttpClient::builder(&self.loops).crypto(crypto()).roots(roots())
    }

    /// Runs `script` for each connection to `port`, with its number from 0.
    fn script(
        &self,
        port: u16,
        script: impl AsyncFn(Peer, usize, Log) -> Result<()> + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let (workers, log, numbers) = (self.server.group(1)?, self.log.clone(), Mutex::new(0..));
        let server = ServerBootstrap::with_group(&workers).child_handler(move |pipeline| {
            let (number, log) = (numbers.lock().unwrap().next().unwrap(), log.clone());
            pipeline.with_messages(async move |peer| script(peer, number, log).await)
        });
        self.workers.borrow_mut().push(workers);
        server.bind(("::", port)).wait().map(drop)
    }

    /// Serves [`answer`] in plain text on port 80, and in TLS with `protocol` on port 443.
    fn serve(&self, protocol: &'static str) -> Result<()> {
        let log = self.log.clone();
        self.server.boot(move |host| {
            let workers = host.group(1)?;
            start_server(&workers, "[::]:80", None, &log)?;
            start_server(&workers, "[::]:443", Some(protocol), &log).map(|_| workers)
        })
    }

    fn send(
        &self,
        client: &HttpClient,
        request: Request<
            impl Body<Error: std::error::Error + Send + Sync + 'static> + Send + 'static,
        >,
    ) -> Result<Response<ResponseBody>, HttpError> {
        self.sim.block_on(client.request(request)).unwrap()
    }

    fn text(&self, response: Response<ResponseBody>) -> Result<String> {
        let body = self.sim.block_on(response.into_body().into_bytes(NO_LIMIT))??;
        Ok(String::from_utf8(body.into())?)
    }

    fn get(&self, client: &HttpClient, url: &str) -> Result<String> {
        self.text(self.sim.block_on(client.get(url))??)
    }
}

fn start_server(
    group: &IoEventLoopGroup,
    address: &str,
    protocol: Option<&str>,
    log: &Log,
) -> Result<Server> {
    let (tls, log) = (protocol.map(tls_with), log.clone());
    let server = ServerBootstrap::with_group(group).child_handler(move |mut pipeline| {
        if let Some(config) = &tls {
            pipeline = pipeline.duplex(TlsHandler::server(Arc::clone(config)));
        }
        let log = log.clone();
        HttpServer::new().serve(pipeline, tower::service_fn(move |it| answer(it, log.clone())))
    });
    server.bind(address).wait()
}

/// Logs the request, and answers by its path.
async fn answer(request: Request<Incoming>, log: Log) -> Result<Response<Pieces>> {
    let (head, mut body) = request.into_parts();
    let host = head.headers.get("host").map(|it| it.to_str().unwrap());
    let host = host.or(head.uri.authority().map(|it| it.as_str())).unwrap();
    let line = format!("{} {host} {}", head.method, head.uri.path_and_query().unwrap());
    log.add(&line);
    let mut upload = Vec::new();
    while let Some(frame) = std::future::poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
        upload.extend_from_slice(frame.map_err(Error::other)?.data_ref().unwrap());
    }
    Ok(Response::new(match head.uri.path() {
        "/echo" => Pieces::every(Duration::ZERO, [Ok(upload.into())]),
        "/drip" => Pieces::every(SECOND, (0..10).map(|_| Ok("x".into()))),
        "/stall" => Pieces::every(100 * SECOND, [Ok("x".into())]),
        "/cut" => Pieces::every(SECOND, [Ok("x".into()), Err(Error::other("no more"))]),
        "/mute" => std::future::pending().await,
        _ => Pieces::every(Duration::ZERO, [Ok(line.into())]),
    }))
}

/// A body of unknown length, with a pause before each piece.
struct Pieces {
    rest: std::vec::IntoIter<Result<Bytes>>,
    pause: Duration,
    next: Option<Sleep>,
}

impl Pieces {
    fn every(pause: Duration, pieces: impl IntoIterator<Item = Result<Bytes>>) -> Self {
        Self { rest: Vec::from_iter(pieces).into_iter(), pause, next: None }
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let pause = self.pause;
        if self.rest.len() > 0 && !pause.is_zero() {
            ready!(Pin::new(self.next.get_or_insert_with(|| sleep(pause))).poll(cx))?;
            self.next = None;
        }
        Poll::Ready(self.rest.next().map(|piece| piece.map(Frame::data)))
    }
}

fn request<B>(method: Method, url: &str, body: B) -> Request<B> {
    Request::builder().method(method).uri(url).body(body).unwrap()
}

/// Reads until the input so far ends with `end`.
async fn read_to(peer: &mut Peer, end: &str) -> Result<String> {
    let mut input = Vec::new();
    while !input.ends_with(end.as_bytes()) {
        input.extend(peer.recv().await?.ok_or_else(|| Error::other("the client has closed"))?);
    }
    Ok(String::from_utf8_lossy(&input).into())
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

/// Runs `test` with a client and the start of a URL, for each version of HTTP with and without TLS.
fn in_each_version(test: impl Fn(&Site, HttpClientBuilder, &str) -> Result<()>) {
    for (protocol, versions, origin) in [
        ("http/1.1", Versions::Negotiated, "http://server"),
        ("http/1.1", Versions::Negotiated, "https://server"),
        ("h2", Versions::Http2, "http://server"),
        ("h2", Versions::Negotiated, "https://server"),
    ] {
        let run = |sim: &Sim| {
            let site = Site::new(sim)?;
            site.serve(protocol)?;
            test(&site, site.client().versions(versions), origin)
        };
        Simulation::new()
            .search(0..2, run)
            .unwrap_or_else(|it| panic!("{protocol} {origin}: {it}"));
    }
}

#[test]
fn requests_in_a_row_use_one_connection() {
    in_each_version(|site, client, origin| {
        let client = client.build()?;
        for (rest, target) in [("", "/"), ("?a=b", "/?a=b"), ("//x?#part", "//x?")] {
            assert_eq!(
                site.get(&client, &format!("{origin}{rest}"))?,
                format!("GET server {target}")
            );
        }
        let named = Request::get(origin).header("host", "other").version(Version::HTTP_3);
        assert_eq!(
            site.text(site.send(&client, named.body(String::new()).unwrap())?)?,
            "GET other /"
        );
        drop(site.send(&client, request(Method::HEAD, origin, String::new()))?);

        let (url, large) = (format!("{origin}/echo"), "large".repeat(60_000));
        assert!(
            site.text(site.send(&client, request(Method::PUT, &url, large.clone()))?)? == large
        );
        assert_eq!(client.metrics().opened, 1);
        Ok(())
    });
}

#[test]
fn a_body_is_sent_whole_or_refused() {
    in_each_version(|site, client, origin| {
        let (client, url) = (client.build()?, format!("{origin}/echo"));
        let streamed = || Pieces::every(Duration::ZERO, [Ok("query".into())]);
        assert_eq!(
            site.text(site.send(&client, request(Method::GET, &url, streamed()))?)?,
            "query"
        );

        match site
            .send(&client, Request::put(&url).version(Version::HTTP_10).body(streamed()).unwrap())
        {
            Ok(response) => assert_eq!(site.text(response)?, "query"),
            Err(error) => assert_says(error, "needs a Content-Length (not sent)"),
        }
        for (length, body) in [("2", "four"), ("9", "four"), ("1", ""), ("many", "four")] {
            let put = Request::put(&url).header("content-length", length).body(body.to_owned());
            assert_says(site.send(&client, put.unwrap()).unwrap_err(), "Content-Length (not sent)");
        }
        Ok(())
    });
}

#[test]
fn a_streamed_body_is_held_to_its_length() {
    in_each_version(|site, client, origin| {
        let (client, url) = (client.build()?, format!("{origin}/echo"));
        let put = |length: u64| {
            let body = Pieces::every(SECOND, ["ab", "cd", ""].map(|it| Ok(it.into())));
            let put = Request::put(&url).header("content-length", length).body(body).unwrap();
            site.text(site.send(&client, put)?)
        };
        for wrong in [1, 2, 3, 5] {
            assert!(put(wrong).is_err(), "{wrong}");
        }
        assert_eq!([put(4)?, put(0)?], ["abcd", "abcd"]);
        Ok(())
    });
}

#[test]
fn only_the_servers_silence_counts_toward_the_response_timeout() {
    in_each_version(|site, client, origin| {
        let (client, sim) = (client.response_timeout(2 * SECOND).build()?, &site.sim);
        assert_eq!(site.get(&client, &format!("{origin}/drip"))?.len(), 10);
        let slow = Pieces::every(10 * SECOND, [Ok("a".into()), Ok("b".into())]);
        let response =
            site.send(&client, request(Method::POST, &format!("{origin}/echo"), slow))?;
        sim.run_for(10 * SECOND)?;
        assert_eq!(site.text(response)?, "ab");

        for path in ["/mute", "/stall"] {
            let start = sim.elapsed();
            let error = site.get(&client, &format!("{origin}{path}")).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
            assert!((2 * SECOND..SECOND * 26 / 10).contains(&(sim.elapsed() - start)));
        }
        // Neither was repeated, and neither connection was used again.
        site.get(&client, origin)?;
        sim.run_for(SECOND)?;
        let metrics = client.metrics();
        assert_eq!((site.log.take().len(), metrics.opened, metrics.open), (5, 3, 1));
        Ok(())
    });
}

#[test]
fn a_slow_upload_of_one_large_piece_is_progress() {
    in_each_version(|site, client, origin| {
        site.sim.set_link(&site.own, &site.server, Link::new().bandwidth(200_000))?;
        let client = client.response_timeout(5 * SECOND).build()?;
        site.send(&client, request(Method::POST, origin, "x".repeat(1_600_000)))?;
        assert!(site.sim.elapsed() > 7 * SECOND);
        Ok(())
    });
}

#[test]
fn the_total_timeout_covers_the_body() {
    in_each_version(|site, client, origin| {
        let client = client.total_timeout(SECOND * 7 / 2).build()?;
        assert_says(site.get(&client, &format!("{origin}/drip")).unwrap_err(), "total_timeout");
        let error = site.sim.block_on(client.get(format!("{origin}/mute")))?.unwrap_err();
        assert_says(error, "(total_timeout) (may have been seen)");
        assert_eq!(site.sim.elapsed().as_secs(), 7);
        Ok(())
    });
}

#[test]
fn a_body_that_fails_on_either_side_is_an_error() {
    in_each_version(|site, client, origin| {
        let client = client.build()?;
        let mut body = site.sim.block_on(client.get(format!("{origin}/cut")))??.into_body();
        assert_eq!(site.sim.block_on(body.chunk())??.unwrap(), "x");
        (0..2).for_each(|_| assert!(site.sim.block_on(body.chunk()).unwrap().is_err()));
        assert!(!body.is_end_stream());

        let broken = Pieces::every(SECOND, [Ok("a".into()), Err(Error::other("bad disk"))]);
        let error = site.send(&client, request(Method::PUT, origin, broken)).unwrap_err();
        assert_says(error, "bad disk (may have been seen)");
        assert_eq!(site.log.take().len(), 2);
        Ok(())
    });
}

#[test]
fn a_body_is_collected_only_up_to_its_limit() {
    in_each_version(|site, client, origin| {
        let client = client.build()?;
        let collect = |limit| {
            let response = site.sim.block_on(client.get(format!("{origin}/drip")))??;
            site.sim.block_on(response.into_body().into_bytes(limit))?
        };
        assert_eq!(collect(3).unwrap_err().kind(), ErrorKind::LimitExceeded);
        assert_eq!(site.sim.elapsed().as_secs(), 4);
        assert_eq!(collect(10)?.len(), 10);
        Ok(())
    });
}

#[test]
fn a_shutdown_of_the_loops_fails_what_is_under_way() {
    in_each_version(|site, client, origin| {
        let (client, caller) = (client.build()?, site.own.group(1)?);
        let response = site.sim.block_on(client.get(format!("{origin}/drip")))??;
        let waiting = caller.spawn(client.get(format!("{origin}/mute")));
        site.sim.run_for(2 * SECOND)?;
        site.loops.shutdown().wait()?;
        let errors = [site.text(response).unwrap_err(), waiting.wait()?.unwrap_err().into()];
        for error in errors {
            assert!(matches!(error.kind(), ErrorKind::Closed | ErrorKind::Shutdown), "{error:?}");
        }
        assert!(!site.sim.block_on(client.get(origin))?.unwrap_err().may_have_been_seen());
        Ok(())
    });
}

#[test]
fn a_response_outlasts_its_client() {
    in_each_version(|site, client, origin| {
        let response = site.sim.block_on(client.build()?.get(format!("{origin}/drip")))??;
        assert_eq!(site.text(response)?.len(), 10);
        Ok(())
    });
}

#[test]
fn an_ipv6_literal_has_brackets_in_host_and_none_for_tls() {
    for protocol in ["http/1.1", "h2"] {
        simulate(|site| {
            start_server(&site.loops, "[::1]:8443", Some(protocol), &site.log)?;
            let client = site.client().build()?;
            assert_eq!(site.get(&client, "https://[::1]:8443/")?, "GET [::1]:8443 /");
            Ok(())
        });
    }
}

#[test]
fn a_tunnel_gets_names_unresolved_and_literals_in_brackets() {
    simulate(|site| {
        let workers = site.server.group(1)?;
        start_server(&workers, "127.0.0.1:1", Some("h2"), &site.log)?;
        start_server(&workers, "127.0.0.1:2", None, &site.log)?;
        site.script(3128, async |mut peer, number, log| {
            log.add(read_to(&mut peer, "\r\n\r\n").await?.lines().next().unwrap());
            let (writer, home) = (peer.writer().clone(), peer.channel().event_loop().unwrap());
            let target = Bootstrap::new(&home)
                .connect_with(("127.0.0.1", 1 + number as u16 / 2), |it| {
                    it.on_read(move |_, bytes| Ok(writer.write_and_flush(bytes)?))
                });
            let target = target.await?;
            peer.send("HTTP/1.1 200 OK\r\n\r\n").await?;
            while let Some(bytes) = peer.recv().await? {
                target.send(bytes).await?;
            }
            Ok(())
        })?;
        let proxy = Address::from(std::net::SocketAddr::from((site.server.ipv4(), 3128)));
        let only_the_proxy = move |name: &str, _| {
            assert_eq!(name, "proxy.test");
            PromiseFuture::ready(Ok(vec![proxy.clone()]))
        };
        let tunnel = nioxide_handlers::tunnel::Tunnel::http("proxy.test", 3128);
        let client = site.client().tunnel(tunnel).resolver(only_the_proxy).build()?;
        for url in ["https://[::1]", "https://localhost:444", "http://far.test", "http://far.test"]
        {
            site.get(&client, url)?;
        }
        let expected = [
            "CONNECT [::1]:443 HTTP/1.1",
            "GET [::1] /",
            "CONNECT localhost:444 HTTP/1.1",
            "GET localhost:444 /",
            "CONNECT far.test:80 HTTP/1.1",
            "GET far.test /",
            "GET far.test /",
        ];
        assert_eq!(site.log.take(), expected);
        Ok(())
    });
}

#[test]
fn what_fails_before_a_connection_is_not_sent() {
    simulate(|site| {
        site.serve("http/1.1")?;
        site.sim.set_name("impostor", [&site.server])?;
        let client = site.client().build()?;
        let distrustful = site.client().roots(RootCertStore::empty()).build()?;
        let plain = HttpClient::builder(&site.loops).build()?;
        let modern = site.client().versions(Versions::Http2).build()?;
        for (client, url, words) in [
            (&client, "http://server:81", "refused"),
            (&client, "http://nowhere", "nowhere"),
            (&client, "https://impostor", "not valid for name"),
            (&distrustful, "https://server", "UnknownIssuer"),
            (&plain, "https://server", "crypto provider"),
            (&modern, "https://server", "NoApplicationProtocol"),
            (&client, "not a URL", "invalid URL"),
            (&client, "/relative", "http://"),
            (&client, "ftp://server", "http://"),
            (&client, "http://server:65616", "port"),
            (&client, "http://[server]", "invalid URL"),
            (&client, "http://ann:secret@server", "Authorization"),
        ] {
            let error = site.sim.block_on(client.get(url))?.unwrap_err();
            assert!(!error.may_have_been_seen() && !error.to_string().contains("secret"));
            assert_says(error, words);
        }
        assert!(site.log.take().is_empty());
        let zero = Duration::ZERO;
        for builder in [site.client().response_timeout(zero), site.client().connect_timeout(zero)] {
            assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        Ok(())
    });
}
