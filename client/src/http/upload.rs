//! A request's body, which outlasts the attempts to send it.
//!
//! The caller's task has the [`Upload`], and hyper has a [`RequestBody`] for each attempt. The user's
//! body is polled under their lock, but dropped outside it.

use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use nioxide_bootstrap::channel::Bytes;
use nioxide_bootstrap::channel::bytes::Buf;
use parking_lot::Mutex;

use super::hyper::HeaderMap;
use super::hyper::body::{Body, Frame, SizeHint};
use super::record::{Record, RecordedTotal};
use super::{BoxError, length, piece};
use crate::{Error, ErrorKind, Result};

/// Large frames are cut up, so that their progress shows.
const MAX_PIECE: usize = 64 << 10;

/// Dropping it cancels the attempt under way, unless that was [left to finish](Self::finish).
pub(super) struct Upload(Option<Arc<Mutex<State>>>);

pub(super) struct RequestBody {
    shared: Option<Arc<Mutex<State>>>,
    attempt: u32,
    /// What has been taken from the source, and not yet given to hyper.
    pieces: VecDeque<Bytes>,
}

struct State {
    /// `None` once it has ended.
    source: Option<Pin<Box<dyn Source>>>,
    /// All that the source has given, until that is too much or of no more use.
    record: Option<Record>,
    /// Only the body of this attempt may read.
    attempt: u32,
    reader: Reader,
    has_advanced: bool,
    failure: Option<Error>,
    /// It is dropped with the reader.
    guard: Option<Box<dyn Send>>,
}

enum Reader {
    Gone,
    Sending,
    WaitingForSource(Waker),
}

/// A user's body, without its types.
pub(super) trait Source: Send {
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>>;
    fn has_ended(&self) -> bool;
    fn remaining(&self) -> SizeHint;
}

impl Upload {
    pub(super) fn new(
        body: impl Body<Error: Into<BoxError>> + Send + 'static,
        fields: &mut HeaderMap,
        recorded: &RecordedTotal,
    ) -> Self {
        if body.is_end_stream() {
            return Self(None);
        }
        Self(Some(Arc::new(Mutex::new(State {
            source: Some(length::checked(Box::pin(body), fields)),
            record: Some(Record::new(recorded)),
            attempt: 0,
            reader: Reader::Gone,
            has_advanced: false,
            failure: None,
            guard: None,
        }))))
    }

    /// The body from its start, if that can still be had. The last attempt's body fails from now on.
    pub(super) fn begin_attempt(&self) -> Option<RequestBody> {
        let Some(shared) = &self.0 else {
            return Some(RequestBody { shared: None, attempt: 0, pieces: VecDeque::new() });
        };
        let mut state = shared.lock();
        let pieces = state.record.as_ref()?.pieces();
        state.attempt += 1;
        let (attempt, last) = (state.attempt, mem::replace(&mut state.reader, Reader::Sending));
        drop(state);
        last.wake();
        Some(RequestBody { shared: Some(Arc::clone(shared)), attempt, pieces })
    }

    /// A response has come, so there will be no other attempt.
    pub(super) fn commit(&self) {
        let Some(shared) = &self.0 else { return };
        let mut state = shared.lock();
        let unused = (state.record.take(), state.unwanted_source());
        drop((state, unused));
    }

    /// Whether hyper has taken all of it, or wants no more.
    pub(super) fn is_over(&self) -> bool {
        self.0.as_ref().is_none_or(|it| matches!(it.lock().reader, Reader::Gone))
    }

    /// Lets it go on after the response has ended, and keeps `guard` until it is over.
    pub(super) fn finish(mut self, guard: impl Send + 'static) {
        let Some(shared) = self.0.take() else { return };
        let mut state = shared.lock();
        if !matches!(state.reader, Reader::Gone) {
            state.guard = Some(Box::new(guard));
        }
    }

    /// Whether the server has taken some since the last call, or is waiting for the source.
    pub(super) fn take_excuse(&self) -> bool {
        self.0.as_ref().is_some_and(|shared| {
            let mut state = shared.lock();
            mem::take(&mut state.has_advanced)
                || matches!(state.reader, Reader::WaitingForSource(_))
        })
    }

    /// The source's own error, which HTTP/2 does not pass on.
    pub(super) fn failure(&self) -> Option<Error> {
        self.0.as_ref()?.lock().failure.clone()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(shared) = &self.0 else { return };
        let mut state = shared.lock();
        state.attempt += 1;
        let (reader, source) = (mem::replace(&mut state.reader, Reader::Gone), state.source.take());
        drop((state, source));
        reader.wake();
    }
}

impl State {
    fn unwanted_source(&mut self) -> Option<Pin<Box<dyn Source>>> {
        self.source.take_if(|_| self.record.is_none() && matches!(self.reader, Reader::Gone))
    }

    fn note_data(&mut self, data: &Bytes) {
        self.record = self.record.take().and_then(|record| record.with(data));
    }
}

impl Reader {
    fn wake(self) {
        if let Self::WaitingForSource(waker) = self {
            waker.wake();
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let Self { shared: Some(shared), attempt, pieces } = self.get_mut() else {
            return Poll::Ready(None);
        };
        let mut state = shared.lock();
        if state.attempt != *attempt {
            let error = Error::new(ErrorKind::Cancelled, "the request was given up");
            return Poll::Ready(Some(Err(error)));
        }
        state.has_advanced = true;
        let mut data = match pieces.pop_front() {
            Some(data) => data,
            None => {
                let Some(source) = &mut state.source else { return Poll::Ready(None) };
                let Poll::Ready(next) = source.as_mut().poll_next(cx) else {
                    state.reader = Reader::WaitingForSource(cx.waker().clone());
                    return Poll::Pending;
                };
                state.reader = Reader::Sending;
                match next.map(|frame| frame.map(Frame::into_data)) {
                    Some(Ok(Ok(data))) => {
                        state.note_data(&data);
                        data
                    }
                    Some(Ok(Err(trailers))) => {
                        state.record = None;
                        return Poll::Ready(Some(Ok(trailers)));
                    }
                    Some(Err(error)) => {
                        (state.record, state.failure) = (None, Some(error.clone()));
                        return Poll::Ready(Some(Err(error)));
                    }
                    None => {
                        let source = state.source.take();
                        drop((state, source));
                        return Poll::Ready(None);
                    }
                }
            }
        };
        if data.len() > MAX_PIECE {
            pieces.push_front(data.split_off(MAX_PIECE));
        }
        drop(state);
        Poll::Ready(Some(Ok(Frame::data(piece::counted(data)))))
    }

    /// The body of an attempt that was given up must fail, and not look whole.
    fn is_end_stream(&self) -> bool {
        let Some(shared) = &self.shared else { return true };
        let state = shared.lock();
        state.attempt == self.attempt
            && self.pieces.is_empty()
            && state.source.as_ref().is_none_or(|source| source.has_ended())
    }

    fn size_hint(&self) -> SizeHint {
        let Some(shared) = &self.shared else { return SizeHint::with_exact(0) };
        let state = shared.lock();
        let rest = state.source.as_ref().map_or(Some(0), |source| source.remaining().exact());
        let taken: u64 = self.pieces.iter().map(|piece| piece.len() as u64).sum();
        let len =
            rest.filter(|_| state.attempt == self.attempt).and_then(|it| it.checked_add(taken));
        len.map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let Some(shared) = &self.shared else { return };
        let mut state = shared.lock();
        if state.attempt == self.attempt {
            state.reader = Reader::Gone;
            let unused = (state.guard.take(), state.unwanted_source());
            drop((state, unused));
        }
    }
}

impl<B: Body<Error: Into<BoxError>> + Send> Source for B {
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        // The polling task may be the one that sends all requests of an HTTP/2 connection.
        let Ok(polled) = catch_unwind(AssertUnwindSafe(|| self.poll_frame(cx))) else {
            let error = Error::new(ErrorKind::Panicked, "the request's body panicked");
            return Poll::Ready(Some(Err(error)));
        };
        let failed =
            |cause| Error::with_source(ErrorKind::Other, "the request's body failed", cause);
        let into_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
        polled.map_ok(|frame| frame.map_data(into_bytes)).map_err(failed)
    }

    fn has_ended(&self) -> bool {
        self.is_end_stream()
    }

    fn remaining(&self) -> SizeHint {
        self.size_hint()
    }
}
