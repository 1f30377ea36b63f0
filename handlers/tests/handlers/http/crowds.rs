//! What HTTP connections count against their group's read budget, beside what they really hold.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::http::{handshake_http1, handshake_http2};
use nioxide_test_support::{comes_true, eventually};

use super::bounds::{
    ALLOCATOR, KIB, MIB, SETTINGS, STREAM_WINDOW, length_of, opening, pieces, post2, streams,
};
use super::*;
use crate::support::PATIENCE;

nioxide_test_support::on_each_backend!(
    what_hyper_holds_for_a_rough_client_is_counted,
    paths_count_only_while_the_table_keeps_them_far_apart,
    a_path_that_spans_frames_counts_the_buffer_that_joins_them,
    a_name_counts_as_often_as_it_is_decoded,
    the_codec_counts_a_long_head_until_its_response,
    uploads_stop_counting_when_their_streams_close,
    small_frames_that_are_read_count_nothing_of_what_came_between_them,
    a_long_stream_of_short_messages_counts_only_if_it_is_not_read,
    a_tunnel_that_is_not_read_counts_what_its_frames_pin,
    tunnels_count_their_send_buffers_until_they_close,
    a_crowd_that_does_not_read_stays_within_the_budget,
    a_crowd_that_comes_all_at_once_is_shed_as_it_comes,
    bodies_do_not_begin_for_a_client_that_takes_nothing,
    a_new_stream_begins_beside_endless_downloads,
    a_clients_unread_responses_count_and_hold_up_no_other,
    an_http1_client_keeps_little_of_its_last_download,
);

const PUSH_PROMISE: u8 = 5;
const CONTINUATION: u8 = 9;

struct Site {
    group: IoEventLoopGroup,
    address: SocketAddr,
    _server: Server,
}

impl Site {
    fn new(backend: Backend, budget: usize) -> Self {
        Self::serving(backend, budget, pieces)
    }

    fn serving<F, B>(
        backend: Backend,
        budget: usize,
        answer: impl Fn(Request<Incoming>) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<B>>> + 'static,
        B: Body<Error: std::error::Error + Send + Sync + 'static> + 'static,
    {
        let group = IoEventLoopGroup::builder(backend).threads(1).read_budget(budget).build();
        let (group, http) = (group.unwrap(), HttpServer::new());
        let server = ServerBootstrap::with_group(&group)
            .child_handler(move |pipeline| http.serve(pipeline, service_fn(answer)))
            .bind("127.0.0.1:0")
            .wait()
            .unwrap();
        let address = server.local_addr().unwrap().as_ip().unwrap();
        Self { group, address, _server: server }
    }

    /// Opens a connection, and returns once the server has read `bytes` from it. Those of HTTP/2 are
    /// sent after the opening, when the server has announced its windows.
    fn send(&self, bytes: &[u8]) -> TcpStream {
        let client = TcpStream::connect(self.address).unwrap();
        if !bytes.starts_with(b"GET") {
            self.send_on(&client, &opening(0));
        }
        self.send_on(&client, bytes);
        client
    }

    fn send_on(&self, mut client: &TcpStream, bytes: &[u8]) {
        let before = self.group.next().metrics().bytes_in;
        client.write_all(bytes).unwrap();
        eventually(|| self.group.next().metrics().bytes_in >= before + bytes.len() as u64);
        self.group.next().submit(|| ()).wait_timeout(PATIENCE).unwrap();
    }
}

fn counted(group: &IoEventLoopGroup) -> usize {
    group.next().metrics().held_bytes
}

/// What the loop's thread has allocated, without its pools and its backlogs.
fn allocated(group: &IoEventLoopGroup) -> isize {
    let event_loop = group.next().clone();
    let measure = move || {
        let metrics = event_loop.metrics();
        ALLOCATOR.bytes() - (metrics.pooled_bytes + metrics.pending_bytes) as isize
    };
    group.next().submit(measure).wait_timeout(PATIENCE).unwrap()
}

fn unread_downloads() -> Vec<u8> {
    streams(200).flat_map(|it| get2(it, "/1000/16384")).collect()
}

/// Puts enough of an unknown frame behind each of `frames` to fill a read buffer.
fn far_apart(frames: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    frames.flat_map(|it| [it, frame(0xff, 0, 0, &[0; 8 * KIB])].concat()).collect()
}

fn sparse_frames() -> Vec<u8> {
    far_apart((0..300).map(|_| frame(DATA, 0, 1, b"x")))
}

fn sparse_empty_ends() -> Vec<u8> {
    let heads = streams(200).flat_map(|it| post2(it, "/never", 0)).collect();
    [heads, far_apart(streams(200).map(|it| frame(DATA, 1, it, b"")))].concat()
}

/// h2 resets a stream that depends on itself, even one that only the server could open.
fn upload_after_even_stream() -> Vec<u8> {
    [frame(HEADERS, 0x25, 1000, &[0, 0, 3, 232, 0]), post2(1, "/never", STREAM_WINDOW)].concat()
}

fn long_authorities() -> Vec<u8> {
    // The authority is a literal of 127 + 64 * 128 bytes.
    let fields = [b"\x82\x86\x84\x01\x7f\x80\x40", &[b'a'; 127 + 8 * KIB][..]].concat();
    streams(200).flat_map(|it| frame(HEADERS, 0x05, it, &fields)).collect()
}

/// A hundred requests, each of whose paths enters the HPACK table with `indexing`, behind `before`.
fn indexed_paths(
    before: &[u8],
    indexing: &[u8],
    path: &[u8],
) -> impl Iterator<Item = Vec<u8>> + use<> {
    let fields = [b"\x82\x86", before, indexing, path].concat();
    streams(100).map(move |it| frame(HEADERS, 0x05, it, &fields))
}

const ROOT: &[u8] = b"\x01/";
const ROOT_IN_HUFFMAN_CODE: &[u8] = b"\x81\x63";

/// An authority of 255 + `128 * extra` bytes of Huffman code, which enters no table.
fn coded_authority(extra: u8) -> Vec<u8> {
    // Five bytes stand for eight zeros.
    let len = (255 + 128 * usize::from(extra)) / 5 * 5 - 127;
    [&[0x01, 0xff, len as u8 | 0x80, (len >> 7) as u8][..], &vec![0; len + 127]].concat()
}

/// Each path has the name of the one before, and its frame has padding and a priority.
fn paths_named_by_the_table() -> Vec<u8> {
    let first = frame(HEADERS, 0x05, 1, b"\x82\x86\x40\x05:path\x01/");
    let later = b"\x02\0\0\0\0\0\x82\x86\x7e\x01/\0\0";
    far_apart(
        [first].into_iter().chain(streams(100).skip(1).map(|it| frame(HEADERS, 0x2d, it, later))),
    )
}

/// The fields of a stream that depends on itself would empty the table, if h2 decoded them.
fn paths_and_an_unread_block() -> Vec<u8> {
    let fields = [&[0, 0, 3, 233, 0][..], &b"\x7a\x01x".repeat(200)].concat();
    [far_apart(indexed_paths(b"", b"\x44", ROOT)), frame(HEADERS, 0x25, 1001, &fields)].concat()
}

fn sparse_upload(path: &str) -> Vec<u8> {
    [post2(1, path, 0), sparse_frames()].concat()
}

/// Padding opens the window again, though nothing has been read.
fn padded_upload() -> Vec<u8> {
    let byte = frame(DATA, 0x08, 1, &[&[255, b'x'][..], &[0; 255]].concat());
    [post2(1, "/never", 0), byte.repeat(3000)].concat()
}

fn what_hyper_holds_for_a_rough_client_is_counted(backend: Backend) {
    let uploads = streams(20).flat_map(|it| post2(it, "/never", STREAM_WINDOW));
    // Each byte after the first three is a field from the static table.
    let fields = [&[0x82, 0x86, 0x84][..], &[0x90; 1000]].concat();
    let heads = streams(200).flat_map(|it| frame(HEADERS, 0x05, it, &fields));
    let coded_paths = indexed_paths(&coded_authority(30), b"\x44", ROOT_IN_HUFFMAN_CODE);
    for (kind, bytes, least) in [
        ("downloads", unread_downloads(), 200 * 16 * KIB),
        ("uploads", uploads.collect(), 20 * STREAM_WINDOW),
        ("heads", heads.collect(), 200 * 64 * KIB),
        (
            "small frames",
            [post2(1, "/never", 0), frame(DATA, 0, 1, b"x").repeat(30_000)].concat(),
            4 * MIB,
        ),
        ("small frames far apart", sparse_upload("/1000/16384"), 300 * 8 * KIB),
        ("small frames that no service reads", sparse_upload("/never"), 300 * 8 * KIB),
        ("small frames with padding", padded_upload(), 3000 * 256),
        ("empty ends far apart", sparse_empty_ends(), 199 * 8 * KIB),
        ("an upload after an even stream", upload_after_even_stream(), STREAM_WINDOW),
        ("heads far apart", far_apart(streams(200).map(|it| get2(it, "/never"))), 200 * KIB),
        ("long authorities", long_authorities(), 200 * 8 * KIB),
        ("indexed paths far apart", far_apart(indexed_paths(b"", b"\x44", ROOT)), 90 * 8 * KIB),
        ("paths named by the table", paths_named_by_the_table(), 90 * 8 * KIB),
        ("paths and an unread block", paths_and_an_unread_block(), 90 * 8 * KIB),
        ("coded paths far apart", coded_paths.flatten().collect(), 90 * 8 * KIB),
        ("part of a head", frame(HEADERS, 0, 1, &fields), 64 * KIB),
        ("HTTP/1", format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(300 * KIB)).into(), 300 * KIB),
    ] {
        let site = Site::new(backend, 512 * MIB);
        let _first = site.send(&bytes);
        assert!(comes_true(|| counted(&site.group) >= least), "{kind}: {}", counted(&site.group));

        let (counted_before, allocated_before) = (counted(&site.group), allocated(&site.group));
        let crowd = [(); 4].map(|()| site.send(&bytes));
        let each = || {
            let real = (allocated(&site.group) - allocated_before) as usize;
            [counted(&site.group).saturating_sub(counted_before), real].map(|it| it / crowd.len())
        };
        let is_fair = |[counted, real]: [usize; 2]| {
            counted >= least && real <= counted + counted / 4 + 64 * KIB && counted <= 4 * real
        };
        assert!(comes_true(|| is_fair(each())), "{kind}: {:?}", each());
    }
}

fn paths_count_only_while_the_table_keeps_them_far_apart(backend: Backend) {
    let site = Site::serving(backend, 512 * MIB, async |_| Ok(Response::new(String::new())));
    let comes_to = |bytes: Vec<u8>, range: std::ops::Range<usize>| {
        let client = site.send(&[]);
        client.set_nodelay(true).unwrap();
        // Pieces of a prime length end in every part of a field.
        let (front, back) = bytes.split_at(bytes.len().min(1000));
        front.chunks(7).chain([back]).for_each(|piece| site.send_on(&client, piece));
        assert!(comes_true(|| range.contains(&counted(&site.group))), "{}", counted(&site.group));
        client
    };
    let unindexed = far_apart(indexed_paths(b"", b"\x04", ROOT));
    let _unindexed = comes_to(unindexed, 0..1);
    let _close = comes_to(indexed_paths(b"", b"\x44", ROOT).flatten().collect(), 0..1);
    let _coded = comes_to(far_apart(indexed_paths(b"", b"\x44", ROOT_IN_HUFFMAN_CODE)), 0..1);

    let client = comes_to(far_apart(indexed_paths(b"", b"\x44", ROOT)), 700 * KIB..2 * MIB);
    let others = [&b"\x82\x86\x84"[..], &b"\x7a\x01x".repeat(200)].concat();
    site.send_on(&client, &frame(HEADERS, 0x05, 1001, &others));
    assert!(comes_true(|| counted(&site.group) == 0), "{}", counted(&site.group));
}

/// A hundred requests, each with a frame for each of `pieces`.
fn continued(pieces: &[&[u8]]) -> Vec<u8> {
    let framed = |stream, at: usize| {
        let (kind, ends_stream) = if at == 0 { (HEADERS, 0x01) } else { (CONTINUATION, 0) };
        frame(kind, ends_stream | if at + 1 == pieces.len() { 0x04 } else { 0 }, stream, pieces[at])
    };
    streams(100).flat_map(|it| (0..pieces.len()).flat_map(move |at| framed(it, at))).collect()
}

#[track_caller]
fn assert_counted_when_idle(backend: Backend, bytes: &[u8]) {
    let site = Site::serving(backend, 512 * MIB, async |_| Ok(Response::new(String::new())));
    let answered = |()| {
        let (mut client, mut header, mut responses) = (site.send(bytes), [0; 9], 0);
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        while responses < 100 {
            client.read_exact(&mut header).unwrap();
            client.read_exact(&mut vec![0; header[2].into()]).unwrap();
            responses += usize::from(header[3] == HEADERS);
        }
        // It has the connection counted again.
        site.send_on(&client, &frame(0xff, 0, 0, b""));
        client
    };
    let _first = answered(());
    let before = allocated(&site.group);
    let _crowd = [(); 4].map(answered);
    let each = || [counted(&site.group) / 5, (allocated(&site.group) - before) as usize / 4];
    let is_fair = |[counted, real]: [usize; 2]| {
        real > 300 * KIB && real <= counted + counted / 4 + 64 * KIB && counted <= 4 * real
    };
    assert!(is_fair(each()), "{:?}", each());
}

fn a_path_that_spans_frames_counts_the_buffer_that_joins_them(backend: Backend) {
    assert_counted_when_idle(backend, &continued(&[b"\x82\x86\x44", ROOT]));
}

/// h2 decodes a name anew for each frame, until its value is whole.
fn a_name_counts_as_often_as_it_is_decoded(backend: Backend) {
    let name = [&b"\x00\xff\x91\x02"[..], &[0; 400]].concat();
    let first = [b"\x82\x86\x44", ROOT_IN_HUFFMAN_CODE, &name].concat();
    assert_counted_when_idle(backend, &continued(&[&first, b"", b"", b"", b"", b"", b"\x00"]));
}

/// Either would let fields into the table that are not counted.
#[test]
fn a_promise_or_an_empty_name_ends_the_connection_in_any_frames() {
    let malformed_promise = frame(PUSH_PROMISE, 0x04, 1, b"\0\0\0\x02\x44\x01/\x84");
    let empty_name =
        [frame(HEADERS, 0x01, 1, b"\x82\x86\0\0\0\x44\x01/"), frame(CONTINUATION, 0x04, 1, b"")];
    let goodbyes = [malformed_promise, empty_name.concat()].map(|frames| {
        let channel = connect2();
        channel.expect_error(|it| it.write_inbound(frames));
        goaways(&channel.read_outbound()).len()
    });
    assert_eq!(goodbyes, [1, 1]);
}

fn the_codec_counts_a_long_head_until_its_response(backend: Backend) {
    use nioxide_handlers::http1::{self, Http1Server, Part};

    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    let (requests, received) = std::sync::mpsc::channel();
    let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
        let requests = requests.clone();
        Http1Server::new().add_to(pipeline).on_read(move |ctx, it| {
            requests.send((ctx.writer(), it)).map_err(|_| Error::other("over"))
        })
    });
    let server = server.bind("127.0.0.1:0").wait().unwrap();
    let mut client = TcpStream::connect(server.local_addr().unwrap().as_ip().unwrap()).unwrap();
    let head = format!("GET / HTTP/1.1\r\nhost: test\r\nx: {}\r\n\r\n", "x".repeat(60 * KIB));
    client.write_all(head.as_bytes()).unwrap();
    let (writer, _request) = received.recv_timeout(PATIENCE).unwrap();
    assert!(comes_true(|| counted(&group) == head.len()), "{}", counted(&group));
    writer.write_and_flush(Part::Whole(http1::Response::default())).unwrap();
    eventually(|| counted(&group) == 0);
}

fn uploads_stop_counting_when_their_streams_close(backend: Backend) {
    let site = Site::new(backend, 512 * MIB);
    let mut client = site.send(&post2(1, "/never", STREAM_WINDOW));
    // This response waits for its window, and keeps the upload until then.
    client.write_all(&[post2(3, "/1/1", STREAM_WINDOW), frame(DATA, 1, 3, b"")].concat()).unwrap();
    eventually(|| counted(&site.group) >= 2 * STREAM_WINDOW);
    client.write_all(&frame(RST_STREAM, 0, 1, &[0, 0, 0, 8])).unwrap();
    eventually(|| (STREAM_WINDOW..2 * STREAM_WINDOW).contains(&counted(&site.group)));
    client.write_all(&frame(WINDOW_UPDATE, 0, 3, &[0, 0, 0, 1])).unwrap();
    eventually(|| counted(&site.group) == 0);
}

fn small_frames_that_are_read_count_nothing_of_what_came_between_them(backend: Backend) {
    let site = Site::serving(backend, 512 * MIB, async |request: Request<Incoming>| {
        Ok(Response::new(request.into_body()))
    });
    let client = site.send(&frame(SETTINGS, 0, 0, &[0, 4, 0, 1, 0, 0]));
    site.send_on(&client, &sparse_upload("/"));
    assert!(comes_true(|| counted(&site.group) < 256 * KIB), "{}", counted(&site.group));
}

fn a_long_stream_of_short_messages_counts_only_if_it_is_not_read(backend: Backend) {
    const MESSAGES: usize = 2000;
    let counted_for = |path| {
        let site = Site::serving(backend, 512 * MIB, async |request: Request<Incoming>| {
            if request.uri().path() == "/never" {
                pending::<()>().await;
            }
            Ok(Response::new(length_of(request.into_body()).await.to_string()))
        });
        let client = site.send(&post2(1, path, 0));
        client.set_nodelay(true).unwrap();
        for _ in 0..MESSAGES / 20 {
            site.send_on(&client, &frame(DATA, 0, 1, &[b'x'; 30]).repeat(20));
        }
        counted(&site.group)
    };
    let (read, unread) = (counted_for("/"), counted_for("/never"));
    assert!(read < MESSAGES * 128 && unread > MESSAGES * 384, "{read} and {unread}");
}

async fn unread_tunnel(request: Request<Incoming>) -> Result<Response<String>> {
    HyperExecutor.execute(async {
        let _tunnel = hyper::upgrade::on(request).await;
        pending::<()>().await;
    });
    Ok(Response::new(String::new()))
}

fn connect(stream: u32) -> Vec<u8> {
    frame(HEADERS, 0x04, stream, b"\x02\x07CONNECT\x01\x03x:1")
}

fn a_tunnel_that_is_not_read_counts_what_its_frames_pin(backend: Backend) {
    let site = Site::serving(backend, 512 * MIB, unread_tunnel);
    let client = site.send(&connect(1));
    site.send_on(&client, &sparse_frames());
    eventually(|| counted(&site.group) >= 300 * 8 * KIB);
}

fn tunnels_count_their_send_buffers_until_they_close(backend: Backend) {
    const SEND_BUFFER: usize = 128 * KIB;
    let site = Site::serving(backend, 512 * MIB, unread_tunnel);
    let client = site.send(&streams(10).flat_map(connect).collect::<Vec<_>>());
    eventually(|| counted(&site.group) / SEND_BUFFER == 10);
    let resets = streams(7).flat_map(|it| frame(RST_STREAM, 0, it, &[0, 0, 0, 8]));
    site.send_on(&client, &resets.collect::<Vec<_>>());
    eventually(|| counted(&site.group) / SEND_BUFFER == 3);
}

fn a_crowd_that_does_not_read_stays_within_the_budget(backend: Backend) {
    const BUDGET: usize = 16 * MIB;
    let site = Site::new(backend, BUDGET);
    let _first = site.send(b"");
    let before = allocated(&site.group);
    let _crowd = [(); 20].map(|()| site.send(&unread_downloads()));
    eventually(|| allocated(&site.group) - before < (BUDGET + BUDGET / 4) as isize);
    assert!(counted(&site.group) > BUDGET / 2);
}

fn a_crowd_that_comes_all_at_once_is_shed_as_it_comes(backend: Backend) {
    const BUDGET: usize = 16 * MIB;
    let peak = &*Box::leak(Box::new(AtomicIsize::new(0)));
    let site = Site::serving(backend, BUDGET, move |request| {
        peak.fetch_max(ALLOCATOR.bytes(), Relaxed);
        pieces(request)
    });
    let crowd = [(); 60].map(|()| site.send(b""));
    let on_the_loop = site.group.next().submit(|| ALLOCATOR.bytes());
    let before = on_the_loop.wait_timeout(PATIENCE).unwrap();

    let (release, released) = std::sync::mpsc::channel::<()>();
    site.group.next().execute(move || _ = released.recv()).unwrap();
    crowd.iter().for_each(|mut client| client.write_all(&unread_downloads()).unwrap());
    drop(release);
    eventually(|| site.group.next().metrics().channels < 10);
    let growth = (peak.load(Relaxed) - before) as usize;
    assert!((BUDGET / 2..3 * BUDGET).contains(&growth), "{growth}");
}

fn bodies_do_not_begin_for_a_client_that_takes_nothing(backend: Backend) {
    let site = Site::new(backend, 512 * MIB);
    let client = TcpStream::connect(site.address).unwrap();
    let downloads = streams(200).flat_map(|it| get2(it, "/1000/1048576"));
    site.send_on(&client, &opening(1 << 30).into_iter().chain(downloads).collect::<Vec<_>>());
    eventually(|| site.group.next().metrics().pending_bytes > 0);
    for _ in 0..100 {
        site.group.next().submit(|| ()).wait_timeout(PATIENCE).unwrap();
    }
    assert!(counted(&site.group) < 32 * MIB, "{}", counted(&site.group));
}

fn a_new_stream_begins_beside_endless_downloads(backend: Backend) {
    let (site, group) = (Site::new(backend, 512 * MIB), IoEventLoopGroup::new(backend, 1).unwrap());
    let connecting = Bootstrap::new(&group).connect_bytes(site.address, |pipeline| pipeline);
    let finished = group.spawn(async {
        let mut sender = handshake_http2(connecting.await.unwrap()).await.unwrap();
        for _ in 0..8 {
            let endless = sender.send_request(request("/1000000000/65536")).await.unwrap();
            HyperExecutor.execute(length_of(endless.into_body()));
        }
        for _ in 0..10 {
            let short = sender.send_request(request("/2/100")).await.unwrap();
            assert_eq!(length_of(short.into_body()).await, 200);
        }
    });
    finished.wait_timeout(PATIENCE).unwrap();
}

fn request(path: &str) -> Request<String> {
    Request::get(format!("http://test{path}")).body(String::new()).unwrap()
}

fn a_clients_unread_responses_count_and_hold_up_no_other(backend: Backend) {
    let (site, group) = (Site::new(backend, 512 * MIB), IoEventLoopGroup::new(backend, 1).unwrap());
    let connecting = Bootstrap::new(&group).connect_bytes(site.address, |pipeline| pipeline);
    let started = group.spawn(async {
        let mut sender = handshake_http2(connecting.await.unwrap()).await.unwrap();
        let mut unread = Vec::new();
        for _ in 0..6 {
            unread.push(sender.send_request(request("/64/65536")).await.unwrap().into_body());
        }
        (sender, unread)
    });
    let (mut sender, mut unread) = started.wait_timeout(PATIENCE).unwrap();
    eventually(|| counted(&group) >= 6 * MIB);

    let finished = group.spawn(async move {
        let healthy = sender.send_request(request("/64/65536")).await.unwrap().into_body();
        assert_eq!(length_of(healthy).await, 4 * MIB);
        assert_eq!(length_of(unread.pop().unwrap()).await, 4 * MIB);
        sender
    });
    let _sender = finished.wait_timeout(PATIENCE).unwrap();
    eventually(|| counted(&group) < MIB);
}

fn an_http1_client_keeps_little_of_its_last_download(backend: Backend) {
    let (site, group) = (Site::new(backend, 512 * MIB), IoEventLoopGroup::new(backend, 1).unwrap());
    let connecting = Bootstrap::new(&group).connect_bytes(site.address, |pipeline| pipeline);
    let finished = group.spawn(async {
        let mut sender = handshake_http1(connecting.await.unwrap()).await.unwrap();
        let response = sender.send_request(request("/64/65536")).await.unwrap();
        assert_eq!(length_of(response.into_body()).await, 4 * MIB);
        sender
    });
    let _sender = finished.wait_timeout(PATIENCE).unwrap();
    let is_little = || (32 * KIB..=256 * KIB).contains(&counted(&group));
    assert!(comes_true(is_little), "{}", counted(&group));
}
