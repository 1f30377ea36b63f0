//! A proxy's reasons for not opening a tunnel.

use std::fmt;

/// Why a proxy has refused. It is the source of the channel's error, whose kind is
/// [`Io`](crate::ErrorKind::Io) as for a refused connect, so [downcast](crate::Error::downcast_ref) to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// It wants credentials, or other ones. In HTTP that is the status 407.
    Credentials,
    /// The reply code of SOCKS5, such as 5 if the target has refused the connection.
    Socks5(u8),
    /// The status of the response to CONNECT.
    Http(u16),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Credentials => f.write_str("the proxy wants credentials, or other ones"),
            Self::Http(status) => write!(f, "the proxy answered with the status {status}"),
            Self::Socks5(code) => {
                let meaning = match code {
                    1 => "general failure",
                    2 => "not allowed",
                    3 => "network unreachable",
                    4 => "host unreachable",
                    5 => "connection refused",
                    6 => "TTL expired",
                    7 => "command not supported",
                    8 => "address type not supported",
                    _ => "unknown",
                };
                write!(f, "the proxy answered with the code {code} ({meaning})")
            }
        }
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    pub(super) fn into_error(self) -> crate::Error {
        crate::Error::with_source(crate::ErrorKind::Io, "", self)
    }
}
