//! A handler is never re-entered: what comes for it waits, and nothing overtakes that.

use std::cell::Cell;
use std::rc::Rc;

use nioxide_channel::*;

use crate::decoding::pausing;
use crate::probe::Call::*;
use crate::probe::{Log, ProbeContext, echo, split};
use crate::support::*;

fn post(ctx: &mut ProbeContext, event: &'static str) {
    ctx.pipeline().fire_user_event(Box::new(event));
}

#[test]
fn events_for_a_running_handler_wait_for_it_in_order() {
    let (log, notes) = Log::pair();
    let busy = log.probe("a").instead(Read, move |ctx, _| {
        post(ctx, "first");
        ctx.write("more than the high mark")?;
        post(ctx, "last");
        notes.note("returns");
        Ok(())
    });
    let channel = EmbeddedChannel::with_settings(tiny_water_marks, |p| p.inbound(busy));
    channel.write_inbound("x");
    let expected = ["returns", "a User first", "a Writability", "a User last", "a ReadComplete"];
    assert_eq!(log.take_only(&[User, Writability, ReadComplete]), expected);
}

#[test]
fn a_duplex_handler_has_returned_before_its_messages_are_delivered_and_answered() {
    let (log, notes) = Log::pair();
    let channel = EmbeddedChannel::new(|p| {
        let both = log.probe("a").instead(Read, split).before(Read, move |_, _| {
            notes.note("returns");
            Ok(())
        });
        p.duplex(both).inbound(log.probe("b").instead(Read, echo))
    });
    channel.write_inbound("xy");
    let expected = ["a Read xy", "returns", "b Read x", "a Write x", "b Read y", "a Write y"];
    assert_eq!(log.take_only(&[Read, Write]), expected);
}

#[test]
fn a_pause_applies_between_the_messages_of_a_duplex_handler_and_holds_its_events_too() {
    let log = Log::default();
    let (app, pause) = pausing(&log);
    let both = Log::default().probe("a").instead(Read, split).before(Read, |ctx, _| {
        ctx.fire_user_event(Box::new("after"));
        ctx.fire_channel_eof();
        Ok(())
    });
    let channel = EmbeddedChannel::new(|p| p.duplex(both).inbound(app));
    channel.write_inbound("xy");
    channel.set_writable(false);
    let calls = [Read, User, Eof, Writability];
    assert_eq!(log.take_only(&calls), ["app Read x", "app Writability"]);
    for expected in [&["app Read y"][..], &["app User after", "app Eof"]] {
        drop(pause.take());
        channel.run_pending_tasks();
        assert_eq!(log.take_only(&calls), expected);
    }
}

#[test]
fn the_close_of_a_duplex_handler_follows_the_replies_to_what_it_fired() {
    let log = Log::default();
    let both = log.probe("a").instead(Read, split).before(Read, |ctx, _| {
        ctx.close();
        Ok(())
    });
    let channel = EmbeddedChannel::new(|p| p.duplex(both).on_read(|ctx, it| ctx.write(it)));
    channel.write_inbound("xyz");
    assert_eq!(channel.read_outbound(), "xyz");
    assert!(channel.is_outbound_ended());
}

#[test]
fn a_handlers_own_close_or_shutdown_follows_the_writes_in_its_mailbox() {
    let ends: [fn(&mut ProbeContext); 2] = [|ctx| ctx.close(), |ctx| ctx.shutdown_output()];
    for end in ends {
        let both = Log::default().probe("a").instead(Read, move |ctx, _| {
            ctx.channel().writer::<Bytes>().write("waiting")?;
            end(ctx);
            Ok(())
        });
        let channel = EmbeddedChannel::new(|p| p.duplex(both));
        channel.write_inbound("x");
        assert_eq!(channel.read_outbound(), "waiting");
        assert!(channel.is_outbound_ended());
    }
}

#[test]
fn a_handlers_own_removal_follows_its_mail() {
    for add in [Pipeline::inbound, Pipeline::duplex] {
        let log = Log::default();
        let leaving = log.probe("a").instead(Read, |ctx, _| {
            post(ctx, "waiting");
            ctx.remove_self()
        });
        let channel = EmbeddedChannel::new(|p| add(p, leaving).inbound(log.probe("b")));
        channel.write_inbound("x");
        let expected = ["a User waiting", "b User waiting", "a Removed"];
        assert_eq!(log.take_only(&[User, Removed]), expected);
    }
}

#[test]
fn a_write_in_a_mailbox_counts_toward_writability_at_once() {
    let both = Log::default().probe("a").instead(Read, |ctx, _| {
        ctx.channel().writer::<Bytes>().write_and_flush("more than the high mark")?;
        assert!(!ctx.is_writable());
        Ok(())
    });
    let channel = EmbeddedChannel::with_settings(tiny_water_marks, |p| p.duplex(both));
    channel.write_inbound("x");
    assert_eq!(channel.read_outbound(), "more than the high mark");
    assert!(channel.channel().is_writable());
    assert_eq!(channel.channel().pending_bytes(), 0);
}

#[test]
fn a_mailbox_cannot_grow_past_the_backlog_limit() {
    let both = Log::default().probe("a").keeping(Caught).instead(Read, |ctx, _| {
        let writer = ctx.channel().writer::<Bytes>();
        let refused = (0..1000).find_map(|_| writer.write("").err()).unwrap();
        assert_eq!(Error::from(refused).kind(), ErrorKind::LimitExceeded);
        Ok(())
    });
    let limited = |builder: ChannelBuilder| builder.option(ChannelOption::MaxPendingBytes(1000));
    let channel = EmbeddedChannel::with_settings(limited, |p| p.duplex(both));
    channel.write_inbound("x");
    assert!(!channel.channel().is_open());
}

#[test]
fn a_long_chain_of_events_to_oneself_does_not_grow_the_stack() {
    let left = Rc::new(Cell::new(50_000));
    let counter = Rc::clone(&left);
    let again = Log::default().probe("a").instead(User, move |ctx, _| {
        counter.update(|left| left - 1);
        if counter.get() > 0 {
            post(ctx, "again");
        }
        Ok(())
    });
    fire_user_event(&EmbeddedChannel::new(|p| p.inbound(again)), "go");
    assert_eq!(left.get(), 0);
}

#[test]
fn write_and_flush_may_call_each_other() {
    let mut letters = 'b'..='e';
    let both = Log::default().probe("a").before(Flush, move |ctx, _| {
        let writer = ctx.channel().writer::<Bytes>();
        letters.next().map_or(Ok(()), |letter| Ok(writer.write_and_flush(letter.to_string())?))
    });
    let channel = EmbeddedChannel::new(|p| p.duplex(both));
    channel.write_outbound("a");
    assert_eq!(channel.read_outbound(), "abcde");
}

#[test]
fn a_listener_may_close_from_inside_a_flush() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        p.outbound(log.outbound_probe("a")).inbound(log.probe("b").instead(User, |ctx, _| {
            let channel = ctx.channel().clone();
            ctx.write_tracked("last").add_listener(move |_| drop(channel.close()));
            ctx.flush();
            Ok(())
        }))
    });
    fire_user_event(&channel, "go");
    assert_eq!(log.take_only(&[Write, Flush, Close]), ["a Write last", "a Flush", "a Close"]);
    assert_eq!(channel.read_outbound(), "last");
    assert!(!channel.channel().is_open());
}

#[test]
fn a_read_request_from_inside_a_read_keeps_a_queueing_handlers_order() {
    let log = Log::default();
    let mut queue = "abcd".chars();
    let one_by_one = log.probe("queue").instead(ReadRequest, move |ctx, _| {
        split(ctx, &queue.next().map(String::from).unwrap_or_default())
    });
    let app = log.probe("app").before(Read, |ctx, _| {
        ctx.read();
        Ok(())
    });
    let channel = EmbeddedChannel::new(|p| p.duplex(one_by_one).inbound(app));
    assert_eq!(inbound(&channel), ["a", "b", "c", "d"]);
}

const CHAIN_LENGTH: usize = 20_000;

/// A line of 200 bytes, so that a chain of them makes 4 MB.
fn link_of_chain(number: usize) -> String {
    format!("{number:199}")
}

fn whole_chain() -> String {
    (0..CHAIN_LENGTH).map(|number| link_of_chain(number) + "\n").collect()
}

#[test]
fn flushes_chained_from_write_listeners_all_go_out_in_order() {
    fn write_from(writer: Writer<String>, number: usize) {
        if number < CHAIN_LENGTH {
            let (written, next) = (writer.write_tracked(link_of_chain(number)), writer.clone());
            written.unwrap().add_listener(move |_| write_from(next, number + 1));
            writer.flush();
        }
    }

    let channel = EmbeddedChannel::new(|p| {
        p.encoder(Lines).on_read(|ctx, _| {
            write_from(ctx.writer(), 0);
            Ok(())
        })
    });
    channel.write_inbound("go");
    assert!(channel.read_outbound() == whole_chain());
}

#[test]
fn flushes_chained_from_writability_events_all_go_out_in_order() {
    let mut lines = (0..CHAIN_LENGTH).map(|number| link_of_chain(number) + "\n");
    let producer = Log::default().probe("a").instead(Writability, move |ctx, _| {
        while ctx.is_writable()
            && let Some(line) = lines.next()
        {
            ctx.write(line)?;
        }
        ctx.flush();
        Ok(())
    });
    let channel = EmbeddedChannel::with_settings(tiny_water_marks, |p| p.inbound(producer));
    channel.set_writable(false);
    channel.set_writable(true);
    assert!(channel.read_outbound() == whole_chain());
}
