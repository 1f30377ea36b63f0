//! What a channel should do, with no handlers and no loop.

use std::collections::VecDeque;
use std::mem;

use nioxide_channel::CloseReason;

use super::{Action, Heard, Kind, Layer, Outcome, Step, View};

#[derive(Default)]
pub(super) struct Model {
    allows_half_closure: bool,
    frame_len: Option<usize>,
    layers: Vec<Layer>,
    on_next_read: Option<Action>,

    arrivals: VecDeque<Vec<u8>>,
    unread: Vec<u8>,
    pauses: usize,
    has_peer_ended: bool,
    heard: Vec<Heard>,

    unflushed: Vec<Write>,
    flushed: Vec<Write>,
    is_peer_stalled: bool,
    sent: Vec<u8>,
    outcomes: Vec<Outcome>,

    is_output_shut: bool,
    close_reason: Option<CloseReason>,
    is_closed: bool,
}

struct Write {
    bytes: Vec<u8>,
    /// Its index among the outcomes, if it has a promise.
    number: Option<usize>,
    is_encoded: bool,
}

impl Model {
    pub(super) fn new(allows_half_closure: bool) -> Self {
        Self { allows_half_closure, ..Self::default() }
    }

    pub(super) fn take(&mut self, step: Step) {
        match step {
            Step::PeerSends(_) if self.has_peer_ended => {}
            Step::PeerSends(bytes) => self.arrivals.push_back(bytes),
            Step::PeerEnds => self.has_peer_ended = true,
            Step::PeerReads(is_reading) => self.is_peer_stalled = !is_reading,
            Step::Now(action) => self.act(action),
            Step::OnNextRead(action) => self.on_next_read = Some(action),
        }
        while self.is_reading()
            && let Some(message) = self.next_message()
        {
            self.echo(&message);
        }
        if self.is_reading() && self.has_peer_ended && !self.heard.contains(&Heard::Eof) {
            self.end_input();
        }
        self.send();
    }

    pub(super) fn view(&self) -> View {
        let inactive = self.close_reason.iter().filter(|_| self.is_closed);
        let inactive = inactive.map(|reason| Heard::Inactive(reason.to_string()));
        View {
            heard: self.heard.iter().cloned().chain(inactive).collect(),
            sent: self.sent.clone(),
            writes: self.outcomes.clone(),
            has_backlog: !self.unflushed.is_empty() || !self.flushed.is_empty(),
            takes_writes: !self.is_output_shut,
            has_sent_fin: self.has_sent_fin(),
            is_open: !self.is_closed,
            live_layers: if self.is_closed { 0 } else { self.layers.len() },
        }
    }

    fn act(&mut self, action: Action) {
        let layers = self.layers.len();
        match action {
            Action::Write(_) if self.is_output_shut => self.outcomes.push(Outcome::Failed),
            Action::Write(bytes) => {
                self.write(&bytes, Some(self.outcomes.len()));
                self.outcomes.push(Outcome::Pending);
            }
            Action::Cancel(_) if self.outcomes.is_empty() => {}
            Action::Cancel(index) => {
                let number = index.index(self.outcomes.len());
                if self.unflushed.iter().any(|it| it.number == Some(number) && !it.is_encoded) {
                    self.outcomes[number] = Outcome::Cancelled;
                }
            }
            Action::Flush => self.flush(),
            Action::Pause => self.pauses += 1,
            Action::Resume => self.pauses = self.pauses.saturating_sub(1),
            Action::Reframe(frame_len) => {
                self.frame_len = frame_len;
                if !self.unread.is_empty() {
                    self.arrivals.push_front(mem::take(&mut self.unread));
                }
            }
            Action::Insert(index, layer) => self.layers.insert(index.index(layers + 1), layer),
            Action::Replace(..) | Action::Remove(_) if layers == 0 => {}
            Action::Replace(index, layer) => self.layers[index.index(layers)] = layer,
            Action::Remove(index) => _ = self.layers.remove(index.index(layers)),
            Action::ShutdownOutput => self.shut_output(),
            Action::Close => self.close(CloseReason::Local),
            Action::Abort if self.is_closed => {}
            Action::Abort => {
                self.close(CloseReason::Aborted);
                self.close_reason = Some(CloseReason::Aborted);
                self.finish_flushed(Outcome::Failed);
            }
        }
    }

    fn is_reading(&self) -> bool {
        self.pauses == 0 && self.close_reason.is_none()
    }

    fn next_message(&mut self) -> Option<Vec<u8>> {
        let Some(len) = self.frame_len else { return self.arrivals.pop_front() };
        while self.unread.len() < len {
            self.unread.extend(self.arrivals.pop_front()?);
        }
        Some(self.unread.drain(..len).collect())
    }

    fn echo(&mut self, message: &[u8]) {
        let readers = self.layers.iter().filter(|layer| layer.kind != Kind::Encoder);
        let message = readers.fold(message.to_vec(), |bytes, layer| layer.scramble(&bytes));
        if !self.is_output_shut {
            self.write(&message, None);
        }
        self.heard.push(Heard::Message(message));
        if let Some(action) = self.on_next_read.take() {
            self.act(action);
        }
        self.flush();
    }

    fn end_input(&mut self) {
        if !mem::take(&mut self.unread).is_empty() {
            self.heard.push(Heard::Truncation);
        }
        self.heard.push(Heard::Eof);
        if !self.allows_half_closure {
            self.close(CloseReason::Peer);
        }
    }

    fn write(&mut self, bytes: &[u8], number: Option<usize>) {
        let writers = self.layers.iter().rev().filter(|layer| layer.kind != Kind::Map);
        let bytes = writers.fold(bytes.to_vec(), |bytes, layer| layer.scramble(&bytes));
        let is_encoded = self.layers.iter().any(|layer| layer.kind == Kind::Encoder);
        self.unflushed.push(Write { bytes, number, is_encoded });
    }

    fn flush(&mut self) {
        let is_wanted = |it: &Write| it.number.is_none_or(|n| self.outcomes[n] == Outcome::Pending);
        self.flushed.extend(self.unflushed.drain(..).filter(is_wanted));
    }

    fn shut_output(&mut self) {
        self.is_output_shut = true;
        self.flush();
    }

    fn close(&mut self, reason: CloseReason) {
        self.close_reason.get_or_insert(reason);
        self.shut_output();
    }

    fn send(&mut self) {
        if !self.is_peer_stalled {
            self.sent.extend(self.flushed.iter().flat_map(|write| &write.bytes));
            self.finish_flushed(Outcome::Sent);
        }
        if self.has_sent_fin() && self.heard.contains(&Heard::Eof) {
            self.close(CloseReason::Peer);
        }
        self.is_closed = self.close_reason.is_some() && self.flushed.is_empty();
    }

    fn finish_flushed(&mut self, outcome: Outcome) {
        for number in self.flushed.drain(..).filter_map(|write| write.number) {
            self.outcomes[number] = outcome;
        }
    }

    fn has_sent_fin(&self) -> bool {
        self.is_output_shut && self.flushed.is_empty()
    }
}
