//! Looking a host up: each name that it may stand for, with both families at once.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use hickory_proto::rr::Name;
use nioxide_bootstrap::channel::EventLoopHandle;
use nioxide_bootstrap::executor::timeout;

use super::DnsConfig;
use super::answer::{Family, Found};
use super::servers::{Failure, Records, Servers};
use crate::{Error, ErrorKind, Result};

/// How long a failure is remembered, so that callers who retry at once send no flood (RFC 9520).
const FAILURE_TTL: Duration = Duration::from_secs(1);
/// How long AAAA has to contradict a denial of A. Some servers deny a name for the family that it
/// lacks, and others never answer for AAAA (RFC 4074).
const AFTER_DENIAL: Duration = Duration::from_millis(200);

pub(super) struct Search {
    servers: Servers,
    domains: Vec<Name>,
    ndots: usize,
}

impl Search {
    pub(super) fn new(config: &DnsConfig) -> Result<Self> {
        let domains = config.search.iter().map(|domain| {
            parse_name(domain).map_err(|cause| {
                let message = format!("invalid DNS configuration: the search domain {domain:?}");
                Error::with_source(ErrorKind::InvalidInput, message, cause)
            })
        });
        let domains = domains.collect::<Result<_>>()?;
        Ok(Self { servers: Servers::new(config), domains, ndots: config.ndots })
    }

    /// Calls `report` once for each family, as soon as that is known, with the time for which it
    /// holds.
    ///
    /// The first name with an address of either family decides both, so that a connect never races
    /// the addresses of two different hosts.
    pub(super) async fn run(
        &self,
        event_loop: &EventLoopHandle,
        host: &str,
        report: impl Fn(Family, Found, Duration),
    ) {
        let (names, mut failure) = match self.names_for(host) {
            Ok(names) => (names, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        // An answer holds only as long as the denials of the names before it do.
        let mut ttl = if failure.is_some() { Duration::ZERO } else { Duration::MAX };
        for name in names {
            let ask = |family| self.servers.records_of(event_loop, name.clone(), family);
            let mut questions = Family::ALL.map(|family| Some(Box::pin(ask(family))));
            let (mut outcomes, mut is_found, mut is_denied) = (Vec::new(), false, false);
            while let Some((family, outcome)) = match is_denied {
                true => timeout(AFTER_DENIAL, next_done(&mut questions)).await.unwrap_or(None),
                false => next_done(&mut questions).await,
            } {
                let addresses = outcome.as_ref().map(|records| records.addresses.as_deref());
                is_found |= matches!(addresses, Ok(Some([_, ..])));
                is_denied |= family == Family::V4 && matches!(addresses, Ok(None));
                outcomes.push((family, outcome));
                if is_found {
                    for (family, outcome) in outcomes.drain(..) {
                        let own_ttl = ttl_of(&outcome);
                        report(family, found(host, outcome), ttl.min(own_ttl));
                    }
                }
            }
            if is_found {
                return;
            }
            // The name may have an address, so the next must not stand in for it.
            let is_hopeless =
                outcomes.iter().any(|it| matches!(it, (Family::V4, Err(Failure::Unanswered(_)))));
            outcomes.retain(|(family, _)| !is_denied || *family == Family::V4);
            for (_, outcome) in outcomes {
                ttl = ttl.min(ttl_of(&outcome));
                if let Err(Failure::Declined(cause) | Failure::Unanswered(cause)) = outcome {
                    failure.get_or_insert(cause);
                }
            }
            if is_hopeless {
                break;
            }
        }
        let cause = failure.unwrap_or_else(|| Error::new(ErrorKind::Resolve, "no such host"));
        let error = cannot_resolve(ErrorKind::Resolve, host, cause);
        for family in Family::ALL {
            report(family, Err(error.clone()), ttl);
        }
    }

    /// `ndots` decides only whether the name as given comes first or last.
    fn names_for(&self, host: &str) -> Result<Vec<Name>> {
        let plain = parse_name(host)?;
        if host.ends_with('.') {
            return Ok(vec![plain]);
        }
        // A domain that would make the name too long is left out.
        let suffixed = self.domains.iter().filter_map(|it| plain.clone().append_domain(it).ok());
        let mut names: Vec<_> = suffixed.collect();
        let is_first = host.matches('.').count() >= self.ndots;
        names.insert(if is_first { 0 } else { names.len() }, plain);
        Ok(names)
    }
}

/// Takes the labels as they are, with no escapes.
pub(super) fn parse_name(text: &str) -> Result<Name> {
    let invalid = || Error::new(ErrorKind::InvalidInput, "it is not a valid DNS name in ASCII");
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(invalid());
    }
    let labels = text.strip_suffix('.').unwrap_or(text).split('.');
    Name::from_labels(labels.map(str::as_bytes)).map_err(|_| invalid())
}

pub(super) fn cannot_resolve(kind: ErrorKind, host: &str, cause: Error) -> Error {
    Error::with_source(kind, format!("cannot resolve {host:?}"), cause)
}

fn ttl_of(outcome: &Result<Records, Failure>) -> Duration {
    outcome.as_ref().map_or(FAILURE_TTL, |records| records.ttl)
}

fn found(host: &str, outcome: Result<Records, Failure>) -> Found {
    match outcome {
        Ok(records) => Ok(records.addresses.unwrap_or_default().into()),
        Err(Failure::Declined(cause) | Failure::Unanswered(cause)) => {
            Err(cannot_resolve(ErrorKind::Resolve, host, cause))
        }
    }
}

/// Takes out the next of `questions` to end. `None` once both have.
async fn next_done<F: Future>(
    questions: &mut [Option<Pin<Box<F>>>; 2],
) -> Option<(Family, F::Output)> {
    poll_fn(|cx| {
        for (family, slot) in Family::ALL.into_iter().zip(&mut *questions) {
            if let Some(question) = slot
                && let Poll::Ready(outcome) = question.as_mut().poll(cx)
            {
                *slot = None;
                return Poll::Ready(Some((family, outcome)));
            }
        }
        if questions.iter().any(Option::is_some) { Poll::Pending } else { Poll::Ready(None) }
    })
    .await
}
