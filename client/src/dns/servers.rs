//! Asking the name servers in turn, until one answers.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::Name;
use nioxide_bootstrap::channel::{EventExecutor, EventLoopHandle};
use nioxide_bootstrap::executor::timeout;
use parking_lot::Mutex;

use super::DnsConfig;
use super::answer::{Answer, Content, Family, MAX_ALIASES, is_referral};
use super::exchange::exchange;
use crate::{Error, ErrorKind};

/// How long a server that gave no answer is asked after the others.
const DEMOTION: Duration = Duration::from_secs(30);

pub(super) struct Servers {
    list: Vec<Server>,
    timeout: Duration,
    attempts: u32,
}

struct Server {
    address: SocketAddr,
    demoted_until: Mutex<Option<Instant>>,
}

/// The addresses of one family of a name.
pub(super) struct Records {
    /// `None` if the name does not exist.
    pub(super) addresses: Option<Vec<IpAddr>>,
    pub(super) ttl: Duration,
}

pub(super) enum Failure {
    /// A server replied, but could not or would not answer for this name.
    Declined(Error),
    /// No server replied, so there is no use in asking for another name.
    Unanswered(Error),
}

impl Servers {
    pub(super) fn new(config: &DnsConfig) -> Self {
        let server = |&address| Server { address, demoted_until: Mutex::new(None) };
        let list = config.servers.iter().map(server).collect();
        Self { list, timeout: config.timeout, attempts: config.attempts }
    }

    /// Finds the addresses of `name`, or of the name that its CNAMEs lead to.
    pub(super) async fn records_of(
        &self,
        event_loop: &EventLoopHandle,
        mut name: Name,
        family: Family,
    ) -> Result<Records, Failure> {
        let (mut ttl, mut aliases) = (Duration::MAX, 0);
        loop {
            let query = Query::query(name, family.record_type());
            let answer = Answer::read(&self.ask(event_loop, &query).await?, &query.name, family);
            (ttl, aliases) = (ttl.min(answer.ttl), aliases + answer.aliases);
            if aliases > MAX_ALIASES {
                let message = format!("it has more than {MAX_ALIASES} CNAMEs in a row");
                return Err(Failure::Declined(Error::new(ErrorKind::LimitExceeded, message)));
            }
            match answer.content {
                Content::Addresses(found) => return Ok(Records { addresses: Some(found), ttl }),
                Content::NoSuchName => return Ok(Records { addresses: None, ttl }),
                Content::Alias(target) => name = target,
            }
        }
    }

    /// A server that declines is not asked again, and one that gives no reply is in each round.
    async fn ask(&self, event_loop: &EventLoopHandle, query: &Query) -> Result<Message, Failure> {
        let now = || event_loop.as_executor().now();
        let (mut round, start): (Vec<_>, _) = (self.list.iter().collect(), now());
        round.sort_by_cached_key(|server| server.demoted_until.lock().is_some_and(|it| start < it));
        let (mut declined, mut unanswered) = (None, None);
        for _ in 0..self.attempts {
            for server in std::mem::take(&mut round) {
                let outcome = timeout(self.timeout, exchange(event_loop, server.address, query));
                let outcome = outcome.await.and_then(|reply| reply);
                *server.demoted_until.lock() = outcome.is_err().then(|| now() + DEMOTION);
                match outcome {
                    Ok(reply) => match refusal(&reply) {
                        None => return Ok(reply),
                        Some(why) => _ = declined.get_or_insert_with(|| server.failure(why)),
                    },
                    Err(cause) => {
                        unanswered.get_or_insert_with(|| server.failure(cause));
                        round.push(server);
                    }
                }
            }
            if round.is_empty() {
                break;
            }
        }
        let no_server = || Error::new(ErrorKind::InvalidInput, "there is no name server");
        Err(match declined {
            Some(error) => Failure::Declined(error),
            None => Failure::Unanswered(unanswered.unwrap_or_else(no_server)),
        })
    }
}

impl Server {
    fn failure(&self, cause: Error) -> Error {
        Error::with_source(cause.kind(), format!("name server {}", self.address), cause)
    }
}

/// Why `reply` is no answer, if it is none.
fn refusal(reply: &Message) -> Option<Error> {
    let why = match reply.metadata.response_code {
        ResponseCode::NoError if is_referral(reply) => "it does not recurse".into(),
        ResponseCode::NoError | ResponseCode::NXDomain => return None,
        code => format!("it replied \"{code}\""),
    };
    Some(Error::new(ErrorKind::Resolve, why))
}
