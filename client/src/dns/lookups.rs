//! The hosts that are being looked up or wait for a worker, and who waits for each.
//!
//! Lookups that hang must not keep every worker. So only half of the workers may be patient with a
//! slow lookup. The others put theirs off when a new host waits, and it starts again later.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use nioxide_bootstrap::channel::{Address, PromiseFuture};
use nioxide_bootstrap::executor::{Promise, promise};

use super::answer::{Family, Found};
use crate::{Error, ErrorKind, Result};

/// The most hosts that are looked up at once. Each has up to two sockets.
const MAX_WORKERS: usize = 128;
const MAX_PATIENT_WORKERS: usize = MAX_WORKERS / 2;
/// The most callers that may wait for one host, and the most hosts that may wait.
const MAX_WAITING: usize = 65_536;

/// Only the worker that took a host ends its lookup, and a worker counts itself out in the call
/// that finds no host left. So no host waits without a worker.
#[derive(Default)]
pub(super) struct Lookups {
    /// Those that are queued or running. The order keeps a simulation repeatable.
    hosts: BTreeMap<Arc<str>, [Part; 2]>,
    queued: VecDeque<Arc<str>>,
    /// Those that were slow, and have made room.
    put_off: VecDeque<Arc<str>>,
    workers: usize,
    patient_workers: usize,
}

/// How a worker stands toward slow lookups.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Usual,
    /// It sees its lookup through, and then those that were put off.
    Patient,
    /// It has just put one off. It takes the newest host next, since those that were queued along
    /// with that one are likely to hang too.
    Relieved,
}

/// One family of a lookup.
enum Part {
    Awaited(Vec<Caller>),
    Known(Found),
}

/// Someone who waits for one family. Each has a promise of its own, so that it can cancel alone.
pub(super) struct Caller {
    promise: Promise<Vec<Address>>,
    port: u16,
}

impl Lookups {
    /// Waits for one family of `host`, and queues its lookup if there is none.
    pub(super) fn join(
        &mut self,
        host: &str,
        family: Family,
        port: u16,
    ) -> Result<PromiseFuture<Vec<Address>>> {
        let host: Arc<str> = host.into();
        if !self.hosts.contains_key(&host) {
            if self.waiting_hosts() >= MAX_WAITING {
                self.drop_unwanted_hosts();
            }
            check_room(self.waiting_hosts(), "names")?;
            self.queued.push_back(Arc::clone(&host));
        }
        let new_parts = || Family::ALL.map(|_| Part::Awaited(Vec::new()));
        match &mut self.hosts.entry(host).or_insert_with(new_parts)[family.index()] {
            Part::Known(found) => Ok(ready(found, port)),
            Part::Awaited(callers) => {
                if callers.len() == callers.capacity().min(MAX_WAITING) {
                    callers.retain(Caller::is_waiting);
                }
                check_room(callers.len(), "callers")?;
                let (promise, future) = promise();
                callers.push(Caller { promise, port });
                Ok(future)
            }
        }
    }

    /// The first host of a new worker, if one is needed and allowed. The caller must start it.
    pub(super) fn add_worker(&mut self) -> Option<Arc<str>> {
        if self.workers == MAX_WORKERS {
            return None;
        }
        self.workers += 1;
        self.next_host(&mut Role::Usual)
    }

    /// The next host for a worker that has ended its lookup. If there is none, the worker must end.
    pub(super) fn next_host(&mut self, role: &mut Role) -> Option<Arc<str>> {
        while let Some(host) = self.pop_host(role) {
            if self.is_wanted(&host) {
                return Some(host);
            }
            self.hosts.remove(&host);
        }
        self.workers -= 1;
        None
    }

    /// Records one family of a running lookup, and returns those who waited for it.
    pub(super) fn learn(&mut self, host: &str, family: Family, found: &Found) -> Vec<Caller> {
        let Some(parts) = self.hosts.get_mut(host) else { return Vec::new() };
        let callers = mem::replace(&mut parts[family.index()], Part::Known(found.clone()));
        if parts.iter().all(|part| matches!(part, Part::Known(_))) {
            self.hosts.remove(host);
        }
        callers.into_callers()
    }

    /// Whether a running lookup must end, to make room. One that nobody waits for does so if other
    /// hosts wait, and otherwise goes on for the cache.
    pub(super) fn gives_way(&mut self, host: &Arc<str>, is_slow: bool, role: &mut Role) -> bool {
        if self.waiting_hosts() > 0 && !self.is_wanted(host) {
            self.hosts.remove(host);
            return true;
        }
        if !is_slow || *role == Role::Patient || self.queued.is_empty() {
            return false;
        }
        if self.patient_workers < MAX_PATIENT_WORKERS {
            (self.patient_workers, *role) = (self.patient_workers + 1, Role::Patient);
            return false;
        }
        // What is known would outlive its TTL here. The cache has it.
        for part in self.hosts.get_mut(host).into_iter().flatten() {
            if let Part::Known(_) = part {
                *part = Part::Awaited(Vec::new());
            }
        }
        self.put_off.push_back(Arc::clone(host));
        *role = Role::Relieved;
        true
    }

    /// Counts out a worker that was dropped while it looked `host` up, and returns the callers
    /// whom nobody will answer now.
    pub(super) fn lose_worker(&mut self, host: &str, role: Role) -> Vec<Caller> {
        self.workers -= 1;
        self.patient_workers -= usize::from(role == Role::Patient);
        let mut lost: Vec<_> = self.hosts.remove(host).into_iter().collect();
        if self.workers == 0 {
            lost.extend(mem::take(self).hosts.into_values());
        }
        lost.into_iter().flatten().flat_map(Part::into_callers).collect()
    }

    fn pop_host(&mut self, role: &mut Role) -> Option<Arc<str>> {
        if *role == Role::Patient && !self.put_off.is_empty() {
            return self.put_off.pop_front();
        }
        self.patient_workers -= usize::from(*role == Role::Patient);
        let queued = match mem::take(role) {
            Role::Relieved => self.queued.pop_back(),
            Role::Usual | Role::Patient => self.queued.pop_front(),
        };
        queued.or_else(|| self.put_off.pop_front())
    }

    fn waiting_hosts(&self) -> usize {
        self.queued.len() + self.put_off.len()
    }

    fn drop_unwanted_hosts(&mut self) {
        let Self { hosts, queued, put_off, .. } = self;
        for queue in [queued, put_off] {
            queue.retain(|host| {
                let is_wanted = hosts.get(host).is_some_and(has_callers);
                if !is_wanted {
                    hosts.remove(host);
                }
                is_wanted
            });
        }
    }

    fn is_wanted(&self, host: &str) -> bool {
        self.hosts.get(host).is_some_and(has_callers)
    }
}

fn has_callers(parts: &[Part; 2]) -> bool {
    parts.iter().any(|part| match part {
        // The newest caller is the least likely to have given up.
        Part::Awaited(callers) => callers.iter().rev().any(Caller::is_waiting),
        Part::Known(_) => false,
    })
}

impl Part {
    fn into_callers(self) -> Vec<Caller> {
        match self {
            Self::Awaited(callers) => callers,
            Self::Known(_) => Vec::new(),
        }
    }
}

impl Caller {
    /// It runs the caller's listeners, so no lock may be held.
    pub(super) fn answer(self, found: &Found) {
        self.promise.try_complete(found.clone().map(|ips| with_port(&ips, self.port)));
    }

    fn is_waiting(&self) -> bool {
        !self.promise.is_cancelled()
    }
}

pub(super) fn ready(found: &Found, port: u16) -> PromiseFuture<Vec<Address>> {
    PromiseFuture::ready(found.clone().map(|ips| with_port(&ips, port)))
}

fn with_port(ips: &[IpAddr], port: u16) -> Vec<Address> {
    ips.iter().map(|&ip| SocketAddr::new(ip, port).into()).collect()
}

fn check_room(waiting: usize, what: &str) -> Result<()> {
    if waiting < MAX_WAITING {
        return Ok(());
    }
    Err(Error::new(ErrorKind::LimitExceeded, format!("{MAX_WAITING} {what} are waiting already")))
}
