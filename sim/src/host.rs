//! A host, as a test sees it.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use nioxide_event_loop::{
    Backend, Error, ErrorKind, EventLoopGroupBuilder, EventLoopHandle, IoEventLoopGroup, Result,
};

use crate::backend::Sockets;
use crate::hosts::Program;
use crate::kernel::{HostId, Poller, Telling};
use crate::process::{Process, Status};
use crate::world::World;

/// A simulated machine, from [`Sim::host`](crate::Sim::host). Clones stand for the same one.
///
/// It has an address of each family besides its own loopback, and its name resolves to both. Its Unix
/// sockets are its own, and make no files.
#[derive(Clone)]
pub struct Host {
    world: Rc<World>,
    id: HostId,
    name: Rc<str>,
}

/// What it runs.
impl Host {
    pub(crate) fn new(world: Rc<World>, id: HostId) -> Self {
        let name = Rc::clone(world.hosts().process(id).name());
        Self { world, id, name }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first host has 10.0.0.1, the second 10.0.0.2, and so on.
    pub fn ipv4(&self) -> Ipv4Addr {
        self.id.ipv4()
    }

    /// The first host has fd00::1, and so on.
    pub fn ipv6(&self) -> Ipv6Addr {
        self.id.ipv6()
    }

    /// An ordinary group of `threads` loops, whose sockets are this host's. Zero means four.
    ///
    /// As with any group, dropping it shuts it down. It fails while the host has crashed.
    pub fn group(&self, threads: usize) -> Result<IoEventLoopGroup> {
        self.build_group(IoEventLoopGroup::builder(Backend::Simulated).threads(threads))
    }

    /// [`group`](Self::group), with the settings of `builder`. Those for the back end, the clock,
    /// threads and the watchdog do not apply.
    pub fn build_group(
        &self,
        builder: EventLoopGroupBuilder<EventLoopHandle>,
    ) -> Result<IoEventLoopGroup> {
        let process = self.living_process()?;
        builder.build_simulated(|settings, parts| {
            self.world.start_loop(Rc::clone(&process), settings, |local, waker| {
                Sockets::attach(
                    parts,
                    local,
                    self.world.kernel().clone(),
                    self.id,
                    Poller::new(waker),
                )
            })
        })
    }

    /// Runs `program` now, and again after each [`restart`](Self::restart). It is the host's `main`: it
    /// may `wait()` for a bind, and the executors that it builds stop with the host. But it must
    /// return, with whatever has to stay alive, such as its group.
    ///
    /// State that is to outlast a crash, as on a disk, is whatever the closure holds. An error after a
    /// restart fails the run.
    pub fn boot<T: 'static>(&self, program: impl Fn(&Self) -> Result<T> + 'static) -> Result<()> {
        let program: Program = Rc::new(move |host| Ok(Box::new(program(host)?)));
        self.world.hosts().add_program(self.id, Rc::clone(&program));
        self.start(&self.process(), &program)
    }

    /// A crash cuts a program short with no error.
    fn start(&self, process: &Rc<Process>, program: &Program) -> Result<()> {
        if process.status() == Status::Crashed {
            return Ok(());
        }
        match self.world.as_process(process, || program(self)) {
            Ok(running) => self.world.hosts().keep(running),
            Err(_) if process.status() == Status::Crashed => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn living_process(&self) -> Result<Rc<Process>> {
        let crashed = || Error::new(ErrorKind::Shutdown, format!("{} has crashed", self.name));
        Some(self.process()).filter(|it| it.status() != Status::Crashed).ok_or_else(crashed)
    }

    fn process(&self) -> Rc<Process> {
        self.world.hosts().process(self.id)
    }

    pub(crate) fn id(&self) -> HostId {
        self.id
    }
}

/// What can go wrong with it. A crash or a pause that a test asks for outlasts one that the seed has drawn.
impl Host {
    /// Whether it is neither paused nor crashed.
    pub fn is_running(&self) -> bool {
        self.process().status() == Status::Running
    }

    /// Cuts its power. No more of its code runs, not even a destructor, and its futures never end.
    /// Its peers are not told: they meet silence, and after a restart a reset.
    pub fn crash(&self) {
        if self.living_process().is_ok() {
            self.record("crashes");
            self.world.kernel().with(|kernel| kernel.crash(self.id));
        }
        self.process().set_status(Status::Crashed);
    }

    /// Starts it afresh, after a [`crash`](Self::crash) if it has had none, and runs what it was given
    /// to [`boot`](Self::boot).
    pub fn restart(&self) {
        self.crash();
        self.record("restarts");
        self.world.kernel().with(|kernel| kernel.restart(self.id));
        let programs = self.world.hosts().renew(self.id);
        let process = self.process();
        if let Err(cause) = programs.iter().try_for_each(|program| self.start(&process, program)) {
            self.world.fail(Error::with_source(
                cause.kind(),
                format!("{} cannot restart", self.name),
                cause,
            ));
        }
    }

    /// Stops its loops, as `SIGSTOP` would. Its kernel goes on accepting connections and bytes.
    pub fn pause(&self) {
        if self.is_running() {
            self.record("is paused");
        }
        if let Ok(process) = self.living_process() {
            process.set_status(Status::Paused);
        }
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self) {
        let process = self.process();
        if process.status() == Status::Paused {
            self.record("resumes");
            process.set_status(Status::Running);
            self.world.scheduler().resume(&process);
        }
    }

    /// Resets each of its TCP connections to other hosts, at both ends.
    pub fn reset_connections(&self) {
        self.break_connections(Telling::BothEnds, Share::All);
    }

    /// Leaves each of its TCP connections to other hosts half open. This host sees a reset, and the
    /// peer nothing until it sends, or its keep-alive does.
    pub fn forget_connections(&self) {
        self.break_connections(Telling::OneEnd, Share::All);
    }

    /// Makes opening or accepting a socket fail with `EMFILE` while it has `limit` of them or more.
    /// `None`, the default, means no limit.
    pub fn limit_descriptors(&self, limit: impl Into<Option<usize>>) {
        let limit = limit.into();
        match limit {
            Some(limit) => self.record(&format!("may have {limit} descriptors")),
            None => self.record("may have any number of descriptors"),
        }
        self.world.kernel().with(|kernel| kernel.limit_descriptors(self.id, limit));
    }

    /// Its own [limit](Self::limit_descriptors) stays as it is.
    pub(crate) fn set_descriptors_exhausted(&self, are_exhausted: bool) {
        self.record(if are_exhausted {
            "runs out of descriptors"
        } else {
            "has descriptors again"
        });
        self.world.kernel().with(|kernel| kernel.set_descriptors_exhausted(self.id, are_exhausted));
    }

    /// Returns what calls `end`, unless somebody has crashed, paused or started it meanwhile.
    pub(crate) fn unless_overruled(&self, end: fn(&Self)) -> impl FnOnce(&Self) + use<> {
        let process = self.process();
        let orders = process.orders();
        move |host| {
            if process.orders() == orders {
                end(host);
            }
        }
    }

    pub(crate) fn set_datagrams_flaky(&self, is_flaky: bool) {
        self.record(if is_flaky {
            "loses, doubles and reorders datagrams"
        } else {
            "handles datagrams well again"
        });
        self.world.kernel().with(|kernel| kernel.topology().set_flaky(self.id, is_flaky));
    }

    pub(crate) fn break_connections(&self, telling: Telling, share: Share) {
        let mut connections = self.world.kernel().with(|kernel| kernel.connections(self.id));
        if share == Share::One {
            connections = self.world.rng().choice(connections).into_iter().collect();
        }
        if connections.is_empty() {
            return;
        }
        let verb = if matches!(telling, Telling::BothEnds) { "resets" } else { "forgets" };
        self.record(&format!("{verb} {} of its connections", connections.len()));
        for socket in connections {
            self.world.kernel().with(|kernel| kernel.break_connection(socket, telling));
        }
    }

    fn record(&self, fault: &str) {
        self.world.record_fault(Some(self.id), format!("{} {fault}", self.name));
    }
}

/// Which of a host's connections a fault meets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Share {
    All,
    /// The seed picks it.
    One,
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && Rc::ptr_eq(&self.world, &other.world)
    }
}

impl Eq for Host {}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("name", &self.name).field("ipv4", &self.ipv4()).finish()
    }
}
