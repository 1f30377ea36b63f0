//! Certificates and routes by the name in the client's hello.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_channel::executor::Promise;
use nioxide_handlers::proxy_protocol::AcceptProxyHeader;
use nioxide_handlers::tls::{CertificateFetcher, ServerNames, SniRouter, TlsHandler};
use rustls::{AlertDescription, ServerConfig};

use super::peer::*;
use super::pki::*;
use crate::support::{assert_error, secs};

type Server = EmbeddedChannel<Infallible, Bytes>;
type Config = Option<Arc<ServerConfig>>;

const ALL_NAMES: [&str; 5] =
    ["*.example.test", "*.b.example.test", "example.test", "other.test", "127.0.0.1"];

/// A configuration that a client can tell by the protocol that it agrees to.
fn tagged(tag: &str) -> Arc<ServerConfig> {
    let mut config = server_for(ALL_NAMES);
    config.alpn_protocols = vec![tag.into()];
    config.into()
}

fn client(name: &str) -> Peer {
    let mut config = client_config();
    config.alpn_protocols = ["exact", "wildcard", "default", "new"].map(Vec::from).into();
    Peer::new(connection(config, name))
}

fn server(names: &ServerNames) -> Server {
    EmbeddedChannel::new(|pipeline| echo(pipeline.duplex(TlsHandler::server_by_name(names))))
}

/// A server, and a client that has sent its hello and got as far as it can.
fn dial(names: &ServerNames, name: &str) -> (Server, Peer) {
    let (server, mut peer) = (server(names), client(name));
    peer.talk(&server);
    (server, peer)
}

fn tag_of(peer: &Peer) -> &str {
    str::from_utf8(peer.tls.alpn_protocol().unwrap()).unwrap()
}

fn tag_for(names: &ServerNames, name: &str) -> String {
    tag_of(&dial(names, name).1).into()
}

#[track_caller]
fn assert_echoes(server: &Server, peer: &mut Peer) {
    peer.tls.writer().write_all(b"ping").unwrap();
    peer.talk(server);
    assert_eq!(peer.take_heard(), "ping");
}

#[track_caller]
fn refusal(names: &ServerNames, name: &str, alert: AlertDescription) -> Error {
    let mut peer = client(name);
    let error = server(names).expect_error(|it| peer.talk(it));
    assert_eq!(peer.failure, Some(rustls::Error::AlertReceived(alert)));
    error
}

/// A hello of some KiB, in records of 59 bytes, and its client.
fn scattered_hello(name: &str) -> (Vec<u8>, Peer) {
    let mut config = client_config();
    config.max_fragment_size = Some(64);
    config.alpn_protocols = (0..20).map(|n| vec![n; 200]).chain([b"wildcard".into()]).collect();
    let mut peer = Peer::new(connection(config, name));
    let hello = peer.records("");
    assert!(hello.len() > 4096 && hello[3..5] == [0, 59]);
    (hello, peer)
}

/// The fetches that have begun, for the test to end.
#[derive(Clone, Default)]
struct Source(Arc<Mutex<Vec<Request>>>);

type Request = (String, Promise<Config>);

impl Source {
    fn fetcher(&self) -> CertificateFetcher {
        let requests = Arc::clone(&self.0);
        CertificateFetcher::new(async move |name: &str| {
            let (answer, answered) = promise();
            requests.lock().unwrap().push((name.into(), answer));
            answered.await
        })
    }

    #[track_caller]
    fn only_request(&self, name: &str) -> Promise<Config> {
        let mut requests = std::mem::take(&mut *self.0.lock().unwrap());
        assert_eq!(requests.iter().map(|it| &it.0).collect::<Vec<_>>(), [name]);
        requests.remove(0).1
    }
}

fn resume(server: &Server, peer: &mut Peer) {
    server.run_pending_tasks();
    peer.talk(server);
}

#[test]
fn an_exact_entry_wins_and_a_wildcard_covers_one_label_in_any_case() {
    let names = ServerNames::new();
    names.insert("*.Example.TEST", tagged("wildcard")).unwrap();
    names.insert("WWW.example.test.", tagged("exact")).unwrap();
    assert_eq!(tag_for(&names, "App.Example.test"), "wildcard");
    assert_eq!(tag_for(&names, "www.EXAMPLE.test"), "exact");

    // A client that dials an address asks for no name.
    let unknown = ["a.b.example.test", "example.test", "127.0.0.1"];
    for name in unknown {
        let error = refusal(&names, name, AlertDescription::UnrecognisedName);
        assert_error(error, ErrorKind::Decode, "refused a TLS client");
    }
    names.insert("*", tagged("default")).unwrap();
    assert_eq!(unknown.map(|name| tag_for(&names, name)), ["default"; 3]);
}

#[test]
fn names_and_settings_that_cannot_work_are_refused() {
    let (names, config) = (ServerNames::new(), tagged("exact"));
    names.insert("other.test", config.clone()).unwrap();
    for name in ["", "*.", "a*.test", "*.*.test", "a.*.test", "a..test", "a.test:443", "127.0.0.1"]
    {
        let quoted = format!("{name:?}");
        assert_error(
            names.insert(name, config.clone()).unwrap_err(),
            ErrorKind::InvalidInput,
            &quoted,
        );
        assert!(names.replace_all([("*", tagged("new")), (name, config.clone())]).is_err());
    }
    assert_eq!(tag_for(&names, "other.test"), "exact");

    let fetcher = || Source::default().fetcher();
    for fetcher in [fetcher().timeout(Duration::ZERO), fetcher().max_fetches(0)] {
        assert_error(
            ServerNames::with_fetcher(fetcher).unwrap_err(),
            ErrorKind::InvalidInput,
            "zero",
        );
    }
}

#[test]
fn a_reload_serves_new_clients_and_leaves_connections_and_handshakes_alone() {
    let names = ServerNames::new();
    names.replace_all(["other.test", "example.test"].map(|it| (it, tagged("exact")))).unwrap();
    let (open, mut old) = dial(&names, "other.test");
    let (half_way, mut slow) = (server(&names), client("example.test"));
    half_way.write_inbound(slow.records(""));

    names.replace_all([("other.test", tagged("new"))]).unwrap();
    assert_eq!(tag_for(&names, "other.test"), "new");
    refusal(&names, "example.test", AlertDescription::UnrecognisedName);
    names.remove("OTHER.test");
    refusal(&names, "other.test", AlertDescription::UnrecognisedName);
    assert_echoes(&open, &mut old);
    assert_echoes(&half_way, &mut slow);
}

#[test]
fn the_name_is_found_in_a_hello_of_many_records_and_reads() {
    let names = ServerNames::new();
    names.insert("*.example.test", tagged("wildcard")).unwrap();
    for len in [1, 61, 9999] {
        let (server, (hello, mut peer)) = (server(&names), scattered_hello("app.example.test"));
        hello.chunks(len).for_each(|read| server.write_inbound(read.to_vec()));
        assert_echoes(&server, &mut peer);
    }
}

#[test]
fn clients_share_a_fetch_that_outlives_the_first_and_is_kept() {
    let source = Source::default();
    let names = ServerNames::with_fetcher(source.fetcher()).unwrap();
    let (first, _) = dial(&names, "Other.test");
    let (second, mut peer) = dial(&names, "other.test");
    first.channel().abort();
    source.only_request("other.test").try_complete(Ok(Some(tagged("exact"))));
    first.run_pending_tasks();
    resume(&second, &mut peer);
    assert_echoes(&second, &mut peer);
    assert_eq!(tag_for(&names, "other.test"), "exact");
    assert!(source.0.lock().unwrap().is_empty());
}

#[test]
fn a_fetch_works_with_auto_read_off_and_does_not_count_against_the_client() {
    let source = Source::default();
    let names = ServerNames::with_fetcher(source.fetcher().timeout(secs(60))).unwrap();
    let (server, mut peer) = (server(&names), client("other.test"));
    server.channel().set_option(ChannelOption::AutoRead(false));
    server.channel().read();
    peer.talk(&server);
    (0..50).for_each(|_| server.advance_time(secs(1)));
    source.only_request("other.test").try_complete(Ok(Some(tagged("exact"))));
    resume(&server, &mut peer);
    assert_eq!(session_of(&server).server_name(), Some("other.test"));
}

#[test]
fn a_fetch_that_fails_or_hangs_fails_its_clients_with_the_cause() {
    let fetcher = CertificateFetcher::new(async |name: &str| match name {
        "failing.test" => Err(Error::new(ErrorKind::Io, "the store is down")),
        "hanging.test" => std::future::pending().await,
        _ => Ok(Some(tagged("exact"))),
    });
    let names = ServerNames::with_fetcher(fetcher.max_fetches(1).lifetime(Duration::ZERO)).unwrap();
    names.insert("*", tagged("default")).unwrap();
    let alert = AlertDescription::InternalError;
    assert_error(refusal(&names, "failing.test", alert), ErrorKind::Io, "failing.test: the store");
    assert_eq!(tag_for(&names, "other.test"), "exact");

    let (server, mut peer) = dial(&names, "hanging.test");
    assert_error(refusal(&names, "example.test", alert), ErrorKind::LimitExceeded, "being fetched");
    assert_eq!(tag_for(&names, "other.test"), "exact", "an expired one serves at the limit");
    let error = server.expect_error(|it| it.advance_time(secs(5)));
    assert_error(error, ErrorKind::TimedOut, "certificate for hanging.test");
    peer.listen(&server);
    assert_eq!(peer.failure, Some(rustls::Error::AlertReceived(alert)));
    assert_eq!(tag_for(&names, "example.test"), "exact");
}

#[test]
fn unknown_names_get_the_default_and_push_no_configuration_out() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let fetcher = CertificateFetcher::new(async move |name: &str| {
        log.lock().unwrap().push(name.replace(".example.test", ""));
        Ok((name == "known.example.test").then(|| tagged("exact")))
    });
    let names = ServerNames::with_fetcher(fetcher.cache_size(2).lifetime(Duration::MAX)).unwrap();
    names.insert("*", tagged("default")).unwrap();
    let hosts = ["known", "a", "a", "b", "c", "known", "a"];
    let tags = hosts.map(|host| tag_for(&names, &format!("{host}.example.test")));
    assert_eq!(tags, hosts.map(|host| if host == "known" { "exact" } else { "default" }));
    assert_eq!(*asked.lock().unwrap(), ["known", "a", "b", "c", "a"]);
}

#[test]
fn a_fetch_that_began_before_a_removal_is_not_kept() {
    let source = Source::default();
    let names = ServerNames::with_fetcher(source.fetcher()).unwrap();
    let (early, mut early_peer) = dial(&names, "other.test");
    let stale = source.only_request("other.test");
    names.remove("other.test");
    let (late, mut late_peer) = dial(&names, "other.test");
    source.only_request("other.test").try_complete(Ok(Some(tagged("new"))));
    resume(&late, &mut late_peer);
    stale.try_complete(Ok(Some(tagged("exact"))));
    resume(&early, &mut early_peer);
    assert_eq!([tag_of(&early_peer), tag_of(&late_peer)], ["exact", "new"]);
    assert_eq!(tag_for(&names, "other.test"), "new");
}

#[test]
fn a_fetch_whose_loop_ends_gives_its_place_back() {
    let source = Source::default();
    let names = ServerNames::with_fetcher(source.fetcher().max_fetches(1)).unwrap();
    drop(dial(&names, "other.test"));
    let _abandoned = source.only_request("other.test");
    let (server, mut peer) = dial(&names, "other.test");
    source.only_request("other.test").try_complete(Ok(Some(tagged("exact"))));
    resume(&server, &mut peer);
    assert_echoes(&server, &mut peer);
}

#[test]
fn a_router_passes_on_the_very_bytes_that_came() {
    for len in [1, 61, 9999] {
        let channel = EmbeddedChannel::new(|pipeline| {
            pipeline.inbound(SniRouter::new(|rest, hello| {
                assert_eq!(hello.server_name(), Some("app.example.test"));
                echo(rest)
            }))
        });
        let sent = [scattered_hello("App.example.test").0, b"what follows".into()].concat();
        sent.chunks(len).for_each(|read| channel.write_inbound(read.to_vec()));
        assert!(channel.read_outbound() == sent);
    }
}

#[test]
fn a_router_reads_through_a_pause_or_unasked_and_its_stages_wait() {
    for is_paused in [false, true] {
        let channel: EmbeddedChannel<Bytes, Bytes> = EmbeddedChannel::with_settings(
            |builder| builder.option(ChannelOption::AutoRead(is_paused)),
            |pipeline| pipeline.inbound(SniRouter::new(|rest, _| echo(rest))),
        );
        let pause = is_paused.then(|| channel.channel().pause_reading());
        let hello = Peer::client().records("");
        hello.chunks(100).for_each(|read| channel.write_inbound(read.to_vec()));
        assert!(channel.channel().ready().is_done() && channel.read_outbound().is_empty());
        drop(pause);
        channel.channel().read();
        assert!(channel.read_outbound() == hello);
    }
}

#[test]
fn a_fetch_stops_reading_though_a_later_handshake_wants_input() {
    let fetcher = CertificateFetcher::new(async |_| std::future::pending().await);
    let names = ServerNames::with_fetcher(fetcher).unwrap();
    let channel: EmbeddedChannel<Bytes, Bytes> = EmbeddedChannel::new(|pipeline| {
        pipeline.duplex(TlsHandler::server_by_name(&names)).duplex(AcceptProxyHeader::new())
    });
    channel.write_inbound(client("other.test").records(""));
    channel.write_inbound(vec![0; 100]);
    channel.write_inbound_eof();
    assert!(channel.channel().is_active());
}

#[test]
fn a_router_may_hand_over_to_a_tls_handler() {
    let channel = EmbeddedChannel::new(|pipeline| {
        pipeline.inbound(SniRouter::new(|rest, _| echo(rest.duplex(server_handler()))))
    });
    let mut peer = Peer::client();
    peer.tls.writer().write_all(b"ping").unwrap();
    peer.talk(&channel);
    assert_eq!(peer.take_heard(), "ping");
}

#[test]
fn a_router_aborts_for_a_hello_that_is_bad_cut_late_huge_or_without_a_route() {
    let failure = |act: &dyn Fn(&EmbeddedChannel<Bytes, Bytes>)| {
        let no_route =
            |_, _: rustls::server::ClientHello| Err::<Pipeline, _>(Error::other("no route"));
        let channel = EmbeddedChannel::new(|pipeline| pipeline.inbound(SniRouter::new(no_route)));
        let error = channel.expect_error(act);
        assert!(channel.is_outbound_reset());
        error
    };
    let hello = Peer::client().records("");
    assert_error(failure(&|it| it.write_inbound(hello.clone())), ErrorKind::Other, "no route");
    assert_error(failure(&|it| it.write_inbound("GET / HTTP/1.1")), ErrorKind::Decode, "not speak");
    let cut = failure(&|it| {
        it.write_inbound(hello[..50].to_vec());
        it.write_inbound_eof();
    });
    assert_error(cut, ErrorKind::Decode, "ended before");
    let late = failure(&|it| (0..10).for_each(|_| it.advance_time(secs(1))));
    assert_error(late, ErrorKind::TimedOut, "TLS hello");
    let huge = failure(&|it| {
        let filler = [22, 3, 1, 0, 1, 0].repeat(12_000);
        it.write_inbound([&[22, 3, 1, 0, 4, 1, 0, 255, 0], &filler[..]].concat());
    });
    assert_error(huge, ErrorKind::LimitExceeded, "64 KiB");
}
