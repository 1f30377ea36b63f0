//! What a server's reply says about a name.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, RecordType};

use crate::Result;

/// The most addresses that are kept for one family of one host.
const MAX_ADDRESSES: usize = 128;
/// The longest chain of CNAMEs, over all the replies that it takes.
pub(super) const MAX_ALIASES: usize = 16;
/// A name that has just been created should not stay unknown for as long as some zones ask.
const MAX_NEGATIVE_TTL: Duration = Duration::from_secs(60);
/// For a denial without an SOA record, as forwarders give for their local names.
const DEFAULT_NEGATIVE_TTL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    V6,
    V4,
}

impl Family {
    /// In the order of preference (RFC 8305). Arrays with an item for each are in this order too.
    pub(super) const ALL: [Self; 2] = [Self::V6, Self::V4];

    pub(super) fn index(self) -> usize {
        self as usize
    }

    pub(super) fn record_type(self) -> RecordType {
        match self {
            Self::V6 => RecordType::AAAA,
            Self::V4 => RecordType::A,
        }
    }
}

/// What callers get for one family of a host: its addresses, which may be none, or a failure.
pub(super) type Found = Result<Arc<[IpAddr]>>;

/// What one reply says about one family of one name.
pub(super) struct Answer {
    pub(super) content: Content,
    /// The shortest of all the records that led here.
    pub(super) ttl: Duration,
    /// How many CNAMEs were followed. It is above [`MAX_ALIASES`] if they did not end.
    pub(super) aliases: usize,
}

pub(super) enum Content {
    /// None if the name exists with other records only.
    Addresses(Vec<IpAddr>),
    NoSuchName,
    /// The reply ends in a CNAME, whose target needs a question of its own.
    Alias(Name),
}

impl Answer {
    /// Only records on the chain that starts at `name` count, so a reply cannot slip in others.
    pub(super) fn read(reply: &Message, name: &Name, family: Family) -> Self {
        let (mut name, mut ttl, mut aliases) = (name, Duration::MAX, 0);
        let records = || reply.answers.iter().filter(|record| record.dns_class == DNSClass::IN);
        while aliases <= MAX_ALIASES
            && let Some((target, seconds)) = records().find_map(|record| match &record.data {
                RData::CNAME(target) if record.name == *name => Some((&target.0, record.ttl)),
                _ => None,
            })
        {
            (name, ttl, aliases) = (target, ttl.min(lifetime(seconds)), aliases + 1);
        }

        let mut addresses = Vec::new();
        for record in records().filter(|record| record.name == *name) {
            let ip = match (&record.data, family) {
                (RData::A(ip), Family::V4) => IpAddr::V4(ip.0),
                (RData::AAAA(ip), Family::V6) => IpAddr::V6(ip.0),
                _ => continue,
            };
            ttl = ttl.min(lifetime(record.ttl));
            if addresses.len() < MAX_ADDRESSES && !addresses.contains(&ip) {
                addresses.push(ip);
            }
        }
        if !addresses.is_empty() {
            return Self { content: Content::Addresses(addresses), ttl, aliases };
        }

        let denial_ttl = negative_ttl(reply);
        let content = if reply.metadata.response_code == ResponseCode::NXDomain {
            Content::NoSuchName
        } else if aliases > 0 && denial_ttl.is_none() {
            return Self { content: Content::Alias(name.clone()), ttl, aliases };
        } else {
            Content::Addresses(addresses)
        };
        Self { content, ttl: ttl.min(denial_ttl.unwrap_or(DEFAULT_NEGATIVE_TTL)), aliases }
    }
}

/// Whether `reply` only points to other servers, as one that does not recurse gives.
pub(super) fn is_referral(reply: &Message) -> bool {
    let knows = reply.metadata.authoritative || reply.metadata.recursion_available;
    !knows && reply.answers.is_empty() && negative_ttl(reply).is_none()
}

/// How long a denial holds, by its SOA record (RFC 2308).
fn negative_ttl(reply: &Message) -> Option<Duration> {
    reply.authorities.iter().find_map(|record| match &record.data {
        RData::SOA(soa) => Some(lifetime(record.ttl.min(soa.minimum)).min(MAX_NEGATIVE_TTL)),
        _ => None,
    })
}

/// A TTL with its highest bit set counts as zero (RFC 2181).
fn lifetime(ttl: u32) -> Duration {
    Duration::from_secs(if ttl.cast_signed() < 0 { 0 } else { ttl.into() })
}
