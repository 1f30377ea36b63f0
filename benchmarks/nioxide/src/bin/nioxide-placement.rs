//! Where long-lived connections end up among short-lived ones, under each chooser.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use nioxide_bootstrap::event_loop::{EventLoopGroupBuilder, EventLoopHandle, LeastLoadedChooser};
use nioxide_bootstrap::prelude::*;

const LOOPS: usize = 4;
const LONG_LIVED: usize = 200;
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether the connection with this number is a long-lived one.
type Mix = fn(u64) -> bool;

fn main() -> Result<()> {
    let mixes: [(&str, Mix); 2] = [
        ("every fourth", |number| number.is_multiple_of(4)),
        ("one in four, at random", |number| scrambled(number).is_multiple_of(4)),
    ];
    println!("| long-lived | back end | round robin | least loaded |\n|---|---|---|---|");
    for (name, mix) in mixes {
        for backend in [Backend::Nio, Backend::Uring] {
            let workers = || IoEventLoopGroup::builder(backend).threads(LOOPS);
            let round_robin = spread(workers(), mix)?;
            let least_loaded = spread(workers().chooser(LeastLoadedChooser::default()), mix)?;
            println!("| {name} | {backend} | {round_robin:?} | {least_loaded:?} |");
        }
    }
    Ok(())
}

/// How many connections each loop has, once all the long-lived ones are open.
fn spread(workers: EventLoopGroupBuilder<EventLoopHandle>, is_long: Mix) -> Result<Vec<usize>> {
    let workers = workers.build()?;
    let boss = IoEventLoopGroup::new(workers.backend(), 1)?;
    let server = ServerBootstrap::new(&boss, &workers)
        .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
        .bind("127.0.0.1:0")
        .wait()?;
    let address = server.local_addr().and_then(|it| it.as_ip()).expect("it is bound");

    let (mut open, mut number) = (Vec::new(), 0);
    while open.len() < LONG_LIVED {
        let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"!")?;
        stream.read_exact(&mut [0])?;
        if is_long(number) {
            open.push(stream);
        } else {
            stream.shutdown(Shutdown::Write)?;
            stream.read_to_end(&mut Vec::new())?;
        }
        number += 1;
    }
    let channels = workers.iter().map(|event_loop| event_loop.metrics().channels).collect();
    for group in [boss, workers] {
        group.shutdown_gracefully_with(Duration::ZERO, PATIENCE).wait()?;
    }
    Ok(channels)
}

/// SplitMix64's output for this position, so that every run sees the same mix.
fn scrambled(number: u64) -> u64 {
    let mut bits = (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
