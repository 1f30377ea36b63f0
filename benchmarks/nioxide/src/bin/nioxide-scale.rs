//! Nanoseconds per operation on one loop and on two, and at one size and ten times that.

use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use micro::{Loop, nanos_each, tasks, thread_time, timers, warm};
use nioxide::{Nioxide, this_loop};
use nioxide_bootstrap::prelude::*;

const TIMERS: u64 = 100_000;
const WRITES: u64 = 10_000;
const MESSAGE: Bytes = Bytes::from_static(&[7; 64]);

fn main() -> Result<()> {
    let [a, b] = Nioxide::pair()?;
    micro::pin(&[a, b]);
    let on_loops = |loops: &[_]| warm(|| mean_of_ten(|| tasks::from_the_loop(loops)));
    let cancelled = at_both_sizes(TIMERS, |count| timers::schedule_and_cancel(a, count));
    let fired = at_both_sizes(TIMERS, |count| schedule_and_fire(a, count));
    let writer = connect_to_sink(a)?;
    let written = at_both_sizes(WRITES, |count| queue_and_flush(a, writer.clone(), count));
    micro::print_json(&[
        ("task_1_loop_ns", on_loops(&[a])),
        ("task_2_loops_ns", on_loops(&[a, b])),
        ("cancelled_100k_ns", cancelled[0]),
        ("cancelled_1m_ns", cancelled[1]),
        ("fired_100k_ns", fired[0]),
        ("fired_1m_ns", fired[1]),
        ("writes_10k_ns", written[0]),
        ("writes_100k_ns", written[1]),
    ]);
    Ok(())
}

/// The cost at `size` and at ten times `size`, over the same number of operations.
fn at_both_sizes(size: u64, cost: impl Fn(u64) -> f64) -> [f64; 2] {
    [warm(|| mean_of_ten(|| cost(size))), warm(|| cost(10 * size))]
}

fn mean_of_ten(cost: impl Fn() -> f64) -> f64 {
    (0..10).map(|_| cost()).sum::<f64>() / 10.0
}

/// All are scheduled before the first fires, and are due so soon that the loop never waits.
fn schedule_and_fire(on: &'static Nioxide, count: u64) -> f64 {
    tasks::time(&[on], count, |on, counter| {
        on.execute(move || {
            let local = this_loop();
            for delay in timers::scattered(count).map(Duration::from_nanos) {
                local.schedule(delay, || _ = counter.tick()).expect("the loop is open");
            }
        });
    })
}

/// A channel on the loop, whose peer is a thread that discards what it reads.
fn connect_to_sink(on: &Nioxide) -> Result<Writer<Bytes>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || -> io::Result<()> {
        let (mut stream, mut buffer) = (listener.accept()?.0, vec![0; 1 << 20]);
        while stream.read(&mut buffer)? > 0 {}
        Ok(())
    });
    Bootstrap::new(&on.0).connect_with(address, |pipeline| pipeline.on_read(|_, _| Ok(()))).wait()
}

/// The loop's CPU time per write, when `count` are queued and then flushed at once.
fn queue_and_flush(on: &Nioxide, writer: Writer<Bytes>, count: u64) -> f64 {
    on.run(async move {
        let used = thread_time();
        (1..count).for_each(|_| writer.write(MESSAGE).expect("the channel is open"));
        let last = writer.write_tracked(MESSAGE).expect("the channel is open");
        writer.flush();
        last.await.expect("the sink reads everything");
        nanos_each(thread_time() - used, count)
    })
}
