//! The connections that wait to be taken.
//!
//! Each gets a [`Ticket`] as it is accepted, and carries it to its loop and from there into the
//! queue. So the limit counts those that are on their way, and the queue ends with the last
//! listener and the last ticket. Nothing acts or is dropped under a lock.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use nioxide_channel::{AttributeKey, Channel, ReadPause};
use parking_lot::Mutex;

use crate::ListenerPipeline;

/// How many connections of one listener may wait.
const MAX_WAITING: usize = 32;

const TICKET: AttributeKey<Arc<Ticket>> = AttributeKey::new("incoming");

pub(super) struct Queue<S>(Mutex<State<S>>);

struct State<S> {
    ready: VecDeque<(S, Option<Arc<Ticket>>)>,
    waker: Option<Waker>,
    has_ended: bool,
}

impl<S> Queue<S> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { ready: VecDeque::new(), waker: None, has_ended: false })))
    }

    /// Adds to a listener the stage that issues its tickets.
    pub(super) fn ticket_office(
        self: &Arc<Self>,
    ) -> impl Fn(ListenerPipeline) -> ListenerPipeline + Send + Sync + use<S>
    where
        S: Send + 'static,
    {
        let source = Arc::new(Source(Arc::clone(self)));
        move |pipeline| {
            let listener = pipeline.channel().clone();
            let gate = Arc::new(Gate { listener, out: Mutex::default(), _source: source.clone() });
            pipeline.map(move |child| child.attr(TICKET, Ticket::issue(&gate)))
        }
    }

    pub(super) fn entrance_for(self: &Arc<Self>, child: &Channel) -> Entrance<S> {
        let ticket = child.attr(TICKET);
        child.remove_attr(TICKET);
        Entrance { queue: Arc::clone(self), ticket }
    }

    pub(super) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Option<S>> {
        let mut state = self.0.lock();
        let (next, has_ended) = (state.ready.pop_front(), state.has_ended);
        let _displaced = next.is_none().then(|| state.waker.replace(cx.waker().clone()));
        drop(state);
        match next {
            Some((stream, _ticket)) => Poll::Ready(Some(stream)),
            None if has_ended => Poll::Ready(None),
            None => Poll::Pending,
        }
    }

    /// Drops the connections that wait, and those still to come.
    pub(super) fn end(&self) {
        let mut state = self.0.lock();
        state.has_ended = true;
        let (_untaken, waker) = (mem::take(&mut state.ready), state.waker.take());
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// One connection's way into the queue.
pub(super) struct Entrance<S> {
    queue: Arc<Queue<S>>,
    ticket: Option<Arc<Ticket>>,
}

impl<S> Entrance<S> {
    pub(super) fn enter(self, stream: S) {
        let mut state = self.queue.0.lock();
        if state.has_ended {
            return;
        }
        state.ready.push_back((stream, self.ticket));
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// Keeps a queue from ending.
struct Source<S>(Arc<Queue<S>>);

impl<S> Drop for Source<S> {
    fn drop(&mut self) {
        self.0.end();
    }
}

struct Gate {
    listener: Channel,
    /// How many tickets are out.
    out: Mutex<(usize, Option<ReadPause>)>,
    _source: Arc<dyn Send + Sync>,
}

struct Ticket(Arc<Gate>);

impl Ticket {
    fn issue(gate: &Arc<Gate>) -> Arc<Self> {
        let (count, pause) = &mut *gate.out.lock();
        *count += 1;
        if *count >= MAX_WAITING {
            pause.get_or_insert_with(|| gate.listener.pause_reading());
        }
        Arc::new(Self(Arc::clone(gate)))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut out = self.0.out.lock();
        out.0 -= 1;
        let has_room = out.0 < MAX_WAITING;
        let pause = out.1.take_if(|_| has_room);
        drop((out, pause));
    }
}
