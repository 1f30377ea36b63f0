//! The client's side of HTTP's CONNECT.

use std::mem;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use httparse::Status;
use nioxide_channel::bytes::{Buf, BytesMut};
use nioxide_channel::{Bytes, Error, ErrorKind, Result};

use super::settings::Credentials;
use super::{Refusal, Step};

/// For the response's head, together with those of interim responses.
const MAX_HEAD_LEN: usize = 16 << 10;
const MAX_FIELDS: usize = 100;

pub(super) struct Connect {
    request: Bytes,
    bytes_left: usize,
}

impl Connect {
    pub(super) fn new(target: &str, credentials: Option<&Credentials>) -> Result<Self> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(Credentials { user, password }) = credentials {
            if user.contains(&b':') {
                let message = "an HTTP proxy cannot take a user whose name has a colon";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            let token = BASE64_STANDARD.encode([user, &b":"[..], password].concat());
            request += &format!("Proxy-Authorization: Basic {token}\r\n");
        }
        Ok(Self { request: (request + "\r\n").into(), bytes_left: MAX_HEAD_LEN })
    }

    pub(super) fn take_request(&mut self) -> Bytes {
        mem::take(&mut self.request)
    }

    /// Consumes the heads that are whole. A success has no body, whatever its fields say.
    pub(super) fn advance(&mut self, input: &mut BytesMut) -> Result<Step> {
        loop {
            let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
            let mut response = httparse::Response::new(&mut fields);
            let parsed = response.parse(&input[..input.len().min(self.bytes_left)]);
            let (len, status) = match (parsed, response.code) {
                (_, Some(407)) => return Err(Refusal::Credentials.into_error()),
                (_, Some(status @ (..=99 | 101 | 300..))) => {
                    return Err(Refusal::Http(status).into_error());
                }
                (Ok(Status::Complete(len)), status) => (len, status),
                (Ok(Status::Partial), _) if input.len() < self.bytes_left => {
                    return Ok(Step::AwaitMore);
                }
                (Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders), _) => {
                    let message = format!(
                        "the proxy's response has more than {MAX_HEAD_LEN} bytes or {MAX_FIELDS} fields"
                    );
                    return Err(Error::new(ErrorKind::LimitExceeded, message));
                }
                (Err(cause), _) => {
                    let message = "the proxy's response is not HTTP";
                    return Err(Error::with_source(ErrorKind::Decode, message, cause));
                }
            };
            input.advance(len);
            self.bytes_left -= len;
            if status >= Some(200) {
                return Ok(Step::Open);
            }
        }
    }
}
