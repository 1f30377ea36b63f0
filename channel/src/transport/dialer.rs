//! Connecting: one deadline over the lookup and a staggered race of the addresses (RFC 8305).

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{HashSet, VecDeque};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use nioxide_event_loop::executor::TimerId;
use nioxide_event_loop::seam::{
    Connect, ConnectError, DetachedSocket, Opened, Protocol, SocketKey,
};
use nioxide_event_loop::{Error, ErrorKind, Result};

use crate::address::{Address, Remote};
use crate::core::{LocalChannel, refuse_connect, route};
use crate::handle::CloseReason;
use crate::output::ChannelPromise;
use crate::resolver::Lookup;
use crate::settings::ChannelConfig;
use crate::state::{Change, Phase};

/// Where TCP would send its SYN again, a Unix socket reports the full backlog and gives up. So the
/// attempt is repeated, after a wait that doubles.
const SHORTEST_RETRY: Duration = Duration::from_millis(1);
const LONGEST_RETRY: Duration = Duration::from_millis(250);
/// How long the first addresses wait for those of a preferred part of the lookup.
const RESOLUTION_DELAY: Duration = Duration::from_millis(50);

/// The part of a transport that connects.
#[derive(Default)]
pub(super) struct Dialer {
    /// The local address that the channel has chosen, until it connects.
    local: Cell<Option<Address>>,
    race: Cell<Option<Rc<Race>>>,
}

impl Dialer {
    pub(super) fn set_local(&self, local: Option<Address>) {
        self.local.set(local);
    }

    pub(super) fn dial(
        &self,
        channel: &LocalChannel,
        protocol: Protocol,
        remote: Remote,
        promise: ChannelPromise,
    ) {
        if channel.lifecycle().phase() == Phase::Connecting {
            return channel
                .pipeline()
                .fail(promise, refuse_connect(&remote, "a connect is pending"));
        }
        channel.pipeline().change_lifecycle(Change::Enter(Phase::Connecting));
        let (handle, cancellable) = (channel.handle().clone(), promise.share());
        let progress = Progress { deadline: set_deadline(channel, &remote), ..Progress::default() };
        let race = Rc::new(Race {
            protocol,
            local: self.local.take(),
            remote,
            promise,
            progress: RefCell::new(Some(progress)),
        });
        // First, since a cancellation stops the race through here.
        self.race.set(Some(Rc::clone(&race)));
        cancellable.on_cancel(move || route::abort(&handle, CloseReason::Aborted));
        race.look_up(channel);
    }

    /// Ends the lookup, the attempts and the timers, and returns the connect's promise.
    pub(super) fn stop(&self, channel: &LocalChannel) -> Option<ChannelPromise> {
        let race = self.race.take()?;
        let progress = race.progress.take()?;
        channel.cancel_timer(progress.deadline);
        channel.cancel_timer(progress.next_attempt);
        if let Ok(network) = channel.network() {
            progress.racing.iter().for_each(|(_, attempt)| network.cancel_connect(*attempt));
        }
        for lookup in progress.lookups.iter().flatten() {
            lookup.cancel();
        }
        Some(race.promise.share())
    }
}

struct Race {
    protocol: Protocol,
    local: Option<Address>,
    remote: Remote,
    promise: ChannelPromise,
    /// Gone once the race has stopped, so that a result which comes later changes nothing.
    progress: RefCell<Option<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// The parts of the lookup, the preferred one first. Each is taken out when it ends.
    lookups: Vec<Option<Lookup>>,
    /// Reported if no address was found.
    lookup_failure: Option<Error>,
    /// All that have arrived, so that none is tried twice.
    known: HashSet<Address>,
    untried: VecDeque<Address>,
    racing: Vec<(Address, SocketKey)>,
    /// That of the best address is the one reported.
    first_failure: Option<Error>,
    deadline: Option<TimerId>,
    next_attempt: Option<TimerId>,
    last_retry_wait: Duration,
}

impl Progress {
    fn is_looking_up(&self) -> bool {
        self.lookups.iter().any(Option::is_some)
    }

    /// Whether nothing has been tried, and a part that is preferred to `part` may still come.
    fn awaits_better_than(&self, part: usize) -> bool {
        self.untried.len() == self.known.len() && self.lookups[..part].iter().any(Option::is_some)
    }

    /// New addresses go first: they are either preferred, or of a family that has not had its turn.
    fn add(&mut self, mut addresses: Vec<Address>) {
        addresses.retain(|address| self.known.insert(address.clone()));
        addresses.extend(self.untried.drain(..));
        self.untried = alternate_families(addresses);
    }
}

impl Race {
    fn look_up(self: Rc<Self>, channel: &LocalChannel) {
        let lookups = self.remote.addresses_in_parts();
        let Some(mut progress) = self.progress() else {
            return lookups.iter().for_each(|lookup| _ = lookup.cancel());
        };
        progress.lookups = lookups.iter().cloned().map(Some).collect();
        drop(progress);
        if lookups.is_empty() {
            return self.try_next_address(channel);
        }
        for (part, lookup) in lookups.iter().enumerate() {
            let this = Rc::clone(&self);
            let resolved = channel.callback(move |it, found| this.resolved(it, part, found));
            if let Err(error) = lookup.add_local_listener(resolved) {
                return channel.closer().abort(CloseReason::Error(error));
            }
        }
    }

    fn progress(&self) -> Option<RefMut<'_, Progress>> {
        RefMut::filter_map(self.progress.borrow_mut(), Option::as_mut).ok()
    }

    fn resolved(self: &Rc<Self>, channel: &LocalChannel, part: usize, found: Result<Vec<Address>>) {
        let Some(mut progress) = self.progress() else { return };
        progress.lookups[part] = None;
        match found {
            Ok(addresses) => progress.add(addresses),
            Err(error) => _ = progress.lookup_failure.get_or_insert(error),
        }
        if progress.awaits_better_than(part) {
            if progress.next_attempt.is_none() && !progress.untried.is_empty() {
                progress.next_attempt = self.try_next_after(RESOLUTION_DELAY, channel);
            }
        } else if progress.racing.is_empty() || progress.next_attempt.is_none() {
            drop(progress);
            self.try_next_address(channel);
        }
    }

    fn try_next_after(self: &Rc<Self>, wait: Duration, channel: &LocalChannel) -> Option<TimerId> {
        let this = Rc::clone(self);
        channel.schedule(wait, move |channel| this.try_next_address(channel))
    }

    /// Starts the next attempt, or gives up if there is none, none is racing and none may come.
    fn try_next_address(self: &Rc<Self>, channel: &LocalChannel) {
        let Some(mut progress) = self.progress() else { return };
        channel.cancel_timer(progress.next_attempt.take());
        while let Some(address) = progress.untried.pop_front() {
            let wait = match self.start_attempt(channel, &address) {
                Ok(attempt) => {
                    progress.racing.push((address, attempt));
                    channel.settings().connect_attempt_delay
                }
                Err(error) if matches!(address, Address::Unix(_)) && would_block(&error) => {
                    progress.untried.push_back(address);
                    progress.last_retry_wait =
                        (progress.last_retry_wait * 2).clamp(SHORTEST_RETRY, LONGEST_RETRY);
                    progress.last_retry_wait
                }
                Err(error) => {
                    progress.first_failure.get_or_insert(error);
                    continue;
                }
            };
            if !progress.untried.is_empty() || progress.is_looking_up() {
                progress.next_attempt = self.try_next_after(wait, channel);
            }
            return;
        }
        if progress.racing.is_empty() && !progress.is_looking_up() {
            let failure = progress.first_failure.take().or(progress.lookup_failure.take());
            let error = failure.unwrap_or_else(|| no_address(&self.remote));
            drop(progress);
            channel.closer().abort(CloseReason::Error(error));
        }
    }

    fn start_attempt(self: &Rc<Self>, channel: &LocalChannel, peer: &Address) -> Result<SocketKey> {
        let config = channel.pipeline().config().clone();
        let (local, options) = (self.local.as_ref(), config.socket_options());
        let request = Connect { protocol: self.protocol, local, peer, options };
        let (this, address, applied) = (Rc::clone(self), peer.clone(), config.clone());
        let done =
            channel.callback(move |it, outcome| this.end_attempt(it, &address, &applied, outcome));
        match channel.network()?.connect(channel.key(), request, Box::new(done)) {
            Ok(attempt) => Ok(attempt),
            Err(ConnectError::Setup(error)) => Err(error),
            Err(ConnectError::Connect(cause)) => Err(self.failure_at(peer, cause)),
        }
    }

    fn end_attempt(
        self: &Rc<Self>,
        channel: &LocalChannel,
        peer: &Address,
        applied: &ChannelConfig,
        outcome: io::Result<Opened>,
    ) {
        let Some(mut progress) = self.progress() else { return };
        progress.racing.retain(|(address, _)| address != peer);
        match outcome {
            Ok(connection) => {
                // Another thread may have cancelled, with its abort still on the way.
                drop(progress);
                if self.promise.set_uncancellable() {
                    establish(channel, connection, applied)
                } else {
                    channel.closer().abort(CloseReason::Aborted)
                }
            }
            Err(cause) => {
                progress.first_failure.get_or_insert(self.failure_at(peer, cause));
                drop(progress);
                self.try_next_address(channel);
            }
        }
    }

    fn failure_at(&self, address: &Address, cause: io::Error) -> Error {
        let remote = self.remote.to_string();
        let message = match remote == address.to_string() {
            true => format!("cannot connect to {address}"),
            false => format!("cannot connect to {remote} at {address}"),
        };
        Error::with_source(ErrorKind::Io, message, cause)
    }
}

fn set_deadline(channel: &LocalChannel, remote: &Remote) -> Option<TimerId> {
    let (limit, remote) = (channel.settings().connect_timeout?, remote.clone());
    channel.schedule(limit, move |channel| {
        let message = format!("cannot connect to {remote}: timed out after {limit:?}");
        channel.closer().abort(CloseReason::Error(Error::new(ErrorKind::TimedOut, message)));
    })
}

fn establish(channel: &LocalChannel, connection: Opened, applied: &ChannelConfig) {
    let Opened { socket, local, peer } = connection;
    if let Err(error) = adopt(channel, socket, applied) {
        return channel.closer().abort(CloseReason::Error(error));
    }
    let Some(promise) = channel.transport().stop_waiting(channel) else { return };
    channel.handle().set_addresses(local, peer);
    channel.pipeline().change_lifecycle(Change::Enter(Phase::Active));
    promise.complete(Ok(()));
    // Even if a listener has closed the channel, so that active and inactive stay a pair.
    channel.registration().announce_active();
    channel.transport().send(channel);
}

/// `applied` is what the socket was made with. No option could reach it since.
fn adopt(channel: &LocalChannel, socket: DetachedSocket, applied: &ChannelConfig) -> Result<()> {
    let (network, key, config) = (channel.network()?, channel.key(), channel.pipeline().config());
    network.adopt(key, socket, &[])?;
    let all = config.socket_options();
    for &option in all.iter().filter(|it| !applied.socket_options().contains(it)) {
        network.set_option(key, option, all).map_err(|cause| option.refused(cause))?;
    }
    Ok(())
}

pub(super) fn no_address(remote: &Remote) -> Error {
    Error::new(ErrorKind::Resolve, format!("{remote} has no address"))
}

fn would_block(error: &Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::WouldBlock)
}

/// Keeps the order within each family, and lets the two take turns, so that a broken one costs a
/// single delay.
fn alternate_families(addresses: Vec<Address>) -> VecDeque<Address> {
    let is_v6 = |address: &Address| address.as_ip().is_some_and(|ip| ip.is_ipv6());
    let preferred = addresses.first().is_some_and(is_v6);
    let (mut next, mut other): (VecDeque<_>, _) =
        addresses.into_iter().partition(|it| is_v6(it) == preferred);
    let mut ordered = VecDeque::new();
    while let Some(address) = next.pop_front().or_else(|| other.pop_front()) {
        ordered.push_back(address);
        std::mem::swap(&mut next, &mut other);
    }
    ordered
}
