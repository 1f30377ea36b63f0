//! The shortcuts of a duplex handler.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use nioxide_channel::*;

type Calls = Rc<RefCell<Vec<&'static str>>>;

/// Passes everything on in brackets. Its shortcuts decline what begins with `!`.
struct Brackets(Calls);

impl DuplexHandler for Brackets {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;
    const HAS_SHORTCUTS: bool = true;

    fn shortcut_read(&mut self, message: Bytes) -> ControlFlow<Bytes, Bytes> {
        if message.starts_with(b"!") {
            ControlFlow::Continue(message)
        } else {
            ControlFlow::Break(message)
        }
    }

    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, message: Bytes) -> Result<()> {
        self.0.borrow_mut().push("read");
        ctx.fire_channel_read(message);
        Ok(())
    }

    fn shortcut_write(&mut self, message: &mut Bytes, output: &mut EncodeBuffer) -> bool {
        // Whatever it appends before it declines must not be sent.
        output.put_slice(&[b"[", &message[..], b"]"].concat());
        !message.starts_with(b"!")
    }

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        message: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.0.borrow_mut().push("write");
        ctx.forward_write([b"[", &message[..], b"]"].concat().into(), promise);
        Ok(())
    }
}

struct Pairs;

impl Decoder for Pairs {
    type Message = Bytes;

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>> {
        Ok((input.len() >= 2).then(|| input.split_to(2)))
    }
}

fn echo(pipeline: Pipeline, calls: &Calls) -> Pipeline<std::convert::Infallible, Bytes> {
    let stage = Brackets(Rc::clone(calls));
    pipeline.decoder(Pairs).duplex(stage).on_read(|ctx, pair| ctx.write_and_flush(pair))
}

#[test]
fn only_what_they_decline_reaches_the_callbacks_and_order_is_kept() {
    let calls = Calls::default();
    let channel = EmbeddedChannel::new(|pipeline| echo(pipeline, &calls));
    channel.write_inbound("ab!cde");
    channel.write_inbound("!fgh");
    assert_eq!(channel.read_outbound(), "[ab][!c][de][!f][gh]");
    assert_eq!(*calls.borrow(), ["read", "write", "read", "write"]);
}

#[test]
fn a_write_never_skips_an_earlier_stage() {
    let calls = Calls::default();
    let shout = |bytes: Bytes| Bytes::from(bytes.to_ascii_uppercase());
    let channel = EmbeddedChannel::new(|pipeline| echo(pipeline.map_write(shout), &calls));
    channel.write_inbound("abcd");
    assert_eq!(channel.read_outbound(), "[AB][CD]");
    assert_eq!(*calls.borrow(), ["write", "write"]);
}

#[test]
fn a_pause_takes_effect_between_two_messages() {
    let pause = Rc::new(RefCell::new(None));
    let kept = Rc::clone(&pause);
    let channel = EmbeddedChannel::new(|pipeline| {
        pipeline.decoder(Pairs).duplex(Brackets(Calls::default())).on_read(move |ctx, pair| {
            if pair == "ab" {
                kept.replace(Some(ctx.pause_reading()));
            }
            ctx.write_and_flush(pair)
        })
    });
    channel.write_inbound("abcd");
    assert_eq!(channel.read_outbound(), "[ab]");
    pause.take();
    channel.run_pending_tasks();
    assert_eq!(channel.read_outbound(), "[cd]");
}
