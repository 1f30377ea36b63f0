//! One end of a TLS connection, as bytes in and bytes out.

use std::sync::Arc;

use nioxide_channel::{Bytes, Error, ErrorKind, Result};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::server::UnbufferedServerConnection;
use rustls::{ClientConfig, CommonState};

use super::TlsSession;
use super::hello::{Choose, HelloReader};
use super::scratch::{Output, Scratch};
use super::side::{Job, Side, encrypted_len};

/// This is twice the longest handshake message, which rustls needs whole, with its records'
/// headers.
const MAX_UNREAD: usize = 128 << 10;
/// The most spare room that `unread` keeps. It is enough that a stream of full records never has to
/// reallocate.
const MAX_SPARE: usize = 40 << 10;

pub(super) struct Engine {
    side: Side,
    server_name: Option<Box<str>>,
    /// Part of a record, or the records of part of a handshake message. rustls remembers offsets
    /// into it, so every call must show it again.
    unread: Vec<u8>,
}

/// The result of processing some input.
pub(super) struct Received {
    pub(super) plaintext: Bytes,
    /// Records for the peer: the next step of the handshake, or an alert.
    pub(super) reply: Bytes,
    /// What followed the plain text: the peer's `close_notify`, or a failure.
    pub(super) end: Option<Result<()>>,
}

impl Engine {
    pub(super) fn client(config: Arc<ClientConfig>, server_name: &str) -> Result<Self> {
        let name = ServerName::try_from(server_name.to_owned()).map_err(|_| {
            let message = format!("{server_name:?} is neither a host name nor an IP address");
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        let side = Side::Client(UnbufferedClientConnection::new(config, name).map_err(bad_config)?);
        Ok(Self { side, server_name: Some(server_name.into()), unread: Vec::new() })
    }

    pub(super) fn server(choose: Box<Choose>) -> Self {
        let side = Side::Undecided(Box::new(HelloReader::new(choose)));
        Self { side, server_name: None, unread: Vec::new() }
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.side.state().is_none_or(CommonState::is_handshaking)
    }

    pub(super) fn is_server(&self) -> bool {
        !matches!(self.side, Side::Client(_))
    }

    /// Whether the peer has begun a handshake or a record, and not finished it.
    pub(super) fn is_mid_exchange(&self) -> bool {
        !self.unread.is_empty() || self.side.state().is_some_and(CommonState::is_handshaking)
    }

    /// The reader of the client's hello, until a configuration has been chosen.
    pub(super) fn hello(&mut self) -> Option<&mut HelloReader> {
        let Side::Undecided(hello) = &mut self.side else { return None };
        Some(hello)
    }

    /// The memory of the input that makes no whole record or handshake message yet.
    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        self.unread.capacity()
    }

    pub(super) fn session(&self) -> Option<TlsSession> {
        TlsSession::new(self.side.state()?, self.server_name.clone())
    }

    /// Processes `input`. It must not be called again once it has returned an `end`.
    pub(super) fn receive(&mut self, input: &[u8]) -> Received {
        Scratch::lend(|scratch| {
            let end = self.take_in(input, scratch).map(|is_over| is_over.then_some(())).transpose();
            if end.is_some() || self.unread.is_empty() {
                self.unread = Vec::new();
            } else if self.unread.capacity() > MAX_SPARE + 2 * self.unread.len() {
                self.unread.shrink_to_fit();
            }
            let Output { plaintext, ciphertext } = &mut scratch.output;
            Received { plaintext: plaintext.take(), reply: ciphertext.take(), end }
        })
    }

    /// Each part of `plaintext` begins a record.
    pub(super) fn encrypt(&mut self, plaintext: [&[u8]; 2], is_last: bool) -> Result<Bytes> {
        Scratch::lend(|Scratch { output, .. }| {
            output.ciphertext.reserve(plaintext.map(|part| encrypted_len(part.len())).iter().sum());
            let mut job = Job { plaintext, sends_close_notify: is_last, ..Job::default() };
            let outcome = self.side.drive(&mut self.unread, &mut job, output);
            let ciphertext = output.ciphertext.take();
            outcome.map(|_| ciphertext)
        })
    }

    /// Returns whether the peer has sent `close_notify`.
    fn take_in(&mut self, input: &[u8], scratch: &mut Scratch) -> Result<bool> {
        let (mut job, output) = (Job::default(), &mut scratch.output);
        if let Side::Undecided(hello) = &mut self.side {
            let Some(choice) = hello.read(input, &mut output.ciphertext)? else {
                self.unread.extend_from_slice(input);
                return self.check_unread().map(|()| false);
            };
            let connection = UnbufferedServerConnection::new(choice.config).map_err(bad_config)?;
            (self.side, self.server_name) = (Side::Server(connection), choice.server_name);
        }
        output.plaintext.reserve(self.unread.len() + input.len());
        // The shorter of the two is copied, so a record that trickles in takes linear time.
        if input.len() < self.unread.len() {
            self.unread.extend_from_slice(input);
            let consumed = self.side.drive(&mut self.unread, &mut job, output)?;
            self.unread.drain(..consumed);
        } else {
            scratch.input.append(&mut self.unread);
            scratch.input.extend_from_slice(input);
            let consumed = self.side.drive(&mut scratch.input, &mut job, output)?;
            self.unread.extend_from_slice(&scratch.input[consumed..]);
        }
        if !job.saw_close_notify {
            self.check_unread()?;
        }
        Ok(job.saw_close_notify)
    }

    #[inline]
    fn check_unread(&self) -> Result<()> {
        if self.unread.len() > MAX_UNREAD {
            let message = format!("found no whole TLS handshake message in {MAX_UNREAD} bytes");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(())
    }
}

fn bad_config(cause: rustls::Error) -> Error {
    Error::with_source(ErrorKind::InvalidInput, "the TLS configuration is unusable", cause)
}
