//! What a header says, in either version.

use std::iter;
use std::net::{IpAddr, SocketAddr};

use nioxide_channel::{Address, Bytes, Channel, Error, ErrorKind, Result};

use super::malformed;

/// What the length field of version 2 leaves beside the longest addresses.
const MAX_TLVS_LEN: usize = u16::MAX as usize - 216;

/// The two ends of a client's connection, and in version 2 any further fields (TLVs).
///
/// The default has no addresses, as for a proxy's own health check. The receiver then goes by the socket's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ProxyHeader {
    ends: Option<(Address, Address)>,
    /// As on the wire, and well formed.
    tlvs: Bytes,
}

impl ProxyHeader {
    /// For a client at `source` that has connected to `destination`.
    pub fn new(source: impl Into<Address>, destination: impl Into<Address>) -> Self {
        Self { ends: Some((source.into(), destination.into())), tlvs: Bytes::new() }
    }

    /// For the peer of an accepted channel. If that has accepted a header itself, these are its addresses.
    pub fn of(channel: &Channel) -> Self {
        Self { ends: channel.peer_addr().zip(channel.local_addr()), tlvs: Bytes::new() }
    }

    /// Adds a field, which only version 2 sends. It fails if the fields would pass 65,319 bytes,
    /// with three for each one's type and length. Four bytes of type 3 are a CRC32C checksum, which is
    /// filled in when the header is sent.
    pub fn with_tlv(self, kind: u8, value: &[u8]) -> Result<Self> {
        if self.tlvs.len() + 3 + value.len() > MAX_TLVS_LEN {
            let message = format!("a PROXY header has room for {MAX_TLVS_LEN} bytes of fields");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let len = (value.len() as u16).to_be_bytes();
        Ok(Self { tlvs: [&self.tlvs, &[kind][..], &len, value].concat().into(), ..self })
    }

    /// The client's address.
    pub fn source(&self) -> Option<&Address> {
        Some(&self.ends.as_ref()?.0)
    }

    /// The address that the client has connected to.
    pub fn destination(&self) -> Option<&Address> {
        Some(&self.ends.as_ref()?.1)
    }

    /// The type and the value of each field, in their order.
    pub fn tlvs(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = &self.tlvs[..];
        iter::from_fn(move || take_tlv(&mut rest))
    }

    pub(super) fn with_encoded_tlvs(self, tlvs: &[u8]) -> Result<Self> {
        let mut rest = tlvs;
        while !rest.is_empty() {
            take_tlv(&mut rest).ok_or_else(|| malformed("a field runs past its end"))?;
        }
        Ok(Self { tlvs: Bytes::copy_from_slice(tlvs), ..self })
    }

    pub(super) fn encoded_tlvs(&self) -> &[u8] {
        &self.tlvs
    }

    /// Both ends in one family, as the protocol needs. A dual-stack listener's IPv4 clients are IPv4.
    pub(super) fn ip_ends(&self) -> Option<[SocketAddr; 2]> {
        let (Address::Ip(source), Address::Ip(destination)) = self.ends.as_ref()? else {
            return None;
        };
        let is_v4 = [source, destination].iter().all(|it| it.ip().to_canonical().is_ipv4());
        Some([source, destination].map(|end| match end.ip() {
            ip if is_v4 => SocketAddr::new(ip.to_canonical(), end.port()),
            IpAddr::V4(ip) => SocketAddr::new(ip.to_ipv6_mapped().into(), end.port()),
            IpAddr::V6(_) => *end,
        }))
    }
}

fn take_tlv<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[kind, high, low], rest) = bytes.split_first_chunk()?;
    let (value, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
    *bytes = rest;
    Some((kind, value))
}
