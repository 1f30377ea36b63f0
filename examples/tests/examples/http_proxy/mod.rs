//! `http_proxy`, between clients and upstreams whose every byte the test writes.

mod bodies;
mod failures;
mod messages;
#[cfg(target_os = "linux")]
mod restarts;

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use nioxide_test_support::{Backend, backends};
use socket2::{Domain, Socket, Type};

use crate::support::{PATIENCE, Server, patient};

const GET: &str = "GET / HTTP/1.1\r\nHost: site\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// A port of the test's own, which refuses connections until it listens.
struct Origin(Socket);

impl Origin {
    fn down() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    fn up() -> Self {
        let origin = Self::down();
        origin.listen();
        origin
    }

    fn listen(&self) {
        self.0.listen(128).unwrap();
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().as_socket().unwrap().to_string()
    }

    fn accept(&self) -> Peer {
        Peer::new(self.0.accept().unwrap().0.into())
    }

    /// A connection that has come already.
    fn try_accept(&self) -> Option<Peer> {
        self.0.set_nonblocking(true).unwrap();
        let accepted = self.0.accept().ok();
        self.0.set_nonblocking(false).unwrap();
        accepted.map(|(socket, _)| Peer::new(socket.into()))
    }
}

/// Either end of a connection.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(patient(stream)))
    }

    fn of(proxy: &Server) -> Self {
        Self::new(proxy.connect())
    }

    fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    fn send(&mut self, text: &str) -> &mut Self {
        self.socket().write_all(text.as_bytes()).unwrap();
        self
    }

    /// Its first line, and then its fields in order, without the date.
    fn head(&mut self) -> Vec<String> {
        let lines = self.0.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
        let mut lines: Vec<_> = lines.filter(|it| !it.starts_with("date: ")).collect();
        assert!(!lines.is_empty(), "the connection has ended");
        lines[1..].sort();
        lines
    }

    /// The status and the body of a response that has a length.
    fn response(&mut self) -> (u16, String) {
        let head = self.head();
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
        (head[0][9..12].parse().unwrap(), self.take(length.parse().unwrap()))
    }

    fn take(&mut self, len: usize) -> String {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        assert_eq!(self.take(text.len()), text);
    }

    /// Reads a request with no body, and returns its first line.
    fn answer(&mut self, response: &str) -> String {
        let first_line = self.head().remove(0);
        self.send(response);
        first_line
    }

    #[track_caller]
    fn expect_ok(&mut self) {
        assert_eq!(self.response(), (200, "ok".into()));
    }

    /// Returns what came before it.
    #[track_caller]
    fn expect_reset(&mut self) -> String {
        let mut rest = Vec::new();
        let outcome = self.0.read_to_end(&mut rest).map_err(|it| it.kind());
        assert_eq!(outcome, Err(ErrorKind::ConnectionReset));
        String::from_utf8(rest).unwrap()
    }

    /// Returns what came before it.
    #[track_caller]
    fn expect_end(&mut self) -> String {
        std::io::read_to_string(&mut self.0).unwrap()
    }
}

fn proxy(backend: Backend, upstreams: &[&Origin], flags: &[&str]) -> Server {
    let upstreams = upstreams.iter().map(|it| format!("--upstream={}", it.address()));
    let own: Vec<_> = upstreams.chain([format!("--backend={backend}")]).collect();
    let own: Vec<_> = own.iter().map(String::as_str).collect();
    Server::start("http_proxy", &[&["127.0.0.1:0", "--threads=1"], &own[..], flags].concat())
}

/// A proxy with one upstream, and a client whose first request has left a connection in the pool.
struct Scene {
    origin: Origin,
    proxy: Server,
    client: Peer,
    upstream: Peer,
}

impl Scene {
    fn on_each_backend(test: impl Fn(Self)) {
        Self::with_flags(&[], test);
    }

    fn with_flags(flags: &[&str], test: impl Fn(Self)) {
        for backend in backends() {
            let origin = Origin::up();
            let proxy = proxy(backend, &[&origin], flags);
            let mut client = Peer::of(&proxy);
            client.send(GET);
            let mut upstream = origin.accept();
            upstream.answer(OK);
            client.expect_ok();
            test(Self { origin, proxy, client, upstream });
        }
    }

    /// The client's next request is served, over a new connection.
    fn reconnect(&mut self) {
        self.client.send(GET);
        self.upstream = self.origin.accept();
        self.upstream.answer(OK);
        self.client.expect_ok();
    }
}
