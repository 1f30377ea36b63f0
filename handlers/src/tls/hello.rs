//! A server's first step: reading the client's hello, and choosing a configuration by it.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;

use nioxide_channel::{Error, ErrorKind, PooledBuffer, Result};
use rustls::ServerConfig;
use rustls::server::{Accepted, Acceptor, ClientHello};

use super::side::handshake_error;

/// A record with the fatal alert `unrecognized_name`.
const UNRECOGNIZED_NAME: [u8; 7] = [21, 3, 3, 0, 2, 2, 112];
/// A record with the fatal alert `internal_error`.
const INTERNAL_ERROR: [u8; 7] = [21, 3, 3, 0, 2, 2, 80];

pub(super) type Choose = dyn FnMut(ClientHello<'_>) -> Decision;

/// The configuration for a client, or `None` to refuse it.
pub(super) type Verdict = Result<Option<Arc<ServerConfig>>>;
pub(super) type PendingConfig = Pin<Box<dyn Future<Output = Verdict>>>;

pub(super) enum Decision {
    Now(Verdict),
    Later(PendingConfig),
}

/// Parses a copy of the hello. The connection that is then made reads the same bytes again.
pub(super) struct HelloReader {
    state: State,
    server_name: Option<Box<str>>,
}

enum State {
    Reading(Box<Acceptor>, Box<Choose>),
    /// The handler takes the future, and brings its verdict back.
    Waiting(Option<PendingConfig>),
    Decided(Verdict),
}

pub(super) struct Choice {
    pub(super) config: Arc<ServerConfig>,
    pub(super) server_name: Option<Box<str>>,
}

impl HelloReader {
    pub(super) fn new(choose: Box<Choose>) -> Self {
        Self { state: State::Reading(Box::default(), choose), server_name: None }
    }

    /// `None` until the hello is whole and has its verdict. A refusal leaves its alert in `reply`.
    pub(super) fn read(
        &mut self,
        input: &[u8],
        reply: &mut PooledBuffer,
    ) -> Result<Option<Choice>> {
        if let State::Reading(acceptor, choose) = &mut self.state {
            let send = |alert: &[u8]| reply.extend_from_slice(alert);
            let Some(accepted) = parse_hello(acceptor, input, send)? else { return Ok(None) };
            let hello = accepted.client_hello();
            self.server_name = hello.server_name().map(Box::from);
            self.state = match choose(hello) {
                Decision::Now(verdict) => State::Decided(verdict),
                Decision::Later(pending) => State::Waiting(Some(pending)),
            };
        }
        let State::Decided(verdict) = &mut self.state else { return Ok(None) };
        let name = self.server_name.as_deref().unwrap_or("no name");
        match mem::replace(verdict, Ok(None)) {
            Ok(Some(config)) => Ok(Some(Choice { config, server_name: self.server_name.take() })),
            Ok(None) => {
                reply.extend_from_slice(&UNRECOGNIZED_NAME);
                let message = format!("refused a TLS client that asked for {name}");
                Err(Error::new(ErrorKind::Decode, message))
            }
            Err(cause) => {
                reply.extend_from_slice(&INTERNAL_ERROR);
                let message = format!("cannot fetch the certificate for {name}");
                Err(Error::with_source(cause.kind(), message, cause))
            }
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    /// The future of the verdict, the first time that it is asked for.
    pub(super) fn take_pending(&mut self) -> Option<PendingConfig> {
        let State::Waiting(pending) = &mut self.state else { return None };
        pending.take()
    }

    /// The next [`read`](Self::read) acts on `verdict`.
    pub(super) fn decide(&mut self, verdict: Verdict) {
        self.state = State::Decided(verdict);
    }
}

/// Gives `acceptor` more input, and returns the hello once it is whole. If it is malformed, `send`
/// gets the alert.
pub(super) fn parse_hello(
    acceptor: &mut Acceptor,
    mut input: &[u8],
    send: impl FnOnce(&[u8]),
) -> Result<Option<Accepted>> {
    while !input.is_empty() {
        acceptor.read_tls(&mut input).map_err(|cause| {
            Error::with_source(ErrorKind::LimitExceeded, "the TLS hello is over 64 KiB", cause)
        })?;
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => return Ok(Some(accepted)),
            Err((cause, mut alert)) => {
                let mut record = Vec::new();
                alert.write_all(&mut record)?;
                send(&record);
                return Err(handshake_error(cause));
            }
        }
    }
    Ok(None)
}
