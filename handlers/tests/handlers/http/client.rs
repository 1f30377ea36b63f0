//! The HTTP/1 client, against servers that are threads of the test.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::pin::Pin;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::http::hyper::rt::Write as _;
use nioxide_handlers::http::hyper::{self, Request, StatusCode};
use nioxide_handlers::http::{handshake_http1, handshake_http2};

use super::bounds::{SETTINGS, length_of};
use super::failing::Reply;
use super::{Body, DATA, HEADERS, HTTP2_OPENING, PING, frame};
use crate::support::PATIENCE;

nioxide_test_support::on_each_backend!(
    an_upload_sees_an_early_refusal,
    an_http2_response_that_came_before_a_reset_is_whole_though_a_write_fails,
    an_upload_that_fails_is_a_reset_and_a_whole_one_is_not,
    a_declined_upgrade_leaves_a_failed_upload_a_reset,
    an_upgraded_connection_ends_cleanly_whatever_it_carries,
);

fn serve_once<T: Send + 'static>(
    serve: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (SocketAddr, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        serve(socket)
    });
    (address, server)
}

fn upload<B>(group: &IoEventLoopGroup, address: SocketAddr, body: B) -> hyper::Result<StatusCode>
where
    B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let connecting = Bootstrap::new(group).connect_bytes(address, |pipeline| pipeline);
    let status = group.spawn(async {
        let mut sender = handshake_http1(connecting.await.unwrap()).await.unwrap();
        let request = Request::post("/").header("host", "test").body(body).unwrap();
        sender.send_request(request).await.map(|response| response.status())
    });
    status.wait_timeout(PATIENCE).unwrap()
}

fn an_upload_sees_an_early_refusal(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    for round in 0..20 {
        // Closing with the rest unread resets the connection.
        let (address, server) = serve_once(move |mut socket| {
            socket.read_exact(&mut vec![0; 1 << round]).unwrap();
            socket.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").unwrap();
        });
        assert_eq!(upload(&group, address, "x".repeat(16 << 20)).unwrap(), 413);
        server.join().unwrap();
    }
}

fn an_http2_response_that_came_before_a_reset_is_whole_though_a_write_fails(backend: Backend) {
    const FRAMES: usize = 400;
    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    let event_loop = group.next().clone();
    let (address, server) = serve_once(move |mut socket| {
        let mut header = [0; 9];
        socket.read_exact(&mut vec![0; HTTP2_OPENING.len() - header.len()]).unwrap();
        while header[3] != HEADERS {
            socket.read_exact(&mut vec![0; header[2].into()]).unwrap();
            socket.read_exact(&mut header).unwrap();
        }
        // The loop waits until the reset has come, which the unread fields make of this close.
        let (_is_sending, sent) = mpsc::channel::<()>();
        event_loop.execute(move || _ = sent.recv()).unwrap();
        let piece = [frame(PING, 0, 0, &[0; 8]), frame(DATA, 0, 1, &[b'x'; 100])].concat();
        let head = [frame(SETTINGS, 0, 0, b""), frame(HEADERS, 0x04, 1, b"\x88")].concat();
        socket.set_nodelay(true).unwrap();
        socket.write_all(&[head, piece.repeat(FRAMES), frame(DATA, 1, 1, b"")].concat()).unwrap();
        drop(socket);
    });
    let connecting = Bootstrap::new(&group).connect_bytes(address, |pipeline| pipeline);
    let length = group.spawn(async {
        let mut sender = handshake_http2(connecting.await.unwrap()).await.unwrap();
        let request = Request::get("http://test/").body(String::new()).unwrap();
        length_of(sender.send_request(request).await.unwrap().into_body()).await
    });
    assert_eq!(length.wait_timeout(PATIENCE).unwrap(), 100 * FRAMES);
    server.join().unwrap();
}

fn an_upload_that_fails_is_a_reset_and_a_whole_one_is_not(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    for (path, expected) in [("/", Ok(())), ("/body-fails", Err(io::ErrorKind::ConnectionReset))] {
        let (address, server) = serve_once(|mut socket| {
            let (mut request, mut byte) = (Vec::new(), [0]);
            while !request.ends_with(b"\r\n0\r\n\r\n") {
                socket.read_exact(&mut byte)?;
                request.extend(byte);
            }
            socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
            socket.read_to_end(&mut request).map(drop)
        });
        assert_eq!(upload(&group, address, Reply::to(path)).is_ok(), expected.is_ok());
        assert_eq!(server.join().unwrap().map_err(|error: io::Error| error.kind()), expected);
    }
}

/// Answers the first request, which ends in `end`, and tells how the client's stream ends.
fn answer_first(
    end: &'static str,
    response: &'static str,
) -> (SocketAddr, JoinHandle<io::Result<()>>) {
    serve_once(move |mut socket| {
        let (mut request, mut byte) = (Vec::new(), [0]);
        while !request.ends_with(end.as_bytes()) {
            socket.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        socket.write_all(response.as_bytes()).unwrap();
        socket.read_to_end(&mut request).map(drop)
    })
}

fn a_declined_upgrade_leaves_a_failed_upload_a_reset(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    let (address, server) = answer_first("\r\n0\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n");
    let connecting = Bootstrap::new(&group).connect_bytes(address, |pipeline| pipeline);
    let client = group.spawn(async {
        let mut sender = handshake_http1(connecting.await.unwrap()).await.unwrap();
        let offer = |path| Request::post("/").header("upgrade", "h2c").body(Reply::to(path));
        sender.send_request(offer("/").unwrap()).await.unwrap();
        sender.ready().await.unwrap();
        sender.send_request(offer("/body-fails").unwrap()).await.unwrap_err();
    });
    client.wait_timeout(PATIENCE).unwrap();
    assert_eq!(server.join().unwrap().unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}

fn an_upgraded_connection_ends_cleanly_whatever_it_carries(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    let (address, server) = answer_first("\r\n\r\n", "HTTP/1.1 101 Switching\r\n\r\n");
    let connecting = Bootstrap::new(&group).connect_bytes(address, |pipeline| pipeline);
    let client = group.spawn(async {
        let mut sender = handshake_http1(connecting.await.unwrap()).await.unwrap();
        let offer = Request::get("/").header("upgrade", "chat").body(String::new()).unwrap();
        let response = sender.send_request(offer).await.unwrap();
        let mut upgraded = hyper::upgrade::on(response).await.unwrap();
        poll_fn(|cx| Pin::new(&mut upgraded).poll_write(cx, b"GET / HT")).await.unwrap();
    });
    client.wait_timeout(PATIENCE).unwrap();
    server.join().unwrap().unwrap();
}
