//! A handler's timers and futures, and its handle for other threads.

use std::convert::Infallible;
use std::future::{pending, ready};

use nioxide_channel::executor::promise;
use nioxide_channel::*;

use crate::probe::Call::*;
use crate::probe::Log;
use crate::support::*;

/// Adds up lengths, and runs a closure when it joins.
struct Tally {
    total: usize,
    start: Option<Box<Start>>,
}

type Start = dyn FnOnce(&mut Context<Tally>) -> Result<()>;

impl Tally {
    fn report(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.write_and_flush(self.total.to_string())
    }
}

impl InboundHandler for Tally {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.start.take().unwrap()(ctx)
    }

    fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        self.total += bytes.len();
        Ok(())
    }
}

type TallyChannel = EmbeddedChannel<Infallible, Bytes>;

/// A channel with a [`Tally`], and what `start` made of its context.
fn tally<T: 'static>(
    start: impl FnOnce(&mut Context<Tally>) -> Result<T> + 'static,
) -> (TallyChannel, T) {
    let (made, slot) = Slot::pair();
    let start: Box<Start> = Box::new(move |ctx| start(ctx).map(|value| slot.put(value)));
    let handler = Tally { total: 0, start: Some(start) };
    (EmbeddedChannel::new(|p| p.inbound(handler).named("tally")), made.take())
}

/// The two ways in which a handler ends.
const ENDINGS: [fn(&TallyChannel); 2] = [
    |channel| edit(channel, |it| it.remove("tally")).unwrap(),
    |channel| channel.write_inbound_eof(),
];

#[test]
fn a_timer_sees_the_handler_as_it_is_by_then_and_runs_once() {
    let (channel, timer) = tally(|ctx| ctx.schedule(SECOND, Tally::report));
    channel.write_inbound("abc");
    channel.advance_time(9 * SECOND);
    assert_eq!(channel.read_outbound(), "3");
    assert!(!timer.cancel());
}

#[test]
fn a_future_hands_its_output_to_the_handler() {
    let (bonus, future) = promise::<usize>();
    let (channel, _) = tally(|ctx| {
        ctx.spawn(future, |this, ctx, bonus| {
            this.total += bonus?;
            this.report(ctx)
        })
    });
    channel.write_inbound("abc");
    assert_eq!(channel.read_outbound(), "");
    on_another_thread(|| bonus.try_complete(Ok(10)));
    assert_eq!(channel.read_outbound(), "13");
}

#[test]
fn a_handle_runs_another_threads_tasks_in_order() {
    let (channel, handle) = tally(|ctx| Ok(ctx.handle()));
    let reported = on_another_thread(|| {
        handle.execute(|this, ctx| {
            this.total = 7;
            ctx.write("total: ")
        });
        handle.execute(Tally::report)
    });
    assert_eq!(channel.read_outbound(), "total: 7");
    assert_succeeded(&reported);
    assert_eq!(handle.channel(), channel.channel());
}

#[test]
fn a_handle_used_by_its_own_handler_waits_for_it_to_return() {
    let (channel, ()) = tally(|ctx| {
        ctx.handle().execute(Tally::report);
        ctx.write("first ")
    });
    assert_eq!(channel.read_outbound(), "first 0");
}

/// Starts a timer and a future that each hold a token, and would report.
fn holding_tokens(census: &Census) -> (TallyChannel, [HandlerTask; 2]) {
    let (for_timer, for_future) = (census.token(), census.token());
    tally(|ctx| {
        let timer = ctx.schedule(SECOND, move |this, ctx| {
            drop(for_timer);
            this.report(ctx)
        })?;
        let future = async move {
            pending::<()>().await;
            drop(for_future);
        };
        Ok([timer, ctx.spawn(future, |this, ctx, ()| this.report(ctx))?])
    })
}

#[test]
fn a_cancelled_task_is_freed_and_never_runs() {
    let census = Census::default();
    let (channel, tasks) = holding_tokens(&census);
    assert_eq!(census.alive(), 2);
    assert!(tasks.iter().all(HandlerTask::cancel));
    assert!(!tasks.iter().any(HandlerTask::cancel));
    channel.run_pending_tasks();
    assert_eq!(census.alive(), 0);
    channel.advance_time(SECOND);
    assert_eq!(channel.read_outbound(), "");
}

#[test]
fn removal_and_close_cancel_and_free_a_handlers_tasks() {
    for end in ENDINGS {
        let census = Census::default();
        let (channel, tasks) = holding_tokens(&census);
        end(&channel);
        assert_eq!(census.alive(), 0);
        assert!(!tasks.iter().any(HandlerTask::cancel));
        channel.advance_time(SECOND);
        assert_eq!(channel.read_outbound(), "");
    }
}

#[test]
fn a_handle_fails_once_its_handler_is_gone() {
    for end in ENDINGS {
        let (channel, handle) = tally(|ctx| Ok(ctx.handle()));
        end(&channel);
        let refused = handle.execute(|_, _| panic!("the handler is gone"));
        channel.run_pending_tasks();
        assert!(matches!(failure_of(&refused).kind(), ErrorKind::Pipeline | ErrorKind::Closed));
    }
}

#[test]
fn a_spent_task_cannot_cancel_a_later_one() {
    let (channel, spent) =
        tally(|ctx| ctx.schedule(SECOND, |_, ctx| ctx.schedule(SECOND, Tally::report).map(drop)));
    channel.advance_time(SECOND);
    assert!(!spent.cancel());
    channel.advance_time(SECOND);
    assert_eq!(channel.read_outbound(), "0");
}

#[test]
fn a_timer_that_ends_its_handler_stops_the_others_that_are_due() {
    let ends: [fn(&mut Context<Tally>); 2] = [|ctx| ctx.remove_self().unwrap(), |ctx| ctx.abort()];
    for end in ends {
        let (channel, _) = tally(move |ctx| {
            ctx.schedule(SECOND, move |this, ctx| this.report(ctx).map(|()| end(ctx)))?;
            ctx.schedule(SECOND, |_, _| panic!("the handler has ended"))
        });
        channel.advance_time(SECOND);
        assert_eq!(channel.read_outbound(), "0");
    }
}

#[test]
fn a_tasks_error_goes_to_its_handler() {
    let log = Log::default();
    let starter = log.probe("a").keeping(Caught).before(Active, |ctx, _| {
        ctx.spawn(ready(()), |_, _, ()| Err(fault("future")))?;
        ctx.handle().execute(|_, _| Err(fault("handle")));
        ctx.schedule(SECOND, |_, _| Err(fault("timer"))).map(drop)
    });
    EmbeddedChannel::new(|p| p.duplex(starter)).advance_time(SECOND);
    assert_eq!(log.take_only(&[Caught]), ["a Caught future", "a Caught handle", "a Caught timer"]);
}
