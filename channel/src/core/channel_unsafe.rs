//! The way from the head of a pipeline, and from a registration, to the transport.

use std::rc::Rc;
use std::{fmt, io};

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::transport::refuse_bind;
use super::{LocalChannel, route};
use crate::address::{Address, Remote};
use crate::handle::{Channel, ChannelFuture, CloseReason};
use crate::output::ChannelPromise;
use crate::pipeline::Operation;
use crate::settings::{ChannelOption, RESOLVER};
use crate::state::Phase;

/// The transport's side of a channel: its operations, with no handler in between.
///
/// It is what the head of a pipeline calls. The name is Netty's, and warns that outbound handlers
/// are passed by; there is no Rust `unsafe` in it. It exists only on the channel's loop, and is
/// not `Send`.
#[derive(Clone)]
pub struct ChannelUnsafe(Rc<LocalChannel>);

impl ChannelUnsafe {
    /// The transport of `channel`. It fails on any thread but that of the channel's loop, and
    /// before the channel has its pipeline or after it has lost it.
    pub fn of(channel: &Channel) -> Result<Self> {
        let message = || format!("channel {} does not live on this thread", channel.id());
        let local = route::direct(channel);
        local.map(Self).ok_or_else(|| Error::new(ErrorKind::InvalidState, message()))
    }

    /// See [`Channel::bind`].
    pub fn bind(&self, local: impl Into<Address>) -> ChannelFuture {
        self.perform_tracked(|promise| Operation::bind(local.into(), promise))
    }

    /// See [`Channel::connect`].
    pub fn connect(&self, remote: impl Into<Remote>) -> ChannelFuture {
        self.perform_tracked(|promise| Operation::connect(remote.into(), promise))
    }

    /// See [`Channel::read`].
    pub fn read(&self) {
        self.enter(|this| this.perform(Operation::Read));
    }

    /// Sends what has reached the outbound buffer.
    pub fn flush(&self) {
        self.enter(|this| this.perform(Operation::Flush));
    }

    /// Sends what has reached the outbound buffer, and then closes.
    pub fn close(&self) -> ChannelFuture {
        self.perform_tracked(Operation::Close)
    }

    /// See [`Channel::abort`].
    pub fn abort(&self) {
        self.enter(|this| this.0.closer().abort(CloseReason::Aborted));
    }

    /// A second descriptor for the channel's socket, with which to read or set options that
    /// [`ChannelOption`] lacks. The connection outlives the channel until it
    /// is dropped.
    ///
    /// On Linux, a UDP socket that the channel has opened itself has `UDP_GRO` on, so a plain read of
    /// this descriptor may return several datagrams as one. Leave that option on.
    #[cfg(unix)]
    pub fn try_clone_socket(&self) -> Result<std::os::fd::OwnedFd> {
        match self.0.network().and_then(|network| network.duplicate(self.0.key())) {
            Err(_) if self.0.lifecycle().is_closed() => Err(self.0.handle().closed_error()),
            Err(cause) if cause.kind() == io::ErrorKind::NotConnected => {
                Err(Error::new(ErrorKind::NotConnected, "the channel has no socket yet"))
            }
            clone => Ok(clone?),
        }
    }

    fn perform_tracked(
        &self,
        operation: impl FnOnce(ChannelPromise) -> Operation,
    ) -> ChannelFuture {
        let (promise, future) = self.0.pipeline().new_promise();
        let operation = operation(promise);
        self.enter(|this| this.perform(operation));
        future
    }

    /// The caller may be an encoder, which has the outbound buffer.
    fn enter(&self, action: impl FnOnce(&Self) + 'static) {
        if self.0.output().is_lent() {
            let this = self.clone();
            self.0.defer(move |_| action(&this));
        } else {
            self.0.pipeline().enter(|| action(self));
        }
    }
}

/// What the rest of the crate calls.
impl ChannelUnsafe {
    pub(super) fn new(channel: Rc<LocalChannel>) -> Self {
        Self(channel)
    }

    /// Carries out an operation that has reached the head of the pipeline.
    pub(super) fn perform(&self, operation: Operation) {
        let (channel, pipeline) = (&*self.0, self.0.pipeline());
        match operation {
            Operation::Read => channel.reader().request(),
            Operation::Flush => channel.sender().flush(),
            Operation::Bind(bind) => self.perform_bind(&bind.0, bind.1),
            Operation::Connect(connect) => self.perform_connect(connect.0, connect.1),
            Operation::ShutdownOutput(promise) => channel.closer().shutdown_output(promise),
            Operation::Close(promise) => channel.closer().close(promise),
            Operation::Deregister(promise) => channel.registration().leave(promise),
            Operation::Edit(number) => pipeline.edits().apply(number),
            Operation::Transfer(transfer) => transfer.start(pipeline, None),
        }
    }

    fn perform_bind(&self, local: &Address, promise: ChannelPromise) {
        let channel = &*self.0;
        if !promise.set_uncancellable() {
            return;
        }
        let outcome = match channel.lifecycle().phase() {
            Phase::Flushing | Phase::Closed => Err(channel.handle().failure()),
            Phase::Idle if channel.handle().local_addr().is_none() => {
                channel.transport.bind(channel, local)
            }
            Phase::Idle | Phase::Connecting | Phase::Active => Err(refuse_bind(local)),
        };
        channel.pipeline().complete(promise, outcome);
    }

    fn perform_connect(&self, remote: Remote, promise: ChannelPromise) {
        let channel = &*self.0;
        if promise.is_cancelled() {
            return;
        }
        if channel.lifecycle().is_closing() {
            return channel.pipeline().fail(promise, channel.handle().failure());
        }
        let remote = remote.resolved_by(|| channel.handle().attr(RESOLVER));
        channel.transport.connect(channel, remote, promise);
    }

    /// Gives `option` to the socket, if it is one of a socket's, and to the role that it concerns.
    pub(crate) fn set_option(channel: &LocalChannel, option: ChannelOption) -> Result<()> {
        if option.for_socket().is_some() {
            channel.transport.before_change(channel);
        }
        if channel.lifecycle().is_closed() {
            return Err(channel.handle().failure());
        }
        let config = channel.pipeline().config().clone().with(option.clone())?;
        if let Some(option) = option.for_socket() {
            match channel
                .network()
                .and_then(|it| it.set_option(channel.key(), option, config.socket_options()))
            {
                // It is set when the socket is made, or has connected.
                Err(cause) if cause.kind() == io::ErrorKind::NotConnected => {}
                outcome => outcome.map_err(|cause| option.refused(cause))?,
            }
        }
        let was_automatic = channel.input().is_automatic();
        channel.pipeline().set_config(config);
        match option {
            ChannelOption::AutoRead(on) if on == was_automatic => {}
            ChannelOption::AutoRead(true) => channel.reader().renew_request(),
            ChannelOption::AutoRead(false) => channel.reader().withdraw_request(),
            ChannelOption::MaxReadsPerBurst(_) => channel.reader().recompute_interest(),
            ChannelOption::WriteStallTimeout(_) => {
                channel.sender().stop_stall_watch();
                channel.sender().watch_for_stall();
            }
            _ => channel.backpressure().backlog_changed(),
        }
        Ok(())
    }
}

impl fmt::Debug for ChannelUnsafe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelUnsafe").field(self.0.handle()).finish()
    }
}
