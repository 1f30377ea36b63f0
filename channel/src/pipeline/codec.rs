//! The behaviours that drive a [`Decoder`], an [`Encoder`], or one value that is both.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::mem;

use bytes::{Buf, Bytes, BytesMut};
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::frames::Frames;
use super::{
    Behaviour, ChannelPipeline, ContextOf, Decoder, Encoder, Event, Exchange, Inbound, Notice,
};
use crate::input::InputState;
use crate::output::{ChannelPromise, EncodeBuffer};

/// Unread bytes may pin a buffer of four times their size, or a small one.
const MOST_PINNED_PER_BYTE: usize = 4;
const SMALL_BUFFER: usize = 2 << 10;

type Decoded<D> = Result<Option<<D as Decoder>::Message>>;

/// The bytes that a decoder has yet to turn into messages.
#[derive(Default)]
pub(crate) struct Cumulation {
    unread: Bytes,
    /// The size of the buffer that `unread` is part of, and so keeps from being freed.
    pinned: u32,
    progress: Progress,
    /// The decoder has seen all of `unread`, and needs more.
    is_starved: bool,
    /// Whether it has produced a message in this burst.
    has_produced: bool,
    /// How many more messages may come out of the decoder's own buffer. The limit stops one that
    /// makes messages of no input.
    maybe_buffered: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Streaming,
    /// The stream has ended behind the unread bytes.
    Ending,
    /// The decoder has had its last call, and the EOF is still to be passed on.
    Ended,
    /// Past its limit the stream cannot be followed any further.
    Overflowed,
    Done,
}

impl Cumulation {
    #[inline]
    fn append(&mut self, bytes: Bytes) {
        (self.is_starved, self.maybe_buffered) = (false, 0);
        if self.progress != Progress::Streaming {
            return;
        }
        if self.unread.is_empty() {
            return self.set_unread(bytes.len(), bytes);
        }
        // Once the buffer is ours it grows in place, so a long message costs linear time.
        let mut pinned = self.pinned as usize;
        let mut joined = mem::take(&mut self.unread).try_into_mut().unwrap_or_else(|shared| {
            pinned = 0;
            let mut own = BytesMut::with_capacity(shared.len() + bytes.len());
            own.extend_from_slice(&shared);
            own
        });
        joined.extend_from_slice(&bytes);
        self.set_unread(joined.capacity().max(pinned), joined.freeze());
    }

    #[inline]
    fn set_unread(&mut self, pinned: usize, unread: Bytes) {
        (self.pinned, self.unread) = (pinned.try_into().unwrap_or(u32::MAX), unread);
    }

    /// An empty `Bytes` may still pin its block, and a pause may come before the next call.
    #[inline]
    fn release_empty_buffer(&mut self) {
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
    }

    /// Moves the start of the next message out of a buffer that is much larger, so that one byte
    /// cannot pin all of the message before it.
    fn release_spent_buffer(&mut self) {
        if self.pinned as usize > SMALL_BUFFER.max(MOST_PINNED_PER_BYTE * self.unread.len()) {
            self.set_unread(self.unread.len(), Bytes::copy_from_slice(&self.unread));
        }
    }

    #[inline(always)]
    fn decode<D: Decoder>(&mut self, decoder: &mut D, pipeline: &ChannelPipeline) -> Decoded<D> {
        while !self.is_starved && !self.unread.is_empty() {
            let before = self.unread.len();
            let outcome = decoder.decode(&mut self.unread);
            self.is_starved = self.unread.len() >= before;
            self.release_empty_buffer();
            // One that owns no memory has nowhere to keep another message.
            if mem::needs_drop::<D>() && self.unread.is_empty() && !matches!(outcome, Ok(None)) {
                self.maybe_buffered = most_buffered(decoder, before);
            }
            match outcome? {
                None => {}
                Some(_) if self.is_starved => return Err(consumed_nothing::<D>()),
                Some(message) => return Ok(Some(message)),
            }
        }
        self.is_starved = true;
        if self.unread.is_empty() {
            // The first test leaves other decoders one call of `decode`, which can then be inlined.
            if mem::needs_drop::<D>()
                && self.maybe_buffered > 0
                && let Some(message) = self.decode_buffered(decoder)?
            {
                return Ok(Some(message));
            }
            if self.progress == Progress::Streaming && !has_overfull_buffer(decoder) {
                return Ok(None);
            }
        }
        if self.progress != Progress::Streaming || has_overfull_buffer(decoder) {
            self.take_back(decoder);
        }
        self.decode_last(decoder, pipeline)
    }

    /// Puts what the decoder has moved to its own buffer in front of the unread bytes.
    #[inline(always)]
    fn take_back(&mut self, decoder: &mut impl Decoder) {
        if let Some(mut kept) = decoder.unread_buffer().filter(|it| !it.is_empty()).map(mem::take) {
            kept.extend_from_slice(&self.unread);
            self.set_unread(kept.capacity(), kept.freeze());
        }
    }

    /// Asks a decoder that has taken all of its input for what it may have kept.
    fn decode_buffered<D: Decoder>(&mut self, decoder: &mut D) -> Decoded<D> {
        let (left, before) = (mem::take(&mut self.maybe_buffered), buffered_len(decoder));
        let outcome = decoder.decode(&mut Bytes::new());
        if buffered_len(decoder) < before && !matches!(outcome, Ok(None)) {
            // It has consumed bytes, so it is called again, after an error too.
            self.maybe_buffered = left;
            return outcome;
        }
        let Some(message) = outcome? else { return Ok(None) };
        self.maybe_buffered = left - 1;
        if self.maybe_buffered == 0 { Err(consumed_nothing::<D>()) } else { Ok(Some(message)) }
    }

    /// What follows the last whole message: nothing yet, the limit, or the end of the stream.
    fn decode_last<D: Decoder>(
        &mut self,
        decoder: &mut D,
        pipeline: &ChannelPipeline,
    ) -> Decoded<D> {
        let left = self.unread.len();
        match self.progress {
            Progress::Streaming if left > decoder.max_unread_bytes() => {
                (self.progress, self.unread) = (Progress::Overflowed, Bytes::new());
                Err(overflow(decoder))
            }
            Progress::Streaming => {
                self.release_spent_buffer();
                Ok(None)
            }
            Progress::Ended | Progress::Done => Ok(None),
            Progress::Overflowed => {
                self.progress = Progress::Done;
                let error = overflow(decoder);
                pipeline.defer(|pipeline| pipeline.notify(Notice::Undecodable(error)));
                Ok(None)
            }
            // The peer has not ended its stream, so what is left is no whole message.
            Progress::Ending
                if (left > 0 || decoder.is_mid_message())
                    && pipeline.input().state() == InputState::Discarding =>
            {
                (self.progress, self.unread) = (Progress::Ended, Bytes::new());
                Err(Error::new(ErrorKind::Decode, "the input was shut down inside a message"))
            }
            Progress::Ending => {
                let outcome = decoder.decode_eof(&mut self.unread);
                if matches!(outcome, Ok(None)) || !(1..left).contains(&self.unread.len()) {
                    (self.progress, self.unread) = (Progress::Ended, Bytes::new());
                }
                outcome
            }
        }
    }

    /// The events that follow the last message of the stream, one for each call.
    fn next_ending_event(&mut self) -> Event {
        if mem::take(&mut self.has_produced) {
            return Event::ReadComplete;
        }
        self.progress = Progress::Done;
        Event::Eof
    }

    fn holds_eof(&self) -> bool {
        matches!(self.progress, Progress::Ending | Progress::Ended)
    }

    fn take_unread(&mut self) -> VecDeque<Inbound<Bytes>> {
        let unread = Some(mem::take(&mut self.unread)).filter(|bytes| !bytes.is_empty());
        let ended = self.holds_eof();
        if ended {
            self.progress = Progress::Streaming;
        }
        let eof = ended.then_some(Inbound::Event(Event::Eof));
        unread.map(Inbound::Message).into_iter().chain(eof).collect()
    }
}

#[inline(always)]
fn buffered_len(decoder: &mut impl Decoder) -> usize {
    decoder.unread_buffer().map_or(0, |buffer| buffer.len())
}

#[inline(always)]
fn has_overfull_buffer(decoder: &mut impl Decoder) -> bool {
    buffered_len(decoder) > decoder.max_unread_bytes()
}

/// How many messages a decoder may have kept when it has just made one of `consumed` bytes.
fn most_buffered<D: Decoder>(decoder: &D, consumed: usize) -> u32 {
    // One that inflates its input may hold more messages than it has consumed bytes.
    let inflated = if decoder.is_mid_message() { 1 << 20 } else { 0 };
    if consumed + inflated > 1 { (consumed + inflated).try_into().unwrap_or(u32::MAX) } else { 0 }
}

fn consumed_nothing<D>() -> Error {
    let name = std::any::type_name::<D>();
    Error::new(ErrorKind::Pipeline, format!("{name} produced a message without consuming input"))
}

fn overflow<D: Decoder>(decoder: &D) -> Error {
    let (name, limit) = (std::any::type_name::<D>(), decoder.max_unread_bytes());
    Error::new(ErrorKind::LimitExceeded, format!("{name} found no message in {limit} bytes"))
}

macro_rules! decoding {
    () => {
        type In = Bytes;
        type Next = <C as Decoder>::Message;
        const READS: bool = true;
        const IS_PULLED: bool = true;

        fn read(&mut self, _: &mut ContextOf<Self>, bytes: Bytes) -> Result<()> {
            self.1.append(bytes);
            Ok(())
        }

        fn event(&mut self, ctx: &mut ContextOf<Self>, event: Event) -> Result<()> {
            let input = &mut self.1;
            match event {
                Event::Eof if input.progress == Progress::Streaming => {
                    input.progress = Progress::Ending
                }
                Event::ReadComplete => {
                    // Whoever asked for a read wanted a message, and is still waiting for it.
                    let unmet = !mem::take(&mut input.has_produced) && input.is_starved;
                    if unmet && !ctx.channel_pipeline().input().is_automatic() {
                        ctx.read();
                    }
                    ctx.fire(event);
                }
                event => ctx.fire(event),
            }
            Ok(())
        }

        #[inline(always)]
        fn shortcut_read_complete(&mut self, pipeline: &ChannelPipeline) -> bool {
            let is_automatic = pipeline.input().is_automatic();
            self.1.has_produced &= !is_automatic;
            is_automatic
        }

        #[inline(always)]
        fn pull(
            &mut self,
            pipeline: &ChannelPipeline,
            instead: &mut Option<Event>,
        ) -> Option<Self::Next> {
            let Self(decoder, input) = self;
            match input.decode(decoder, pipeline) {
                Ok(Some(message)) => {
                    input.has_produced = true;
                    return Some(message);
                }
                Ok(None) if input.progress != Progress::Ended => {
                    // If no such event will come, this is the end of its burst.
                    input.has_produced &= pipeline.wants_read_complete();
                }
                Ok(None) => *instead = Some(input.next_ending_event()),
                Err(error) => *instead = Some(Event::Error(error)),
            }
            None
        }

        fn has_unseen_input(&self) -> bool {
            !self.1.is_starved && !self.1.unread.is_empty()
        }

        #[inline(always)]
        fn find_frames(&self, frames: &mut Frames, most: usize) {
            frames.find(&self.0, &self.1.unread, self.1.pinned as usize, most);
        }

        fn skip_input(&mut self, len: usize) {
            self.1.unread.advance(len);
            self.1.release_empty_buffer();
            self.1.has_produced = true;
        }

        fn holds_input(&self) -> bool {
            self.has_unseen_input() || self.1.maybe_buffered > 0 || self.1.holds_eof()
        }

        fn held_bytes(&self) -> usize {
            let pinned = if self.1.unread.is_empty() { 0 } else { self.1.pinned as usize };
            self.0.held_bytes().saturating_add(pinned)
        }

        fn exchange(&self) -> Exchange {
            let is_mid_message = !self.1.unread.is_empty() || self.0.is_mid_message();
            if is_mid_message { Exchange::WaitingForPeer } else { Exchange::Idle }
        }

        fn discard_held_input(&mut self) -> bool {
            (self.exchange() != Exchange::Idle) | !self.take_unread().is_empty()
        }

        fn take_unread(&mut self) -> VecDeque<Inbound<Bytes>> {
            self.1.take_back(&mut self.0);
            self.0.forget_unread();
            self.1.take_unread()
        }
    };
}

macro_rules! encoding {
    () => {
        type Write = <C as Encoder>::Message;
        type Out = Bytes;
        const TAKES_WRITES: bool = true;
        const WANTS_OPERATIONS: bool = false;

        #[inline(always)]
        fn write(
            &mut self,
            ctx: &mut ContextOf<Self>,
            message: Self::Write,
            promise: ChannelPromise,
        ) -> Result<()> {
            if !promise.set_uncancellable() {
                return Ok(());
            }
            let (pipeline, place) = (ctx.channel_pipeline(), ctx.outbox().place());
            if place.writes.is_empty() {
                pipeline.encode_at_head(&mut self.0, message, promise)
            } else {
                place.pass_encoded(pipeline, &mut self.0, message, promise)
            }
        }

        #[inline(always)]
        fn encode(&mut self, message: Self::Write, output: &mut EncodeBuffer) -> Result<()> {
            self.0.encode(message, output)
        }

        fn size_hint(message: &Self::Write) -> usize {
            C::size_hint(message)
        }
    };
}

pub(crate) struct AsDecoder<C>(pub(crate) C, pub(crate) Cumulation);

impl<C: Decoder> Behaviour for AsDecoder<C> {
    type Handler = C;
    const IS_CODEC: bool = true;
    type Write = Infallible;
    type Out = Infallible;
    const WRITES: bool = false;
    decoding!();

    fn handler(&mut self) -> &mut C {
        &mut self.0
    }
}

pub(crate) struct AsEncoder<C>(pub(crate) C);

impl<C: Encoder> Behaviour for AsEncoder<C> {
    type Handler = C;
    const IS_CODEC: bool = true;
    type In = Infallible;
    type Next = Infallible;
    encoding!();

    fn handler(&mut self) -> &mut C {
        &mut self.0
    }
}

pub(crate) struct AsCodec<C>(pub(crate) C, pub(crate) Cumulation);

impl<C: Decoder + Encoder> Behaviour for AsCodec<C> {
    type Handler = C;
    const IS_CODEC: bool = true;
    decoding!();
    encoding!();

    fn handler(&mut self) -> &mut C {
        &mut self.0
    }
}
