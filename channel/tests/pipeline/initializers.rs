//! Initializers: shared, nested, branching and failing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nioxide_channel::*;

use crate::probe::Call::*;
use crate::probe::Log;
use crate::support::*;

#[test]
fn a_shared_initializer_runs_once_for_each_channel_and_gives_each_its_own_state() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let initializer = ChannelInitializer::new(move |p: Pipeline| {
        counter.fetch_add(1, Ordering::Relaxed);
        let mut seen = 0;
        p.codec(Lines).on_read(move |ctx, _| {
            seen += 1;
            ctx.write_and_flush(seen.to_string())
        })
    });
    let [first, second] = [(); 2].map(|()| EmbeddedChannel::new(|p| initializer.apply(p)));
    first.write_inbound("a\nb\n");
    second.write_inbound("a\n");
    assert_eq!(first.read_outbound(), "1\n2\n");
    assert_eq!(second.read_outbound(), "1\n");
    assert_eq!(runs.load(Ordering::Relaxed), 2);
    assert_eq!(names(&first), ["Lines#0", "Closure#0"]);
}

#[test]
fn a_nested_initializer_expands_where_it_stands() {
    let reply = ChannelInitializer::new(|p: Pipeline<String, String>| {
        p.on_read(|ctx, line| ctx.write_and_flush(line + "!")).named("inner")
    });
    let outer = ChannelInitializer::new(move |p: Pipeline| reply.apply(p.codec(Lines)));
    let channel = EmbeddedChannel::new(|p| outer.apply(p.map(shout).named("first")));
    assert_eq!(names(&channel), ["first", "Lines#0", "inner"]);
    channel.write_inbound("hi\n");
    assert_eq!(channel.read_outbound(), "HI!\n");
}

#[test]
fn branches_that_end_in_different_types_can_join() {
    const SPEAKS_LINES: AttributeKey<bool> = AttributeKey::new("speaks lines");
    let build = |p: Pipeline| match p.channel().attr(SPEAKS_LINES) {
        Some(true) => p.codec(Lines).on_read(|ctx, line| ctx.write_and_flush(line)).finish(),
        _ => p.map(shout).on_read(|ctx, bytes| ctx.write_and_flush(bytes)).finish(),
    };
    for (speaks_lines, expected) in [(true, "a\n"), (false, "A\nB")] {
        let channel =
            EmbeddedChannel::with_settings(|it| it.attr(SPEAKS_LINES, speaks_lines), build);
        channel.write_inbound("a\nb");
        assert_eq!(channel.read_outbound(), expected);
    }
}

#[test]
fn handlers_added_while_another_joins_are_registered_once() {
    let (log, added) = Log::pair();
    let adder = log.probe("adder").before(Added, move |ctx, _| {
        let first = |p: Pipeline| p.inbound(added.probe("first"));
        let last = |p: Pipeline| p.inbound(added.probe("last"));
        ctx.edit().add_first(first).add_last(last).remove_self().apply()
    });
    let _channel = EmbeddedChannel::new(|p| p.inbound(adder).inbound(log.probe("middle")));
    let expected = ["first Registered", "middle Registered", "last Registered"];
    assert_eq!(log.take_only(&[Registered]), expected);
}

#[test]
fn what_an_initializer_writes_passes_through_the_finished_pipeline() {
    let channel = EmbeddedChannel::new(|p| -> Result<_> {
        p.channel().writer::<String>().write_and_flush("greeting")?;
        Ok(p.encoder(Lines))
    });
    assert_eq!(channel.read_outbound(), "greeting\n");
}

#[test]
fn a_failed_initializer_closes_the_channel_and_no_handler_hears_of_it() {
    type Finish = fn(Pipeline) -> Result<Pipeline>;
    let failures: [(Finish, &str); 3] = [
        (|_| Err(fault("oops")), "oops"),
        (|_| panic!("boom"), "boom"),
        (|p| Ok(p.named("twin").map(shout).named("twin")), "twin"),
    ];
    for (finish, cause) in failures {
        let (log, mut handle) = (Log::default(), None);
        let message = panic_of(|| {
            EmbeddedChannel::new(|p| {
                handle = Some(p.channel().clone());
                finish(p.inbound(log.probe("a")))
            })
        });
        assert_mentions(message, &[cause]);
        assert_mentions(handle.unwrap().close_reason().unwrap(), &[cause]);
        assert!(log.take().is_empty());
    }
}
