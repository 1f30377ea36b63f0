//! The calls on a [`HandlerContext`] that reach past the pipeline.

use std::rc::Rc;

use bytes::Bytes;
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::{Connecting, Writer};
use crate::address::{Address, Remote};
use crate::builder::ChannelBuilder;
use crate::core::{ChannelUnsafe, LocalChannel, ReadPause};
use crate::handle::Anchor;
use crate::pipeline::{Exchange, HandlerContext, IntoPipeline, Pipeline};
use crate::settings::{ChannelConfig, RESOLVER};
use crate::state::Rank;

impl<H, Next: 'static, Out: 'static> HandlerContext<'_, H, Next, Out> {
    /// How many bytes the peer has taken so far: those that it acknowledged if the platform tells,
    /// and else those that the kernel took. It may cost a system call.
    pub fn bytes_taken_by_peer(&self) -> u64 {
        self.local_channel().sender().bytes_taken_by_peer()
    }

    /// Whether flushed bytes wait for the peer to make room, here or, on Linux, in the kernel. It
    /// may cost a system call.
    pub fn is_peer_behind(&self) -> bool {
        self.local_channel().sender().is_peer_behind()
    }

    /// About how many bytes have arrived that the pipeline has yet to be given; zero only if none
    /// have. A timeout asks before it blames the peer. It costs a system call.
    pub fn waiting_input(&self) -> usize {
        self.local_channel().reader().waiting_input()
    }

    /// Where the channel stands with its peer: the highest that its decoders and the handlers that
    /// are not running [report](crate::InboundHandler::exchange). It is `Working` too while there is
    /// [work in flight](Self::spawn), a [pause](Self::pause_reading), input that a pause has held
    /// back, or a transfer that waits for its source.
    pub fn exchange(&self) -> Exchange {
        self.local_channel().work().exchange()
    }

    /// Whether the close in progress cuts an exchange short, and so will end in a reset. A handler
    /// that marks the end of the stream, as TLS does, must then leave that mark out.
    pub fn is_cut_short(&self) -> bool {
        self.local_channel().ending().is_cut_short()
    }

    /// Stops reading until the guard is dropped. See [`Channel::pause_reading`](crate::Channel::pause_reading).
    pub fn pause_reading(&mut self) -> ReadPause {
        let is_firm = self.channel_pipeline().chain().precedes_handshake(self.stage_id());
        ReadPause::new(self.channel(), if is_firm { Rank::Firm } else { Rank::Plain })
    }

    /// Whether a backlog of `len` bytes stops this channel's reading, as
    /// [`PauseReadingAt`](crate::ChannelOption::PauseReadingAt) says. The channel weighs only its own
    /// buffer, so a handler that delays writes for long asks this, and takes a pause itself.
    pub fn pauses_at_backlog(&self, len: usize) -> bool {
        self.local_channel().backpressure().pauses_at(len)
    }

    /// Replaces what [`local_addr`](crate::Channel::local_addr), [`peer_addr`](crate::Channel::peer_addr)
    /// and the log show, for a handler that has learnt the real ends of a connection from a proxy.
    /// The socket stays as it is. It fails unless the channel is a connected stream.
    pub fn override_addresses(&mut self, local: Address, peer: Address) -> Result<()> {
        self.local_channel().closer().check_connected("override the addresses")?;
        self.channel().set_addresses(Some(local.into()), Some(peer));
        Ok(())
    }

    /// A handle that writes as this context does, from anywhere.
    pub fn writer(&self) -> Writer<Out> {
        Writer::new(self.channel(), Anchor::Stage(self.stage_id()))
    }

    /// Connects a new channel on this loop, so that the two can share state without locks.
    ///
    /// `remote` is an address or a [`Remote`]. For text such as `"host:port"`, parse an `Endpoint`
    /// of `nioxide-bootstrap` and pass that. This channel's [`RESOLVER`] looks its name up, or the
    /// system's if none was chosen.
    pub fn connect<P: IntoPipeline>(
        &mut self,
        remote: impl Into<Remote>,
        initializer: impl FnOnce(Pipeline<Bytes, Bytes>) -> P,
    ) -> Connecting<P::Out> {
        self.connect_with_config(&ChannelConfig::new(), remote, initializer)
    }

    /// [`connect`](Self::connect), with options for the new channel.
    pub fn connect_with_config<P: IntoPipeline>(
        &mut self,
        config: &ChannelConfig,
        remote: impl Into<Remote>,
        initializer: impl FnOnce(Pipeline<Bytes, Bytes>) -> P,
    ) -> Connecting<P::Out> {
        let mut builder = ChannelBuilder::stream().default_options(config);
        let resolver = self.channel().attr(RESOLVER);
        if let Some(resolver) = resolver.clone() {
            builder = builder.attr(RESOLVER, resolver);
        }
        let channel =
            ChannelUnsafe::register_here(self.local_channel().host(), builder, initializer);
        Connecting::start(&channel, remote.into().resolved_by(|| resolver))
    }

    /// Closes with `error` as the [reason](crate::CloseReason::Error), from the end of the pipeline and
    /// after the event in progress.
    ///
    /// What is queued is sent, and then the peer gets a reset. It gets a clean end instead if
    /// `error` is about its own input (`Decode`, `LimitExceeded`) and no reply is owed, or is a
    /// `TimedOut` and the channel is [idle](crate::Exchange::Idle).
    pub fn close_with(&mut self, error: Error) {
        self.local_channel().ending().close_soon_with(error);
    }

    /// [`close_with`](Self::close_with), but the peer gets a reset whatever the kind of `error`. It
    /// is for a handler that gives up in the middle of its own exchange, of which the channel cannot
    /// ask it while it runs.
    pub fn cut_short(&mut self, error: Error) {
        self.local_channel().ending().cut_short_soon(error);
    }

    /// Asks the kernel who the peer is. It needs Linux and a connected Unix socket.
    pub fn peer_credentials(&self) -> Result<PeerCredentials> {
        if !matches!(self.channel().peer_addr(), Some(Address::Unix(_))) {
            let message = "only a connected Unix socket has peer credentials";
            return Err(Error::new(ErrorKind::InvalidState, message));
        }
        let channel = self.local_channel();
        let (uid, gid, pid) = channel.network()?.peer_credentials(channel.key())?;
        Ok(PeerCredentials { uid, gid, pid })
    }

    pub(crate) fn local_channel(&self) -> Rc<LocalChannel> {
        LocalChannel::behind(self.channel_pipeline())
    }
}

/// The process at the other end of a Unix socket, as it was when it connected or began to listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerCredentials {
    /// Its effective user.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
    /// Its id, unless it lives in a namespace that this process cannot see.
    pub pid: Option<u32>,
}
