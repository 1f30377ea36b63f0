//! The same steps, taken on a real pipeline.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;

use nioxide_channel::*;

use super::{Action, Heard, Kind, Layer, Outcome, Step, View};
use crate::support::{Census, Fixed};

pub(super) struct Subject {
    channel: EmbeddedChannel<Infallible, Bytes>,
    state: Rc<RefCell<State>>,
    has_peer_ended: bool,
    sent: Vec<u8>,
}

/// What the test and the application share.
#[derive(Default)]
struct State {
    on_next_read: Option<Action>,
    heard: Vec<Heard>,
    /// `None` for a write that was refused.
    writes: Vec<Option<ChannelFuture>>,
    operations: Vec<ChannelFuture>,
    pauses: Vec<ReadPause>,
    is_framed: bool,
    layer_names: Vec<String>,
    layers_made: usize,
    layers: Census,
}

impl Subject {
    pub(super) fn new(allows_half_closure: bool) -> Self {
        let state = Rc::<RefCell<State>>::default();
        let channel = EmbeddedChannel::with_settings(
            |builder| builder.option(ChannelOption::AllowHalfClosure(allows_half_closure)),
            |p| p.inbound(Application(Rc::clone(&state))).named("app"),
        );
        Self { channel, state, has_peer_ended: false, sent: Vec::new() }
    }

    pub(super) fn take(&mut self, step: Step) {
        let channel = &self.channel;
        match step {
            Step::PeerSends(_) | Step::PeerEnds if self.has_peer_ended => {}
            Step::PeerSends(bytes) => channel.write_inbound(bytes),
            Step::PeerEnds => {
                self.has_peer_ended = true;
                channel.write_inbound_eof();
            }
            Step::PeerReads(is_reading) => channel.set_peer_reading(is_reading),
            Step::OnNextRead(action) => self.state.borrow_mut().on_next_read = Some(action),
            Step::Now(action) if channel.channel().is_open() => {
                let act = |pipeline: LivePipeline<'_>| {
                    self.state.borrow_mut().act(action, channel.channel(), Some(pipeline.edit()))
                };
                channel.with_pipeline(act).unwrap();
            }
            Step::Now(action) => {
                self.state.borrow_mut().act(action, channel.channel(), None).unwrap();
            }
        }
        self.sent.extend(channel.read_outbound());
    }

    pub(super) fn view(&self) -> View {
        let has_sent_fin = self.channel.is_outbound_ended();
        let (state, channel) = (self.state.borrow(), self.channel.channel());
        View {
            heard: state.heard.clone(),
            sent: self.sent.clone(),
            writes: state
                .writes
                .iter()
                .map(|it| it.as_ref().map_or(Outcome::Failed, outcome))
                .collect(),
            has_backlog: channel.pending_bytes() > 0,
            takes_writes: channel.is_writable(),
            has_sent_fin,
            is_open: channel.is_open(),
            live_layers: state.layers.alive(),
        }
    }

    pub(super) fn has_resolved_every_operation(&self) -> bool {
        self.state.borrow().operations.iter().all(ChannelFuture::is_done)
    }
}

fn outcome(write: &ChannelFuture) -> Outcome {
    match write.result() {
        None => Outcome::Pending,
        Some(Ok(())) => Outcome::Sent,
        Some(Err(_)) if write.is_cancelled() => Outcome::Cancelled,
        Some(Err(_)) => Outcome::Failed,
    }
}

impl State {
    /// There is no `edit` once the pipeline is gone.
    fn act(&mut self, action: Action, channel: &Channel, edit: Option<Edit<'_>>) -> Result<()> {
        match action {
            Action::Write(bytes) => {
                self.writes.push(channel.writer::<Bytes>().write_tracked(bytes).ok());
            }
            Action::Cancel(_) if self.writes.is_empty() => {}
            Action::Cancel(index) => {
                _ = index.get(&self.writes).as_ref().map(ChannelFuture::cancel)
            }
            Action::Flush => channel.writer::<Bytes>().flush(),
            Action::Pause => self.pauses.push(channel.pause_reading()),
            Action::Resume => drop(self.pauses.pop()),
            Action::ShutdownOutput => self.operations.push(channel.shutdown_output()),
            Action::Close => self.operations.push(channel.close()),
            Action::Abort => self.operations.push(channel.abort()),
            _ => return edit.map_or(Ok(()), |edit| self.describe(action, edit).apply()),
        }
        Ok(())
    }

    fn describe<'a>(&mut self, action: Action, edit: Edit<'a>) -> Edit<'a> {
        let layers = self.layer_names.len();
        match action {
            Action::Reframe(len) => {
                let frames = |p: Pipeline| match len {
                    Some(len) => p.decoder(Fixed(len)).named("frames"),
                    None => p,
                };
                match std::mem::replace(&mut self.is_framed, len.is_some()) {
                    true => edit.replace("frames", frames),
                    false => edit.add_first(frames),
                }
            }
            Action::Insert(index, layer) => {
                let index = index.index(layers + 1);
                let next = self.layer_names.get(index).cloned().unwrap_or("app".into());
                edit.add_before(&next, |p| self.add_layer(p, index, layer))
            }
            Action::Replace(index, layer) if layers > 0 => {
                let old = self.layer_names.remove(index.index(layers));
                edit.replace(&old, |p| self.add_layer(p, index.index(layers), layer))
            }
            Action::Remove(index) if layers > 0 => {
                edit.remove(&self.layer_names.remove(index.index(layers)))
            }
            _ => edit,
        }
    }

    fn add_layer(&mut self, pipeline: Pipeline, index: usize, layer: Layer) -> Pipeline {
        self.layers_made += 1;
        self.layer_names.insert(index, self.layers_made.to_string());
        let stage = Scrambler { layer, _token: self.layers.token() };
        let pipeline = match layer.kind {
            Kind::Map => pipeline.map(move |bytes| stage.scramble(&bytes)),
            Kind::Encoder => pipeline.encoder(stage),
            Kind::Duplex => pipeline.duplex(stage),
        };
        pipeline.named(&self.layer_names[index])
    }
}

struct Application(Rc<RefCell<State>>);

impl Application {
    fn hear(&self, heard: Heard) -> Result<()> {
        self.0.borrow_mut().heard.push(heard);
        Ok(())
    }
}

impl InboundHandler for Application {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, message: Bytes) -> Result<()> {
        self.hear(Heard::Message(message.to_vec()))?;
        assert_eq!(ctx.write(message).is_ok(), ctx.is_writable());
        let mut state = self.0.borrow_mut();
        if let Some(action) = state.on_next_read.take() {
            let channel = ctx.channel().clone();
            state.act(action, &channel, Some(ctx.edit()))?;
        }
        ctx.flush();
        Ok(())
    }

    fn exception_caught(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        if error.kind() == ErrorKind::Decode { self.hear(Heard::Truncation) } else { Err(error) }
    }

    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.fire_channel_eof();
        self.hear(Heard::Eof)
    }

    fn channel_inactive(&mut self, _: &mut Context<Self>, reason: CloseReason) -> Result<()> {
        self.hear(Heard::Inactive(reason.to_string()))
    }
}

struct Scrambler {
    layer: Layer,
    _token: Census,
}

impl Scrambler {
    fn scramble(&self, bytes: &[u8]) -> Bytes {
        self.layer.scramble(bytes).into()
    }
}

impl Encoder for Scrambler {
    type Message = Bytes;

    fn encode(&mut self, bytes: Bytes, output: &mut EncodeBuffer) -> Result<()> {
        output.put_bytes(self.scramble(&bytes));
        Ok(())
    }
}

impl DuplexHandler for Scrambler {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, bytes: Bytes) -> Result<()> {
        ctx.fire_channel_read(self.scramble(&bytes));
        Ok(())
    }

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        ctx.forward_write(self.scramble(&bytes), promise);
        Ok(())
    }
}
