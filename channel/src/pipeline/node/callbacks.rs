//! One call of a running handler, and where its error goes.

use nioxide_event_loop::{Error, ErrorKind, Result};

use crate::output::ChannelPromise;
use crate::pipeline::tasks::Purpose;
use crate::pipeline::{Behaviour, ContextOf, Event, Exchange, Held, Hold, Operation};

#[inline(always)]
pub(super) fn read<B: Behaviour>(behaviour: &mut B, ctx: &mut ContextOf<B>, message: B::In) {
    ctx.set_purpose(Purpose::Request);
    let outcome = behaviour.read(ctx, message);
    report(behaviour, ctx, outcome);
}

#[inline]
pub(super) fn event<B: Behaviour>(behaviour: &mut B, ctx: &mut ContextOf<B>, event: Event) {
    if let Event::Error(error) = event {
        return catch(behaviour, ctx, error);
    }
    // A decoder hands an EOF back itself, behind its unread bytes.
    if !B::IS_PULLED {
        ctx.base().kept_events.note_arrival(&event);
    }
    if matches!(event, Event::ReadComplete | Event::Eof) {
        ctx.set_purpose(Purpose::Request);
    }
    let _work = matches!(event, Event::Eof).then(|| hold_if_working(behaviour, ctx));
    let outcome = behaviour.event(ctx, event);
    report(behaviour, ctx, outcome);
}

pub(super) fn report<B: Behaviour>(behaviour: &mut B, ctx: &mut ContextOf<B>, outcome: Result<()>) {
    if let Err(error) = outcome {
        catch(behaviour, ctx, error);
    }
}

#[cold]
fn catch<B: Behaviour>(behaviour: &mut B, ctx: &mut ContextOf<B>, error: Error) {
    let _work = hold_if_working(behaviour, ctx);
    if let Err(error) = behaviour.event(ctx, Event::Error(error)) {
        ctx.channel_pipeline().event_reached_tail(Event::Error(error));
    }
}

/// The end of the input may reach the tail while this handler runs, and cannot be asked.
#[cold]
fn hold_if_working<B: Behaviour>(behaviour: &B, ctx: &ContextOf<B>) -> Option<Hold> {
    (behaviour.exchange() == Exchange::Working)
        .then(|| Hold::new(ctx.channel_pipeline(), Held::Work))
}

#[inline(always)]
pub(super) fn write<B: Behaviour>(
    behaviour: &mut B,
    ctx: &mut ContextOf<B>,
    message: B::Write,
    promise: ChannelPromise,
) {
    if promise.is_cancelled() {
        return;
    }
    let spare = promise.share();
    if let Err(error) = behaviour.write(ctx, message, promise) {
        ctx.channel_pipeline().fail(spare, error);
    }
}

pub(super) fn is_passed_by<B: Behaviour>(operation: &Operation) -> bool {
    matches!(operation, Operation::Edit(_)) && !B::IS_GATE
}

/// Lets the handler pass on the writes that it holds, if `edit` changes their way.
#[cold]
pub(super) fn before_edit<B: Behaviour>(
    behaviour: &mut B,
    ctx: &mut ContextOf<B>,
    edit: &Operation,
) {
    let pipeline = ctx.channel_pipeline();
    if let Operation::Edit(number) = *edit
        && pipeline.holds().has(Held::Output)
        && pipeline.edits().reroutes_writes(number, ctx.stage_id())
    {
        let outcome = behaviour.before_edit(ctx);
        report(behaviour, ctx, outcome);
    }
}

pub(super) fn operate<B: Behaviour>(
    behaviour: &mut B,
    ctx: &mut ContextOf<B>,
    operation: Operation,
) {
    if is_passed_by::<B>(&operation) {
        before_edit(behaviour, ctx, &operation);
        return ctx.base().pass_operation(ctx.channel_pipeline(), operation);
    }
    let spare = operation.promise().map(ChannelPromise::share);
    if spare.as_ref().is_some_and(ChannelPromise::is_cancelled) {
        return;
    }
    let is_close = matches!(operation, Operation::Close(_));
    let Err(error) = behaviour.operate(ctx, operation) else { return };
    match spare {
        None => catch(behaviour, ctx, error),
        // Nobody is waiting who could try again, so the channel would stay open for ever.
        Some(promise) if is_close && promise.is_void() => {
            ctx.channel_pipeline().fail(promise, error);
            ctx.close();
        }
        Some(promise) => ctx.channel_pipeline().fail(promise, error),
    }
}

pub(super) fn failed_in<B: Behaviour>(callback: &str, cause: Error) -> Error {
    let name = B::PORTS.handler.name();
    Error::with_source(ErrorKind::Pipeline, format!("{name} failed in {callback}"), cause)
}
