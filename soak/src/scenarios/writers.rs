//! Several threads that write to one channel, whose peer is a blocking socket.
//!
//! A message is its writer's number, a length of two bytes, and the next of that writer's stream.

use std::io::Read;
use std::net::TcpListener;
use std::thread;

use nioxide_bootstrap::prelude::*;

use super::{client, patient};
use crate::PATIENCE;
use crate::ledger::{LEDGER, watch};
use crate::random::{Rng, Stream};
use crate::site::Site;

const WRITERS: usize = 3;

pub(super) fn write_from_threads(site: &Site, rng: &mut Rng) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let connecting = client(site, rng).connect_with(listener.local_addr()?, |pipeline| pipeline);
    let writer = connecting.wait_timeout(PATIENCE)?;
    let mut peer = patient(listener.accept()?.0)?;

    let (mut streams, count) = ([(); WRITERS].map(|()| Stream::new(rng)), rng.size(500));
    let promised: Vec<_> = thread::scope(|scope| {
        let start = |(number, stream): (usize, &Stream)| {
            let (writer, stream, rng) = (&writer, stream.clone(), rng.fork());
            scope.spawn(move || write_messages(writer, number as u8, count, stream, rng))
        };
        let threads: Vec<_> = streams.iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("a panic ends the process")).collect()
    });
    let closed = watch(writer.channel().close());

    let mut received = Vec::new();
    peer.read_to_end(&mut received)?;
    let arrived = check_messages(&received, &mut streams);
    closed.wait_timeout(PATIENCE)?;
    // The stream ended with a FIN, so not even a shutdown excuses a broken promise.
    for (promised, arrived) in promised.into_iter().zip(arrived) {
        for (_, future) in promised.into_iter().filter(|(index, _)| *index >= arrived) {
            match future.wait_timeout(PATIENCE) {
                Ok(()) => LEDGER.report("a write succeeded, and its message never arrived"),
                Err(error) => return Err(error),
            }
        }
    }
    if arrived != [count; WRITERS] {
        return Err(Error::other(format!("{arrived:?} messages arrived, of {count} each")));
    }
    Ok(())
}

/// Stops at the first refusal. Returns the futures of the tracked writes, each with its index.
fn write_messages(
    writer: &Writer<Bytes>,
    number: u8,
    count: usize,
    mut stream: Stream,
    mut rng: Rng,
) -> Vec<(usize, ChannelFuture)> {
    let mut promised = Vec::new();
    _ = (0..count).try_for_each(|index| {
        let len = rng.size(16 << 10);
        let message = [&[number], &(len as u16).to_be_bytes()[..], stream.take(len)].concat();
        match rng.within(0..=2) {
            0 => writer.write(message),
            1 => writer.write_and_flush(message),
            _ => writer.write_tracked(message).map(|future| promised.push((index, watch(future)))),
        }
    });
    promised
}

/// Returns how many whole messages each writer has in `received`.
fn check_messages(mut received: &[u8], streams: &mut [Stream; WRITERS]) -> [usize; WRITERS] {
    let mut arrived = [0; WRITERS];
    while let [number, high, low, rest @ ..] = received {
        let (number, len) = (usize::from(*number), u16::from_be_bytes([*high, *low]).into());
        let Some((stream, (body, rest))) = streams.get_mut(number).zip(rest.split_at_checked(len))
        else {
            break;
        };
        stream.check(body);
        arrived[number] += 1;
        received = rest;
    }
    if !received.is_empty() {
        LEDGER.report("a stream ended cleanly in the middle of a message");
    }
    arrived
}
