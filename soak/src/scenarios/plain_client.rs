//! Blocking sockets against the echo server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use socket2::SockRef;

use super::patient;
use crate::PATIENCE;
use crate::ledger::{Kind, LEDGER};
use crate::random::{Rng, Stream};
use crate::site::Site;

/// Below the backlog at which the server stops reading, so it can be sent before any is read.
const LARGEST_REQUEST: usize = 512 << 10;

pub(super) fn echo(site: &Site, rng: &mut Rng) -> Result<()> {
    let mut client = Client::connect(site, rng)?;
    (0..rng.size(64)).try_for_each(|_| {
        let len = rng.size(LARGEST_REQUEST);
        client.send(len, rng)?;
        client.receive(len)
    })
}

pub(super) fn half_close(site: &Site, rng: &mut Rng) -> Result<()> {
    let (mut client, len) = (Client::connect(site, rng)?, rng.size(LARGEST_REQUEST));
    client.send(len, rng)?;
    client.socket.shutdown(Shutdown::Write)?;
    client.receive(len)?;
    if client.socket.read(&mut [0])? > 0 {
        LEDGER.report("more bytes came back than were sent");
    }
    Ok(())
}

/// Resets at once, or with any part of the echo still to come.
pub(super) fn reset(site: &Site, rng: &mut Rng) -> Result<()> {
    let (mut client, len) = (Client::connect(site, rng)?, rng.size(LARGEST_REQUEST) - 1);
    SockRef::from(&client.socket).set_linger(Some(Duration::ZERO))?;
    client.send(len, rng)?;
    LEDGER.count(Kind::Reset, 1);
    client.receive(rng.within(0..=len))
}

/// Sends up to so much before it reads that the server has to stop reading.
pub(super) fn read_late(site: &Site, rng: &mut Rng) -> Result<()> {
    let (mut client, len) = (Client::connect(site, rng)?, rng.within(1..=8 << 20));
    let (socket, pieces) = (client.socket.try_clone()?, client.sent.pieces(len, rng));
    thread::scope(|scope| {
        scope.spawn(|| pieces.iter().try_for_each(|piece| (&socket).write_all(piece)));
        thread::sleep(Duration::from_millis(rng.within(0..=20) as u64));
        // A failed send shows here too. The sender must not be left waiting for a reader.
        client.receive(len).inspect_err(|_| _ = socket.shutdown(Shutdown::Both))
    })
}

struct Client {
    socket: TcpStream,
    sent: Stream,
    expected: Stream,
}

impl Client {
    fn connect(site: &Site, rng: &mut Rng) -> Result<Self> {
        let socket =
            site.dial(|address| patient(TcpStream::connect_timeout(&address, PATIENCE)?))?;
        let sent = Stream::new(rng);
        Ok(Self { socket, expected: sent.clone(), sent })
    }

    fn send(&mut self, len: usize, rng: &mut Rng) -> Result<()> {
        Ok(self.sent.pieces(len, rng).iter().try_for_each(|piece| self.socket.write_all(piece))?)
    }

    fn receive(&mut self, mut len: usize) -> Result<()> {
        let mut buffer = vec![0; len.min(64 << 10)];
        while len > 0 {
            let room = len.min(buffer.len());
            let received = self.socket.read(&mut buffer[..room])?;
            if received == 0 {
                return Err(Error::other(format!("the echo ended {len} bytes short")));
            }
            self.expected.check(&buffer[..received]);
            len -= received;
        }
        Ok(())
    }
}
