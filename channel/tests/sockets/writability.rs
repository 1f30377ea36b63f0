//! Water marks, and the events that tell of crossing them.

use std::cell::RefCell;

use crate::support::*;

thread_local! {
    static GUARDS: RefCell<Vec<UnwritableHold>> = const { RefCell::new(Vec::new()) };
}

/// Writes `source` while the channel is writable, flushes, and closes after the last piece.
fn produce(mut source: impl Iterator<Item = Bytes> + Send + 'static) -> impl React {
    move |ctx: &mut Ctx, seen: &Seen| {
        if matches!(seen, Active | Writable(true)) {
            while ctx.is_writable() {
                let Some(piece) = source.next() else {
                    ctx.close();
                    break;
                };
                ctx.write(piece)?;
            }
            ctx.flush();
        }
        Ok(())
    }
}

on_every_transport!(
    fn a_channel_turns_unwritable_strictly_above_64_kib(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        let write = |len| it.in_handler(move |ctx| ctx.write(pattern(len))).unwrap();
        assert_eq!(it.channel.bytes_before_unwritable(), 64 * KIB + 1);
        write(64 * KIB);
        assert_eq!(it.channel.pending_bytes(), 64 * KIB);
        assert_eq!(it.channel.bytes_before_unwritable(), 1);
        assert!(it.channel.is_writable());

        write(1);
        it.events.expect(&[Writable(false)]);
        assert_eq!(it.channel.bytes_before_unwritable(), 0);
        it.writer.flush();
        it.events.expect(&[Writable(true)]);
    }

    fn it_turns_writable_again_strictly_below_32_kib(fx: &Fixture) {
        for (left, recovers) in [(32 * KIB, false), (32 * KIB - 1, true)] {
            let it = fx.accepted(&[], ignore);
            let (bytes, written) = it.clog();
            it.in_handler(move |ctx| ctx.write(pattern(left))).unwrap();
            it.peer.expect(bytes);
            done(written);
            fx.settle();
            assert_eq!((it.channel.pending_bytes(), it.channel.is_writable()), (left, recovers));
        }
    }

    fn marks_of_zero_recover_when_nothing_is_pending(fx: &Fixture) {
        let it = fx.accepted(&[WaterMarks { low: 0, high: 0 }], ignore);
        it.writer.write("x").unwrap();
        it.events.expect(&[Writable(false)]);
        it.writer.flush();
        it.events.expect(&[Writable(true)]);
    }

    fn new_marks_apply_to_what_is_pending_already(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        it.writer.write(pattern(100)).unwrap();
        it.channel.set_option(WaterMarks { low: 10, high: 99 });
        it.events.expect(&[Writable(false)]);
        it.channel.set_option(WaterMarks { low: 101, high: usize::MAX });
        it.events.expect(&[Writable(true)]);
    }

    fn a_promise_counts_so_that_empty_writes_are_bounded(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        it.in_handler(|ctx| [ctx.write_tracked(""), ctx.write_tracked("abc")]);
        assert_eq!(it.channel.pending_bytes(), 2 * 96 + 3);
    }

    fn writes_from_another_thread_count_before_the_loop_has_seen_them(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        let held = hold(&fx.event_loop);
        let (mut source, mut count) = (pieces(pattern(MIB), KIB), 0);
        while it.channel.is_writable() {
            it.writer.write(source.next().unwrap()).unwrap();
            count += 1;
        }
        assert_eq!(count, 64 * KIB / (KIB + 32) + 1);
        it.writer.flush();
        drop(held);

        it.peer.expect(pattern(count * KIB));
        it.events.until(Writable(true));
        assert_eq!(it.channel.pending_bytes(), 0);
    }

    fn a_thread_that_waits_for_the_event_is_never_left_waiting(fx: &Fixture) {
        let it = fx.accepted(&[WaterMarks { low: 2 * KIB, high: 4 * KIB }], ignore);
        let (bytes, peer) = (pattern(LARGE), &it.peer);
        thread::scope(|scope| {
            scope.spawn(|| peer.expect(&bytes));
            for piece in pieces(bytes.clone(), 3 * KIB) {
                while !it.channel.is_writable() {
                    it.events.next();
                }
                it.writer.write_and_flush(piece).unwrap();
            }
        });
    }

    fn a_handler_that_writes_only_while_writable_does_not_stall(fx: &Fixture) {
        let (bytes, marks) = (pattern(16 * MIB), WaterMarks { low: 8 * KIB, high: 16 * KIB });
        let it = fx.accepted(&[marks], produce(pieces(bytes.clone(), 5000)));
        it.peer.expect_last(bytes);
    }

    fn a_handler_whose_writes_never_block_still_lets_tasks_run(fx: &Fixture) {
        const ROUNDS: usize = 2000;
        let (sender, order) = mpsc::channel();
        let source = pieces(pattern(ROUNDS * 8), 8).enumerate().map(move |(round, piece)| {
            let sender = sender.clone();
            if round == 0 {
                LocalExecutor::current().unwrap().defer(move || _ = sender.send("task"));
            } else if round == ROUNDS / 2 {
                _ = sender.send("halfway");
            }
            piece
        });
        let it = fx.accepted(&[WaterMarks { low: 1, high: 4 }], produce(source));
        it.peer.expect_last(pattern(ROUNDS * 8));
        assert_eq!(receive(&order), "task");
    }

    fn guards_keep_a_channel_unwritable_but_do_not_stop_its_writes(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        it.in_handler(|ctx| GUARDS.set(vec![ctx.hold_unwritable(), ctx.hold_unwritable()]));
        it.events.expect(&[Writable(false)]);
        it.writer.write_and_flush("anyway").unwrap();
        it.peer.expect("anyway");
        for _ in 0..2 {
            fx.assert_quiet(&it.events);
            fx.run(|| drop(GUARDS.with_borrow_mut(Vec::pop)));
        }
        it.events.expect(&[Writable(true)]);
    }

    fn a_closed_channel_is_unwritable_and_says_nothing_of_it(fx: &Fixture) {
        let it = fx.accepted(&[], ignore);
        it.clog();
        it.channel.abort();
        it.events.expect_end(Why::Aborted);
        assert!(!it.channel.is_writable());
        assert_eq!((it.channel.pending_bytes(), it.channel.bytes_before_unwritable()), (0, 0));
    }
);
