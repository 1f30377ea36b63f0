//! A `NioTask` serves a UDP socket of its own, and carries on through a selector rebuild.
//!
//!     cargo run --example nio_task

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, net};

use nioxide_event_loop::mio::event::Source;
use nioxide_event_loop::mio::net::UdpSocket;
use nioxide_event_loop::mio::{Interest, Poll};
use nioxide_event_loop::{
    AfterReady, Error, EventExecutorGroup, NioEventLoopGroup, NioTask, Ready, Result,
};

/// Answers each datagram in capitals.
struct Shouter {
    socket: UdpSocket,
    answered: usize,
}

impl NioTask for Shouter {
    fn source(&mut self) -> &mut dyn Source {
        &mut self.socket
    }

    fn channel_ready(&mut self, _: Ready) -> Result<AfterReady> {
        let mut datagram = [0; 1500];
        let (len, peer) = match self.socket.recv_from(&mut datagram) {
            // Only now is another event promised.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(AfterReady::Wait),
            received => received?,
        };
        self.socket.send_to(&datagram[..len].to_ascii_uppercase(), peer)?;
        self.answered += 1;
        // One datagram a turn, so that a flood cannot starve the loop's other work.
        Ok(AfterReady::Again)
    }

    fn channel_unregistered(self: Box<Self>, cause: Option<Error>) {
        match cause {
            None => println!("task: unregistered after {} answers", self.answered),
            Some(cause) => println!("task: failed: {cause}"),
        }
    }
}

fn main() -> Result<()> {
    let group = NioEventLoopGroup::builder().threads(1).selector_provider(open_selector).build()?;
    let event_loop = group.next();

    let socket = UdpSocket::bind(([127, 0, 0, 1], 0).into())?;
    let client = net::UdpSocket::bind("127.0.0.1:0")?;
    client.connect(socket.local_addr()?)?;
    client.set_read_timeout(Some(Duration::from_secs(10)))?;

    event_loop.register_task(Shouter { socket, answered: 0 }, Interest::READABLE).wait()?;
    println!("main: the task is registered");
    ask(&client, "before the rebuild")?;

    event_loop.rebuild_selector().wait()?;
    println!("main: the selector is rebuilt");
    ask(&client, "after the rebuild")?;

    group.shutdown_gracefully().wait()?;
    println!("main: the loop has ended");
    Ok(())
}

/// The default selector, with a line to show each time one is opened.
fn open_selector() -> io::Result<Poll> {
    static OPENED: AtomicUsize = AtomicUsize::new(0);

    println!("provider: opening selector {}", OPENED.fetch_add(1, Ordering::Relaxed) + 1);
    Poll::new()
}

fn ask(client: &net::UdpSocket, question: &str) -> Result<()> {
    client.send(question.as_bytes())?;
    let mut answer = [0; 1500];
    let len = client.recv(&mut answer)?;
    println!("client: sent {question:?}, got {:?}", str::from_utf8(&answer[..len])?);
    Ok(())
}
