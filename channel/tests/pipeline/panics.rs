//! A panic in any callback aborts its channel, and leaves nothing pending and nothing alive.

use std::future::{pending, ready};
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nioxide_channel::*;

use crate::probe::Call::{self, *};
use crate::probe::{Log, Probe, ProbeContext};
use crate::support::*;
use crate::teardown::counted;

type BytesChannel = EmbeddedChannel<Bytes, Bytes>;

/// Adds what `build` makes between two bystanders on a channel with writes under way, and checks
/// the aftermath of the panic that this, or else `provoke`, must cause.
#[track_caller]
fn assert_contained<P: IntoPipeline>(
    build: impl FnOnce(Pipeline, &Census) -> P,
    provoke: impl FnOnce(&BytesChannel),
) {
    let (log, census) = (Log::default(), Census::default());
    let bystander = |name| counted(log.probe(name).keeping(Caught), census.token());
    let channel =
        EmbeddedChannel::new(|p| p.duplex(bystander("a")).duplex(bystander("z")).named("z"));
    channel.set_peer_reading(false);
    let unflushed = || channel.channel().writer::<Bytes>().write_tracked("queued").unwrap();
    let futures = [channel.write_outbound("in flight"), unflushed(), channel.channel().closed()];
    let completions = Arc::new(AtomicUsize::new(0));
    for future in &futures {
        let completions = Arc::clone(&completions);
        future.add_listener(move |_| _ = completions.fetch_add(1, Ordering::Relaxed));
    }

    let message = panic_of(|| {
        edit(&channel, |it| it.add_before("z", |p| build(p, &census))).unwrap();
        provoke(&channel);
        channel.run_pending_tasks();
    });
    assert_mentions(message, &["boom"]);
    assert!(!channel.channel().is_open());
    failure_of(&futures[0]);
    failure_of(&futures[1]);
    assert_succeeded(&futures[2]);
    assert_eq!(completions.load(Ordering::Relaxed), 3);
    assert_eq!(census.alive(), 0);
    let seen = log.take_only(&[Removed]);
    assert!(seen.is_sorted_by(|a, b| a > b) && !seen.is_empty(), "{seen:?}");
}

fn boom<Next>(_: &mut ProbeContext<Next>, _: &str) -> Result<()> {
    panic!("boom")
}

fn panicking_in(call: Call, census: &Census) -> Probe<Bytes> {
    counted(Log::default().probe("culprit").before(call, boom), census.token())
}

#[test]
fn a_panic_in_an_inbound_callback_is_contained() {
    type Provoke = fn(&BytesChannel);
    let cases: [(Call, Provoke); 10] = [
        (Added, |_| {}),
        (Read, |it| it.write_inbound("x")),
        (ReadComplete, |it| it.write_inbound("x")),
        (Eof, |it| it.write_inbound_eof()),
        (Writability, |it| it.set_writable(false)),
        (User, |it| fire_user_event(it, "event")),
        (Inactive, |it| drop(it.channel().abort())),
        (Unregistered, |it| drop(it.channel().deregister())),
        (Removed, |it| drop(it.channel().abort())),
        (Removed, |it| edit(it, |edit| edit.remove("culprit")).unwrap()),
    ];
    for (call, provoke) in cases {
        for add in [Pipeline::inbound, Pipeline::duplex] {
            assert_contained(|p, it| add(p, panicking_in(call, it)).named("culprit"), provoke);
        }
    }
    let failing = |probe: Probe<Bytes>| probe.before(Read, |_, _| Err(fault("oops")));
    assert_contained(|p, it| p.inbound(failing(panicking_in(Caught, it))), cases[1].1);
}

#[test]
fn a_panic_in_an_outbound_callback_is_contained_and_resolves_its_promise() {
    const ADDRESS: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1);
    type Start = fn(&Channel) -> ChannelFuture;
    let cases: [(Call, Start); 8] = [
        (Write, |it| it.writer::<Bytes>().write_tracked("x").unwrap()),
        (Flush, |it| {
            it.writer::<Bytes>().flush();
            it.closed()
        }),
        (ReadRequest, |it| {
            it.read();
            it.closed()
        }),
        (Bind, |it| it.bind(ADDRESS)),
        (Connect, |it| it.connect(ADDRESS)),
        (Shutdown, Channel::shutdown_output),
        (Close, Channel::close),
        (Deregister, Channel::deregister),
    ];
    for (call, start) in cases {
        let mut future = None;
        assert_contained(
            |p, census| p.duplex(panicking_in(call, census)),
            |it| future = Some(start(it.channel())),
        );
        assert!(future.unwrap().is_done(), "{call:?}");
    }
}

#[test]
fn a_panic_in_a_closure_or_a_codec_is_contained() {
    struct Explosive;
    impl Decoder for Explosive {
        type Message = Bytes;

        fn decode(&mut self, _: &mut Bytes) -> Result<Option<Bytes>> {
            panic!("boom")
        }

        fn decode_eof(&mut self, _: &mut Bytes) -> Result<Option<Bytes>> {
            panic!("boom")
        }
    }
    impl Encoder for Explosive {
        type Message = Bytes;

        fn encode(&mut self, _: Bytes, output: &mut EncodeBuffer) -> Result<()> {
            output.put_slice(b"half a message");
            panic!("boom")
        }
    }

    assert_contained(|p, _| p.filter(|_| panic!("boom")), |it| it.write_inbound("x"));
    assert_contained(|p, _| p.decoder(Explosive), |it| it.write_inbound("x"));
    assert_contained(|p, _| p.codec(Explosive), |it| it.write_inbound_eof());
    assert_contained(|p, _| p.encoder(Explosive), |it| drop(it.write_outbound("x")));

    // Next to the socket, an encoder holds the outbound buffer itself.
    let channel = EmbeddedChannel::new(|p| p.encoder(Explosive));
    let written = channel.channel().writer::<Bytes>().write_tracked("x").unwrap();
    assert_mentions(panic_of(|| channel.run_pending_tasks()), &["boom"]);
    failure_of(&written);
    assert_eq!(channel.read_outbound(), "");
}

#[test]
fn a_panic_in_a_handlers_task_or_an_edits_initializer_is_contained() {
    let starts: [fn(&mut ProbeContext) -> Result<()>; 5] = [
        |ctx| ctx.schedule(SECOND, |_, _| panic!("boom")).map(drop),
        |ctx| ctx.spawn(async { panic!("boom") }, |_, _, ()| Ok(())).map(drop),
        |ctx| ctx.spawn(ready(()), |_, _, ()| panic!("boom")).map(drop),
        |ctx| ctx.handle().execute(|_, _| panic!("boom")).result().unwrap_or(Ok(())),
        |ctx| ctx.replace_self(|_: Pipeline| -> Pipeline { panic!("boom") }),
    ];
    for start in starts {
        let starter = Log::default().probe("culprit").before(Added, move |ctx, _| start(ctx));
        assert_contained(
            |p, census| p.inbound(counted(starter, census.token())),
            |it| it.advance_time(SECOND),
        );
    }
}

#[test]
fn a_panic_in_a_handlers_drop_is_contained() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("boom");
        }
    }

    let build = |p: Pipeline, _: &Census| {
        let bomb = Bomb;
        p.map(move |bytes| (&bomb, bytes).1).named("bomb")
    };
    assert_contained(build, |it| drop(it.channel().abort()));
    assert_contained(build, |it| edit(it, |edit| edit.remove("bomb")).unwrap());
}

#[test]
fn a_panic_while_the_channel_starts_aborts_it() {
    for call in [Added, Registered, Active] {
        let (census, mut handle) = (Census::default(), None);
        let message = panic_of(|| {
            EmbeddedChannel::new(|p| {
                handle = Some(p.channel().clone());
                p.inbound(panicking_in(call, &census))
            })
        });
        assert_mentions(message, &["boom"]);
        assert_mentions(handle.unwrap().close_reason().unwrap(), &["boom"]);
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn handlers_that_a_panic_unwound_through_hear_no_more_and_the_rest_are_told_why() {
    let log = Log::default();
    let channel = EmbeddedChannel::new(|p| {
        p.duplex(log.probe("released"))
            .inbound(log.probe("unwound"))
            .inbound(log.probe("culprit").before(Read, boom))
            .inbound(log.probe("after"))
    });
    assert!(catch_unwind(AssertUnwindSafe(|| channel.write_inbound("x"))).is_err());
    let Some(CloseReason::Error(cause)) = channel.channel().close_reason() else { panic!() };
    assert_eq!(cause.kind(), ErrorKind::Panicked);
    let told = ["released", "after"].map(|name| format!("{name} Inactive {cause}"));
    let left = ["after Removed", "released Removed"].map(String::from);
    assert_eq!(log.take_only(&[Inactive, Removed]), [told, left].concat());
}

#[test]
fn a_write_in_the_mailbox_of_a_handler_that_panics_fails() {
    let (written, slot) = Slot::pair();
    let culprit = Log::default().probe("culprit").before(Read, move |ctx, _| {
        slot.put(ctx.channel().writer::<Bytes>().write_tracked("waiting")?);
        panic!("boom")
    });
    let channel = EmbeddedChannel::new(|p| p.duplex(culprit));
    panic_of(|| channel.write_inbound("x"));
    assert_eq!(failure_of(&written.take()).kind(), ErrorKind::Closed);
    assert_eq!(channel.channel().pending_bytes(), 0);
}

#[test]
fn a_panic_during_an_edit_does_not_strand_the_other_handlers_that_it_removed() {
    for call in [Added, Removed] {
        let (log, census) = (Log::default(), Census::default());
        let token = census.token();
        let waiting = log.probe("waiting").before(Added, move |ctx, _| {
            let token = token.token();
            ctx.spawn(pending(), move |_, _, ()| Err(Error::other(token.alive().to_string())))
                .map(drop)
        });
        let old = Log::default().probe("old");
        let old = if call == Removed { old.before(Removed, boom) } else { old };
        let channel =
            EmbeddedChannel::new(|p| p.inbound(old).named("old").inbound(waiting).named("waiting"));
        let new =
            |p: Pipeline| if call == Added { p.inbound(panicking_in(Added, &census)) } else { p };
        panic_of(|| edit(&channel, |it| it.replace("old", new).remove("waiting")));
        assert_eq!(log.take_only(&[Removed]), ["waiting Removed"], "{call:?}");
        assert_eq!(census.alive(), 0);
    }
}
