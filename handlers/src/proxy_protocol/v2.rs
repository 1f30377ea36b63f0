//! Version 2: a signature, a command, a family, a length, the addresses, and TLVs.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use nioxide_channel::{Address, Result, UnixAddress};

use super::{ProxyHeader, malformed};

pub(super) const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const FIXED_LEN: usize = SIGNATURE.len() + 4;

/// The commands, with the version in their upper half.
const LOCAL: u8 = 0x20;
const PROXY: u8 = 0x21;

/// The families, which share a byte with the transport.
const UNSPECIFIED: u8 = 0x00;
const INET: u8 = 0x10;
const INET6: u8 = 0x20;
const UNIX: u8 = 0x30;
const STREAM: u8 = 0x01;
const DATAGRAM: u8 = 0x02;

const UNIX_NAME_LEN: usize = 108;

/// The type of the field that holds a checksum of the whole header.
const CRC32C: u8 = 0x03;

/// The header at the start of `input` and its length, once it is whole.
pub(super) fn decode(input: &[u8]) -> Result<Option<(ProxyHeader, usize)>> {
    let Some(&[command, protocol, high, low]) = input.get(SIGNATURE.len()..FIXED_LEN) else {
        return Ok(None);
    };
    if !matches!(command, LOCAL | PROXY) {
        return Err(malformed("its version or its command is unknown"));
    }
    let len = FIXED_LEN + usize::from(u16::from_be_bytes([high, low]));
    let Some(body) = input.get(FIXED_LEN..len) else { return Ok(None) };
    let header =
        if command == LOCAL { ProxyHeader::default() } else { decode_body(protocol, body)? };
    if let Some(field) = checksum_field(&header, len)
        && input[field.clone()] != checksum(&input[..len], field)
    {
        return Err(malformed("its checksum is wrong"));
    }
    Ok(Some((header, len)))
}

pub(super) fn encode(header: &ProxyHeader) -> Vec<u8> {
    let (command, protocol, mut body) =
        match (header.ip_ends(), header.source(), header.destination()) {
            (Some(ends), ..) => {
                let ips = ends.iter().flat_map(|end| match end.ip() {
                    IpAddr::V4(ip) => ip.octets().to_vec(),
                    IpAddr::V6(ip) => ip.octets().to_vec(),
                });
                let ports = ends.iter().flat_map(|end| end.port().to_be_bytes());
                let family = if ends[0].is_ipv4() { INET } else { INET6 };
                (PROXY, family | STREAM, ips.chain(ports).collect())
            }
            (_, Some(Address::Unix(source)), Some(Address::Unix(destination))) => {
                (PROXY, UNIX | STREAM, [encode_unix(source), encode_unix(destination)].concat())
            }
            (_, Some(_), _) => (PROXY, UNSPECIFIED, Vec::new()),
            (_, None, _) => (LOCAL, UNSPECIFIED, Vec::new()),
        };
    // The length fits: `with_tlv` leaves room for any addresses, and an accepted header does not grow.
    body.extend(header.encoded_tlvs());
    let len = (body.len() as u16).to_be_bytes();
    let mut encoded = [SIGNATURE, &[command, protocol], &len, &body].concat();
    // The checksum of an accepted header does not fit one that has changed.
    if let Some(field) = checksum_field(header, encoded.len()).filter(|it| it.len() == 4) {
        let sum = checksum(&encoded, field.clone());
        encoded[field].copy_from_slice(&sum);
    }
    encoded
}

/// Where the checksum's value stands in the `len` bytes of `header`, if it has one.
fn checksum_field(header: &ProxyHeader, len: usize) -> Option<Range<usize>> {
    let mut end = len - header.encoded_tlvs().len();
    header.tlvs().find_map(|(kind, value)| {
        end += 3 + value.len();
        (kind == CRC32C).then(|| end - value.len()..end)
    })
}

/// The CRC-32C of `encoded`, with zeros in `field`. A header is too short to be worth a table.
fn checksum(encoded: &[u8], field: Range<usize>) -> [u8; 4] {
    let mut crc = u32::MAX;
    for (index, &byte) in encoded.iter().enumerate() {
        crc ^= if field.contains(&index) { 0 } else { byte.into() };
        for _ in 0..8 {
            crc = (crc >> 1) ^ ((crc & 1) * 0x82F6_3B78);
        }
    }
    (!crc).to_be_bytes()
}

fn decode_body(protocol: u8, mut body: &[u8]) -> Result<ProxyHeader> {
    let ends = match (protocol & 0xF0, protocol & 0x0F) {
        (INET, STREAM | DATAGRAM) => take_ip_ends::<4>(&mut body),
        (INET6, STREAM | DATAGRAM) => take_ip_ends::<16>(&mut body),
        (UNIX, STREAM | DATAGRAM) => take_unix(&mut body).zip(take_unix(&mut body)),
        // Nothing tells where such a header's addresses end and its fields begin.
        (..=UNIX, ..=DATAGRAM) => return Ok(ProxyHeader::default()),
        _ => return Err(malformed("its family or its transport is unknown")),
    };
    let (source, destination) =
        ends.ok_or_else(|| malformed("it is shorter than its addresses"))?;
    ProxyHeader::new(source, destination).with_encoded_tlvs(body)
}

fn take_ip_ends<const N: usize>(body: &mut &[u8]) -> Option<(Address, Address)>
where
    IpAddr: From<[u8; N]>,
{
    let (source, destination) = (take::<N>(body)?, take::<N>(body)?);
    let mut end =
        |ip| Some(SocketAddr::new(IpAddr::from(ip), u16::from_be_bytes(take(body)?)).into());
    end(source).zip(end(destination))
}

/// A name that this system cannot express counts as none.
fn take_unix(body: &mut &[u8]) -> Option<Address> {
    let field = take::<UNIX_NAME_LEN>(body)?;
    let name = String::from_utf8_lossy(&field);
    let address = match name.trim_end_matches('\0').strip_prefix('\0') {
        Some(name) => UnixAddress::abstract_name(name),
        None => UnixAddress::new(name.split('\0').next().unwrap_or_default()),
    };
    Some(address.unwrap_or(UnixAddress::UNNAMED).into())
}

fn encode_unix(address: &UnixAddress) -> Vec<u8> {
    let mut name = match (address.as_path(), address.to_string().strip_prefix("unix:@")) {
        (Some(path), _) => path.as_os_str().as_encoded_bytes().to_vec(),
        (None, Some(name)) => [b"\0", name.as_bytes()].concat(),
        (None, None) => Vec::new(),
    };
    name.resize(UNIX_NAME_LEN, 0);
    name
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}
