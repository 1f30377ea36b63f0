//! Where events and operations start, and the order in which handlers see them.

use std::net::SocketAddr;

use nioxide_channel::*;

use crate::probe::Call::*;
use crate::probe::{Log, echo};
use crate::support::*;

/// One handler of each kind, with the log of their start cleared.
fn one_of_each(log: &Log) -> EmbeddedChannel<Bytes, Bytes> {
    let channel = EmbeddedChannel::new(|p| {
        p.outbound(log.outbound_probe("out")).duplex(log.probe("both")).inbound(log.probe("in"))
    });
    log.take();
    channel
}

#[test]
fn a_new_channel_is_added_to_then_registered_then_active_then_read() {
    let log = Log::default();
    let _channel = EmbeddedChannel::new(|p| p.duplex(log.probe("a")).inbound(log.probe("b")));
    let start = ["a Added", "b Added", "a Registered", "b Registered", "a Active", "b Active"];
    assert_eq!(log.take(), [&start[..], &["a ReadRequest"]].concat());
}

#[test]
fn input_goes_from_head_to_tail_and_each_burst_asks_for_the_next() {
    let log = Log::default();
    let channel = one_of_each(&log);
    channel.write_inbound("x");
    let burst = ["both Read x", "in Read x", "both ReadComplete", "in ReadComplete"];
    assert_eq!(log.take(), [burst.as_slice(), &["both ReadRequest", "out ReadRequest"]].concat());
    assert_eq!(inbound(&channel), ["x"]);
}

#[test]
fn output_goes_from_tail_to_head() {
    let log = Log::default();
    let channel = one_of_each(&log);
    assert_succeeded(&channel.write_outbound("x"));
    assert_eq!(log.take(), ["both Write x", "out Write x", "both Flush", "out Flush"]);
    assert_eq!(channel.read_outbound(), "x");
}

#[test]
fn every_operation_on_the_channel_starts_at_the_tail() {
    let log = Log::default();
    let channel = one_of_each(&log);
    let (handle, address) = (channel.channel(), SocketAddr::from(([127, 0, 0, 1], 1)));
    let passed = |call: &str| {
        channel.run_pending_tasks();
        assert_eq!(log.take()[..2], [format!("both {call}"), format!("out {call}")]);
    };
    handle.read();
    passed("ReadRequest");
    failure_of(&handle.bind(address));
    passed("Bind 127.0.0.1:1");
    failure_of(&handle.connect(address));
    passed("Connect");
    assert_succeeded(&handle.shutdown_output());
    passed("Shutdown");
    let deregistered = handle.deregister();
    passed("Deregister");
    assert_succeeded(&deregistered);
    assert_succeeded(&handle.close());
    passed("Close");
}

#[test]
fn a_context_fires_at_later_handlers_and_writes_to_earlier_ones() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        p.duplex(log.probe("a"))
            .duplex(log.probe("b").instead(User, |ctx, _| {
                ctx.write("down")?;
                ctx.fire_channel_read("up".into());
                Ok(())
            }))
            .duplex(log.probe("c"))
    });
    fire_user_event(&channel, "go");
    assert_eq!(log.take_only(&[Read, Write]), ["a Write down", "c Read up"]);
}

#[test]
fn what_a_handler_keeps_goes_no_further() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        let keeper = log.probe("keeper").keeping(Read).keeping(Flush).keeping(Eof);
        p.duplex(log.probe("a")).duplex(keeper).duplex(log.probe("b"))
    });
    channel.write_inbound("x");
    assert_eq!(log.take_only(&[Read]), ["a Read x", "keeper Read x"]);
    assert!(!channel.write_outbound("y").is_done());
    assert_eq!(log.take_only(&[Flush]), ["b Flush", "keeper Flush"]);
    assert_eq!(channel.read_outbound(), "");
    channel.write_inbound_eof();
    assert!(channel.channel().is_active());
}

#[test]
fn callbacks_that_are_left_out_pass_everything_on() {
    struct Minimal;
    impl DuplexHandler for Minimal {
        type In = Bytes;
        type Next = Bytes;
        type Write = Bytes;
        type Out = Bytes;

        fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, bytes: Bytes) -> Result<()> {
            ctx.fire_channel_read(bytes);
            Ok(())
        }

        fn write(
            &mut self,
            ctx: &mut DuplexContext<Self>,
            bytes: Bytes,
            promise: ChannelPromise,
        ) -> Result<()> {
            ctx.forward_write(bytes, promise);
            Ok(())
        }
    }

    let whole_life = |middle: fn(Pipeline) -> Pipeline| {
        let (log, address) = (Log::default(), SocketAddr::from(([127, 0, 0, 1], 1)));
        let channel = EmbeddedChannel::new(|p| {
            let head = p.duplex(log.probe("a").before(User, |_, _| Err(fault("oops"))));
            middle(head).duplex(log.probe("b").keeping(Caught))
        });
        channel.write_inbound("x");
        channel.write_outbound("y");
        channel.set_writable(false);
        fire_user_event(&channel, "event");
        channel.channel().bind(address);
        channel.channel().connect(address);
        channel.channel().shutdown_output();
        channel.write_inbound_eof();
        log.take()
    };
    assert_eq!(whole_life(|p| p.duplex(Minimal)), whole_life(|p| p));
}

#[test]
fn an_inbound_handlers_fire_and_write_have_had_their_effects_when_they_return() {
    let (log, notes) = Log::pair();
    let channel = EmbeddedChannel::new(|p| {
        let middle = log.probe("b").instead(Read, move |ctx, _| {
            ctx.fire_channel_read("up".into());
            notes.note("fired");
            ctx.write("down")?;
            notes.note("wrote");
            Ok(())
        });
        p.outbound(log.outbound_probe("a")).inbound(middle).inbound(log.probe("c"))
    });
    channel.write_inbound("x");
    let expected = ["b Read x", "c Read up", "fired", "a Write down", "wrote"];
    assert_eq!(log.take_only(&[Read, Write]), expected);
}

#[test]
fn a_write_waits_for_its_flush() {
    let channel = EmbeddedChannel::new(|p| p.on_read(|ctx, bytes| ctx.write(bytes)));
    channel.write_inbound("a");
    channel.write_inbound("b");
    assert_eq!(channel.read_outbound(), "");
    channel.channel().writer::<Bytes>().flush();
    assert_eq!(channel.read_outbound(), "ab");
}

#[test]
fn the_peers_eof_closes_through_the_pipeline_after_sending_what_is_queued() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        let farewell = log.outbound_probe("a").before(Close, |ctx, _| ctx.write(" bye"));
        p.outbound(farewell).inbound(log.probe("b").before(Eof, |ctx, _| ctx.write("unflushed")))
    });
    log.take();
    channel.write_inbound_eof();
    let expected = ["b Eof", "a Close", "b Inactive closed by the peer", "b Unregistered"];
    assert_eq!(log.take_only(&[Eof, Close, Inactive, Unregistered]), expected);
    assert_eq!(channel.read_outbound(), "unflushed bye");
    assert!(channel.is_outbound_ended());
}

#[test]
fn an_abort_passes_the_outbound_handlers_by_and_drops_what_is_queued() {
    let log = Log::default();
    let channel = one_of_each(&log);
    let queued = channel.channel().writer::<Bytes>().write_tracked("lost").unwrap();
    channel.channel().abort();
    assert_eq!(channel.read_outbound(), "");
    assert_eq!(failure_of(&queued).kind(), ErrorKind::Closed);
    assert_eq!(log.take_only(&[Close, Inactive]), ["both Inactive aborted", "in Inactive aborted"]);
}

#[test]
fn user_events_start_at_the_head_or_after_their_handler_and_keep_their_type() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        let announcer = log.probe("b").instead(Read, |ctx, payload| {
            ctx.fire_user_event(Box::new(payload.len()));
            Ok(())
        });
        p.inbound(log.probe("a")).inbound(announcer).codec(Lines).map(|line| line.len())
    });
    fire_user_event(&channel, "hello");
    channel.write_inbound("abc");
    assert_eq!(log.take_only(&[User]), ["a User hello", "b User hello"]);
    assert_eq!(channel.read_user_event().unwrap().downcast_ref(), Some(&"hello"));
    assert_eq!(channel.read_user_event().unwrap().downcast_ref(), Some(&3_usize));
    assert!(channel.read_user_event().is_none());
}

#[test]
fn a_handler_that_keeps_the_read_request_stops_the_input() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        let gate = log.probe("gate").keeping(ReadRequest).instead(User, |ctx, _| {
            ctx.read();
            Ok(())
        });
        p.duplex(gate).inbound(log.probe("echo").instead(Read, echo))
    });
    channel.write_inbound("a");
    channel.write_inbound("b");
    assert_eq!(channel.read_outbound(), "");
    fire_user_event(&channel, "open");
    assert_eq!(channel.read_outbound(), "a");
}
