//! Read bursts, automatic and requested reads, and how input ends.

use crate::support::*;

/// More than any one read delivers, and less than the kernel holds unread.
const TWO_READS: usize = 160 * KIB;

fn echo_on_request(ctx: &mut Ctx, seen: &Seen) -> Result<()> {
    if matches!(seen, Active | ReadComplete) {
        ctx.read();
    }
    echo(ctx, seen)
}

/// Lets the first read request pass, and keeps the automatic ones that follow.
struct Withhold(bool);

impl OutboundHandler for Withhold {
    type Write = Bytes;
    type Out = Bytes;

    fn write(&mut self, _: &mut OutboundContext<Self>, _: Bytes, _: ChannelPromise) -> Result<()> {
        Err(Error::other("nothing is written here"))
    }

    fn read(&mut self, ctx: &mut OutboundContext<Self>) -> Result<()> {
        if !std::mem::replace(&mut self.0, true) {
            ctx.read();
        }
        Ok(())
    }

    fn flush(&mut self, ctx: &mut OutboundContext<Self>) -> Result<()> {
        ctx.read();
        Ok(())
    }
}

on_every_transport!(
    fn bytes_come_back_intact_in_both_read_modes_and_roles(fx: &Fixture) {
        let connections = [
            fx.accepted(&[], echo),
            fx.connected(&[], echo),
            fx.accepted(&[AutoRead(false)], echo_on_request),
            fx.connected(&[AutoRead(false)], echo_on_request),
        ];
        for len in [1, 4 * KIB, 64 * KIB, 64 * KIB + 1, LARGE] {
            connections.iter().for_each(|it| it.peer.assert_echoes_exactly(&pattern(len)));
        }
    }

    fn frames_come_back_intact_in_both_read_modes(fx: &Fixture) {
        let lines: String = (0..2000).map(|n| format!("{n:>0$}\n", n % 300)).collect();
        for auto_read in [true, false] {
            let options = [AutoRead(auto_read)];
            let it = fx.accepted_behind(|it| it.decoder(Lines), &options, echo_on_request);
            it.peer.assert_echoes_exactly(&lines.clone().into());
        }
    }

    fn a_burst_has_a_bounded_number_of_reads_and_one_end(fx: &Fixture) {
        let it = fx.accepted(&[MaxReadsPerBurst(2)], ignore);
        it.peer.send(pattern(LARGE));
        it.peer.send_eof();
        let events = it.events.until(Eof);

        assert_eq!(events.last(), Some(&ReadComplete));
        assert!(events.split(|seen| *seen == ReadComplete).all(|burst| burst.len() <= 2));
        assert!(!events.contains(&read("")));
    }

    fn data_and_an_eof_that_arrive_together_are_both_delivered(fx: &Fixture) {
        for len in [1, 64 * KIB, 128 * KIB, TWO_READS] {
            let it = fx.accepted(&[MaxReadsPerBurst(1), AllowHalfClosure(true)], ignore);
            let held = hold(&fx.event_loop);
            it.peer.send(pattern(len));
            it.peer.send_eof();
            drop(held);
            it.events.expect_bytes(pattern(len));
            it.events.expect(&[Eof]);
            fx.assert_quiet(&it.events);
        }
    }

    fn a_short_read_does_not_hide_the_eof_behind_it(fx: &Fixture) {
        let (child, peer) = fx.accept();
        peer.send("all");
        peer.send_eof();
        let it = Connection::register(&fx.event_loop, (child, peer), |it| it, ignore);
        it.events.expect(&[read("all"), Eof]);
    }

    fn without_auto_read_requests_bring_one_delivery_and_do_not_add_up(fx: &Fixture) {
        let it = fx.accepted(&[AutoRead(false)], ignore);
        it.channel.read();
        it.channel.read();
        fx.settle();
        it.peer.send("one");
        it.events.expect(&[read("one")]);
        it.peer.send(pattern(TWO_READS));
        fx.assert_quiet(&it.events);

        for _ in 0..2 {
            it.channel.read();
            assert!(matches!(it.events.next(), Read(_)));
            fx.assert_quiet(&it.events);
        }
    }

    fn a_request_from_inside_a_read_brings_one_more(fx: &Fixture) {
        let ask_again = once_on(read("one"), |ctx| {
            ctx.read();
            Ok(())
        });
        let it = fx.accepted(&[AutoRead(false)], ask_again);
        it.channel.read();
        for word in ["one", "two"] {
            it.peer.send(word);
            it.events.expect(&[read(word)]);
        }
        it.peer.send("three");
        fx.assert_quiet(&it.events);
    }

    fn without_auto_read_the_eof_waits_for_a_request_too(fx: &Fixture) {
        let it = fx.accepted(&[AutoRead(false)], ignore);
        it.peer.send("last");
        it.peer.send_eof();
        it.channel.read();
        it.events.expect(&[read("last")]);
        fx.assert_quiet(&it.events);

        it.channel.read();
        it.events.expect(&[Eof]);
    }

    fn an_eof_that_ends_a_burst_waits_if_reading_was_turned_off_meanwhile(fx: &Fixture) {
        let stop = once_on(ReadComplete, |ctx| ctx.channel().set_option(AutoRead(false)).wait());
        let it = fx.accepted(&[], stop);
        let held = hold(&fx.event_loop);
        it.peer.send("last");
        it.peer.send_eof();
        drop(held);
        it.events.expect(&[read("last")]);
        fx.assert_quiet(&it.events);

        done(it.channel.set_option(AutoRead(true)));
        it.events.expect(&[Eof]);
    }

    fn turning_auto_read_off_ends_the_burst_and_turning_it_on_resumes(fx: &Fixture) {
        let mut is_first = true;
        let stop = on_read(move |ctx, _| match std::mem::take(&mut is_first) {
            true => ctx.channel().set_option(AutoRead(false)).wait(),
            false => Ok(()),
        });
        let (it, bytes) = (fx.accepted(&[], stop), pattern(TWO_READS));
        let held = hold(&fx.event_loop);
        it.peer.send(&bytes);
        drop(held);
        let Read(first) = it.events.next() else { panic!("not a read") };
        fx.assert_quiet(&it.events);
        assert!(!it.channel.config().auto_read());

        done(it.channel.set_option(AutoRead(true)));
        it.events.expect_bytes(&bytes[first.len()..]);
    }

    fn turning_auto_read_off_withdraws_a_request_only_if_it_was_on(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        it.channel.read();
        done(it.channel.set_option(AutoRead(false)));
        it.peer.send("one");
        fx.assert_quiet(&it.events);
        it.channel.read();
        it.events.expect(&[read("one")]);

        it.channel.read();
        done(it.channel.set_option(AutoRead(false)));
        it.peer.send("two");
        it.events.expect(&[read("two")]);
    }

    fn an_outbound_handler_can_withhold_the_automatic_request(fx: &Fixture) {
        let it = fx.accepted_behind(|pipeline| pipeline.outbound(Withhold(false)), &[], ignore);
        it.peer.send("one");
        assert_eq!(it.events.until(ReadComplete), [read("one")]);
        it.peer.send("two");
        fx.assert_quiet(&it.events);

        it.writer.flush();
        it.events.expect(&[read("two")]);
    }
);

on_tcp!(
    #[cfg(target_os = "linux")]
    fn a_reset_comes_after_the_data_that_preceded_it(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        let held = hold(&fx.event_loop);
        it.peer.send("last words");
        it.peer.reset();
        drop(held);

        let before = it.events.until(Caught(ErrorKind::Io));
        assert_eq!((&before[0], before.last()), (&read("last words"), Some(&ReadComplete)));
        it.events.expect_end(Why::Failed(ErrorKind::Io));
        assert_eq!(io_kind(&close_error(&it.channel)), io::ErrorKind::ConnectionReset);
    }

    fn a_reset_closes_even_a_channel_that_tolerates_errors_and_half_closure(fx: &Fixture) {
        let it = fx.accepted(&[CloseOnError(false), AllowHalfClosure(true)], ignore);
        it.peer.reset();
        it.events.expect(&[Caught(ErrorKind::Io)]);
        it.events.expect_end(Why::Failed(ErrorKind::Io));
    }
);
