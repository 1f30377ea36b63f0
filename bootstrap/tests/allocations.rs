//! What the hot paths allocate, counted exactly. It has a binary of its own, for the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{LengthField, LengthFieldCodec};

const PATIENCE: Duration = Duration::from_secs(30);

thread_local! {
    /// Per thread, so that a test counts its own loop and nothing else.
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system allocator unchanged. The default `realloc` and
// `alloc_zeroed` call `alloc`, so they are counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What a one-loop server allocates while 8 clients each have `message` echoed 200 times, after as
/// many rounds of warming up.
fn allocations_once_warm<P: IntoPipeline + 'static>(
    message: &[u8],
    build: fn(Pipeline) -> P,
) -> u64 {
    let group = NioEventLoopGroup::new(1).unwrap();
    let bootstrap = ServerBootstrap::with_group(&group).child_handler(build);
    let server = bootstrap.bind("127.0.0.1:0").wait_timeout(PATIENCE).unwrap();
    let connect = |_| TcpStream::connect(server.local_addr().unwrap()).unwrap();
    let clients: Vec<_> = (0..8).map(connect).collect();
    clients.iter().for_each(|client| client.set_read_timeout(Some(PATIENCE)).unwrap());

    let mut reply = vec![0; message.len()];
    let mut count_after_rounds = || {
        for _ in 0..200 {
            clients.iter().for_each(|mut client| client.write_all(message).unwrap());
            clients.iter().for_each(|mut client| client.read_exact(&mut reply).unwrap());
            assert_eq!(reply, message);
        }
        group.submit(|| ALLOCATIONS.get()).wait_timeout(PATIENCE).unwrap()
    };
    // Twice, because asking for the count warms the task queue.
    let (_, warm) = (count_after_rounds(), count_after_rounds());
    count_after_rounds() - warm
}

#[test]
fn an_echo_allocates_nothing() {
    for size in [1, 64, 1500, 16 << 10] {
        let echo = |pipeline: Pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes));
        assert_eq!(allocations_once_warm(&vec![7; size], echo), 0, "{size} bytes");
    }
}

#[test]
fn pipelined_frames_allocate_nothing() {
    let echo = |pipeline: Pipeline| {
        let codec = LengthFieldCodec::new(LengthField::U32);
        pipeline.codec(codec).on_read(|ctx, frame| ctx.write_and_flush(frame))
    };
    for (count, size) in [(32, 64_u32), (1, 64), (12, 1500)] {
        let frame = [&size.to_be_bytes()[..], &vec![7; size as usize]].concat();
        assert_eq!(allocations_once_warm(&frame.repeat(count), echo), 0, "{count} of {size} bytes");
    }
}

#[test]
fn the_count_sees_a_handler_that_allocates() {
    let copy =
        |pipeline: Pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes.to_vec()));
    assert_eq!(allocations_once_warm(&[7; 64], copy), 8 * 200);
}
