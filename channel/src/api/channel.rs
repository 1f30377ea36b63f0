//! The calls on a [`Channel`] that reach its loop.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nioxide_event_loop::seam::SocketOption;
use nioxide_event_loop::{Error, PromiseFuture, Result};

use super::Writer;
use crate::address::{Address, Remote};
use crate::core::{ChannelUnsafe, ReadPause, route};
use crate::handle::{Anchor, Channel, ChannelFuture, CloseReason, Kind};
use crate::pipeline::{Exchange, LivePipeline, Operation};
use crate::settings::ChannelOption;
use crate::state::Rank;
use crate::transport::Udp;

/// Operations.
impl Channel {
    /// Changes an option of a registered channel. Before that, use
    /// [`ChannelBuilder::option`](crate::ChannelBuilder::option).
    pub fn set_option(&self, option: ChannelOption) -> ChannelFuture {
        route::ask(self, move |local| ChannelUnsafe::set_option(local, option))
    }

    /// Stops reading, or accepting, until the guard is dropped.
    ///
    /// Decoders stop between two messages. What has arrived is held, with the peer's EOF behind
    /// it. Pauses are counted, so one owner cannot undo another's. One from another thread may let
    /// up to 32 more messages through.
    ///
    /// A TLS handshake waits too. That of a tunnel or a PROXY header
    /// [goes on](crate::HandlerContext::hold_handshake), and its payload waits.
    pub fn pause_reading(&self) -> ReadPause {
        ReadPause::new(self, Rank::Plain)
    }

    /// Asks for one delivery, while [auto-read](ChannelOption::AutoRead) is off. A decoder asks
    /// again until it has a message, and passes on all that the delivery holds. Requests do not
    /// add up.
    pub fn read(&self) {
        route::tell(self, |local| local.pipeline().start(Anchor::Tail, Operation::Read));
    }

    /// Has the handlers asked for their [`held_bytes`](crate::InboundHandler::held_bytes) again, in a
    /// task. It is for memory that grows outside a read burst.
    pub fn recount_held_bytes(&self) {
        route::run_later(self, |local| local.map(|it| it.memory().recount()).unwrap_or_default());
    }

    /// Where it [stands with its peer](crate::HandlerContext::exchange). Only code on the channel's own
    /// loop can ask; any other, and any after the close, gets `None`.
    pub fn exchange(&self) -> Option<Exchange> {
        Some(route::direct(self)?.work().exchange())
    }

    /// A handle that writes at the tail of the pipeline. Its writes fail unless the last stage
    /// takes `M`.
    pub fn writer<M: 'static>(&self) -> Writer<M> {
        Writer::new(self, Anchor::Tail)
    }

    /// Runs `visit` on the channel's loop, in a task of its own. This is how other threads edit a
    /// pipeline, whose handlers cannot leave theirs.
    pub fn with_pipeline<T: Send + 'static>(
        &self,
        visit: impl FnOnce(LivePipeline<'_>) -> Result<T> + Send + 'static,
    ) -> PromiseFuture<T> {
        route::ask_later(self, |local| visit(LivePipeline::new(local.pipeline())))
    }

    /// Starts a listener or a datagram channel on `local`, or chooses the address that a client
    /// connects from.
    pub fn bind(&self, local: impl Into<Address>) -> ChannelFuture {
        let local = local.into();
        route::start(self, |promise| Operation::bind(local, promise))
    }

    /// Connects to `remote`, trying each of its addresses. Failure closes the channel, and so
    /// does cancelling the future once the attempt has begun.
    ///
    /// A datagram channel then exchanges datagrams with that peer alone. One that is bound or
    /// connected already may connect again, and stays as it was if that fails.
    pub fn connect(&self, remote: impl Into<Remote>) -> ChannelFuture {
        let remote = remote.into();
        route::start(self, |promise| Operation::connect(remote, promise))
    }

    /// Sends what has been written, flushed or not, and then FIN. Reading goes on, and the channel
    /// closes once the peer's stream has ended too.
    pub fn shutdown_output(&self) -> ChannelFuture {
        route::start(self, Operation::ShutdownOutput)
    }

    /// Ends the input: the pipeline gets what has arrived, and then EOF. What the peer sends later
    /// is read and dropped.
    pub fn shutdown_input(&self) -> ChannelFuture {
        route::ask_later(self, |local| local.reader().shut_down())
    }

    /// Sends what has been written, flushed or not, and then closes. Every caller's future
    /// succeeds; [`close_reason`](Self::close_reason) tells whether the bytes got out.
    pub fn close(&self) -> ChannelFuture {
        route::close(self)
    }

    /// Ends the connection. For a stream that is [`close`](Self::close). A datagram channel only
    /// forgets its peer, and keeps its port.
    pub fn disconnect(&self) -> ChannelFuture {
        match self.kind() {
            Kind::Datagram => route::ask(self, Udp::forget_peer),
            _ => self.close(),
        }
    }

    /// Closes at once, past all handlers, and drops what is queued. The peer gets a reset, so that it
    /// cannot take what it received for the whole. A Unix socket has none: its peer reads to an EOF.
    pub fn abort(&self) -> ChannelFuture {
        route::abort(self, CloseReason::Aborted);
        self.closed()
    }

    /// [`abort`](Self::abort), with `error` as the [reason](CloseReason::Error).
    pub fn abort_with(&self, error: Error) -> ChannelFuture {
        route::abort(self, CloseReason::Error(error));
        self.closed()
    }

    /// Takes the channel off its loop's selector. It keeps its socket and its handlers, and may
    /// be registered again with the same loop.
    pub fn deregister(&self) -> ChannelFuture {
        if self.is_open() { route::start(self, Operation::Deregister) } else { self.closed() }
    }
}

/// Multicast, for a datagram channel that is bound to the group's port on the group's address or a
/// wildcard. It hears only the groups that it has joined itself, and leaves them when it closes.
///
/// Sending to a group needs no membership. Its options start with `Multicast` in
/// [`ChannelOption`], and `ReuseAddress` lets several members share a port.
impl Channel {
    /// Receives what is sent to `group` on the interface that has the address `interface`. With
    /// `0.0.0.0` the system picks one.
    pub fn join_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> ChannelFuture {
        self.change_membership("join", group, SocketOption::JoinMulticastV4 { group, interface })
    }

    /// Receives what is sent to `group` on the interface that has the index `interface`. With 0 the
    /// system picks one.
    pub fn join_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> ChannelFuture {
        self.change_membership("join", group, SocketOption::JoinMulticastV6 { group, interface })
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> ChannelFuture {
        self.change_membership("leave", group, SocketOption::LeaveMulticastV4 { group, interface })
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> ChannelFuture {
        self.change_membership("leave", group, SocketOption::LeaveMulticastV6 { group, interface })
    }

    fn change_membership(
        &self,
        verb: &'static str,
        group: impl Into<IpAddr>,
        change: SocketOption,
    ) -> ChannelFuture {
        let group = group.into();
        route::ask(self, move |local| Udp::change_membership(local, verb, group, change))
    }
}
