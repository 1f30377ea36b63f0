//! Version 1: a line of text.

use std::net::{IpAddr, SocketAddr};

use nioxide_channel::Result;

use super::{ProxyHeader, malformed};

pub(super) const SIGNATURE: &[u8] = b"PROXY ";
const MAX_LEN: usize = 107;

/// The header at the start of `input` and its length, once it is whole.
pub(super) fn decode(input: &[u8]) -> Result<Option<(ProxyHeader, usize)>> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_LEN)]) else {
        return if input.len() < MAX_LEN {
            Ok(None)
        } else {
            Err(malformed("its line is too long"))
        };
    };
    let line = input[..end].strip_suffix(b"\r").ok_or_else(|| malformed("its line lacks a CR"))?;
    let words: Vec<_> = line.split(|byte| *byte == b' ').skip(1).collect();
    let header = match words[..] {
        [b"UNKNOWN", ..] => ProxyHeader::default(),
        [family @ (b"TCP4" | b"TCP6"), source, destination, source_port, destination_port] => {
            let end = |ip, port| {
                let end = address(ip, port).filter(|it| it.is_ipv4() == (family == b"TCP4"));
                end.ok_or_else(|| malformed("an address or a port is not one"))
            };
            ProxyHeader::new(end(source, source_port)?, end(destination, destination_port)?)
        }
        _ => return Err(malformed("expected TCP4 or TCP6, two addresses and two ports")),
    };
    Ok(Some((header, end + 1)))
}

pub(super) fn encode(header: &ProxyHeader) -> String {
    let Some([from, to]) = header.ip_ends() else { return "PROXY UNKNOWN\r\n".into() };
    let family = if from.is_ipv4() { "TCP4" } else { "TCP6" };
    format!("PROXY {family} {} {} {} {}\r\n", from.ip(), to.ip(), from.port(), to.port())
}

/// A port has no sign and no leading zero.
fn address(ip: &[u8], port: &[u8]) -> Option<SocketAddr> {
    let ip: IpAddr = str::from_utf8(ip).ok()?.parse().ok()?;
    let port = Some(port).filter(|it| matches!(it, [b'0'] | [b'1'..=b'9', ..]))?;
    Some(SocketAddr::new(ip, str::from_utf8(port).ok()?.parse().ok()?))
}
