//! The client's side of SOCKS5: choosing a method, logging in, and the CONNECT command.

use std::mem;
use std::net::IpAddr;

use nioxide_channel::bytes::{Buf, BytesMut};
use nioxide_channel::{Bytes, Error, ErrorKind, Result};

use super::host::Host;
use super::settings::Credentials;
use super::{Refusal, Step};

const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const SUCCESS: u8 = 0;

const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const NO_ACCEPTABLE_METHOD: u8 = 0xFF;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

pub(super) struct Socks5 {
    awaited: Awaited,
    login: Option<Bytes>,
    request: Bytes,
}

#[derive(Clone, Copy)]
enum Awaited {
    Method,
    LoginStatus,
    Reply,
}

impl Socks5 {
    pub(super) fn new(host: &Host, port: u16, credentials: Option<&Credentials>) -> Result<Self> {
        let mut request = vec![VERSION, CONNECT, 0];
        match host {
            Host::Ip(IpAddr::V4(ip)) => request.extend([IPV4].into_iter().chain(ip.octets())),
            Host::Ip(IpAddr::V6(ip)) => request.extend([IPV6].into_iter().chain(ip.octets())),
            Host::Name(name) => {
                request.extend([NAME, name.len() as u8].into_iter().chain(name.bytes()))
            }
        }
        request.extend(port.to_be_bytes());
        let login = credentials.map(login).transpose()?;
        Ok(Self { awaited: Awaited::Method, login, request: request.into() })
    }

    pub(super) fn greeting(&self) -> Bytes {
        Bytes::from_static(match self.login {
            Some(_) => &[VERSION, 2, NO_LOGIN, PASSWORD],
            None => &[VERSION, 1, NO_LOGIN],
        })
    }

    /// Consumes one message of the proxy's, if it is whole.
    pub(super) fn advance(&mut self, input: &mut BytesMut) -> Result<Step> {
        match (self.awaited, &input[..]) {
            // Some proxies give the protocol's version here, and not that of the login.
            (Awaited::LoginStatus, [LOGIN_VERSION | VERSION, SUCCESS, ..])
            | (Awaited::Method, [VERSION, NO_LOGIN, ..]) => {
                input.advance(2);
                self.awaited = Awaited::Reply;
                Ok(Step::Send(mem::take(&mut self.request)))
            }
            (Awaited::Method, [VERSION, PASSWORD, ..]) => {
                input.advance(2);
                self.awaited = Awaited::LoginStatus;
                self.login.take().map(Step::Send).ok_or_else(|| Refusal::Credentials.into_error())
            }
            (Awaited::LoginStatus, [LOGIN_VERSION | VERSION, _, ..])
            | (Awaited::Method, [VERSION, NO_ACCEPTABLE_METHOD, ..]) => {
                Err(Refusal::Credentials.into_error())
            }
            (Awaited::Reply, [VERSION, SUCCESS, rest @ ..]) => {
                let Some(len) = reply_len(rest)?.filter(|len| *len <= input.len()) else {
                    return Ok(Step::AwaitMore);
                };
                input.advance(len);
                Ok(Step::Open)
            }
            (Awaited::Reply, &[VERSION, code, ..]) => Err(Refusal::Socks5(code).into_error()),
            (Awaited::LoginStatus, [LOGIN_VERSION]) | (_, [] | [VERSION]) => Ok(Step::AwaitMore),
            _ => Err(malformed()),
        }
    }
}

fn login(Credentials { user, password }: &Credentials) -> Result<Bytes> {
    let mut message = vec![LOGIN_VERSION];
    for field in [user, password] {
        let too_long = "SOCKS5 takes a user and a password of at most 255 bytes each";
        let len = u8::try_from(field.len());
        message.push(len.map_err(|_| Error::new(ErrorKind::InvalidInput, too_long))?);
        message.extend(field);
    }
    Ok(message.into())
}

/// The length of a whole reply, from what follows its version and its code.
fn reply_len(rest: &[u8]) -> Result<Option<usize>> {
    let address_len = match *rest {
        [_, IPV4, ..] => 4,
        [_, IPV6, ..] => 16,
        [_, NAME, len, ..] => 1 + usize::from(len),
        [] | [_] | [_, NAME] => return Ok(None),
        _ => return Err(malformed()),
    };
    Ok(Some(4 + address_len + 2))
}

fn malformed() -> Error {
    Error::new(ErrorKind::Decode, "the proxy's reply is not SOCKS5")
}
