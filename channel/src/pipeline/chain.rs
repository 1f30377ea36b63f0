//! The list of a pipeline's stages.

use std::cell::Cell;
use std::iter::successors;
use std::rc::Rc;

use super::stage::{StageBase, StageState};
use super::{ChannelPipeline, Exchange, Stage, Stages};
use crate::cells::Link;
use crate::handle::{Anchor, StageId};

#[derive(Default)]
pub(crate) struct Chain {
    first: Link<dyn Stage>,

    numbers_used: Cell<u32>,
    listeners: Cell<Listeners>,
    /// Whether any stage does more with a flush or a read than pass them on.
    wants_flush_or_read: Cell<bool>,
}

/// Which stages do more with events than pass them on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Listeners {
    #[default]
    None,
    Decoders,
    Handlers,
}

impl Chain {
    /// Makes `stages` the list, and has the head feed the first that reads.
    pub(super) fn link(&self, pipeline: &ChannelPipeline, stages: &[Rc<dyn Stage>]) {
        pipeline.input().interrupt();
        let (mut before, mut takes_writes) = (None, None);
        for stage in stages {
            let base = stage.base();
            base.before.set(before.replace(stage).cloned());
            stage.link_writes(takes_writes);
            takes_writes = if base.takes_writes { Some(stage) } else { takes_writes };
        }
        let (mut after, mut reader) = (None, None);
        let (mut listeners, mut wants_flush_or_read) = (Listeners::None, false);
        for stage in stages.iter().rev() {
            let ports = stage.ports();
            stage.base().after.set(after.replace(stage).cloned());
            stage.outlet().link(reader);
            reader = if ports.reads.is_some() { Some(stage) } else { reader };
            listeners = listeners.max(ports.listener);
            wants_flush_or_read |= ports.wants_flush_or_read;
        }
        pipeline.head().outlet().link(reader);
        self.first.set(after.cloned());

        self.listeners.set(listeners);
        self.wants_flush_or_read.set(wants_flush_or_read);
    }

    pub(super) fn clear(&self) {
        self.first.set(None);
    }

    pub(super) fn first(&self) -> Option<Rc<dyn Stage>> {
        self.first.get()
    }

    pub(super) fn last(&self) -> Option<Rc<dyn Stage>> {
        self.stages().last()
    }

    pub(super) fn listeners(&self) -> Listeners {
        self.listeners.get()
    }

    pub(crate) fn wants_flush_or_read(&self) -> bool {
        self.wants_flush_or_read.get()
    }

    /// A number for a new stage or a new edit.
    pub(super) fn new_number(&self) -> u32 {
        self.numbers_used.replace(self.numbers_used.get().wrapping_add(1))
    }

    pub(crate) fn stages(&self) -> impl Iterator<Item = Rc<dyn Stage>> {
        successors(self.first.get(), |stage| stage.base().after.get())
    }

    pub(super) fn find(&self, id: StageId) -> Option<Rc<dyn Stage>> {
        self.stages().find(|stage| stage.base().id == id)
    }

    /// The stage at which operations from `anchor` start, or `Some(None)` for the head. `None` if
    /// the anchor is gone.
    #[inline]
    pub(super) fn entrance(&self, anchor: Anchor) -> Option<Option<Rc<dyn Stage>>> {
        let mut entrance = None;
        for stage in self.stages() {
            let base = stage.base();
            if anchor == Anchor::Stage(base.id) {
                return Some(entrance);
            }
            if base.takes_writes {
                entrance = Some(stage);
            }
        }
        (anchor == Anchor::Tail).then_some(entrance)
    }

    /// Tells each new handler that it was added. If one edits the list, that edit starts the rest.
    pub(crate) fn start(&self, pipeline: &ChannelPipeline) {
        self.stages().for_each(|stage| stage.start(pipeline));
    }

    /// Lets each stage deliver what it holds, oldest first, and says whether any did.
    pub(crate) fn resume(&self, pipeline: &ChannelPipeline) -> bool {
        let stages: Stages = self.stages().collect();
        stages.iter().rev().fold(false, |delivered, stage| stage.resume(pipeline) | delivered)
    }

    pub(super) fn mark_handshake(&self, id: StageId, is_handshaking: bool) {
        if let Some(stage) = self.find(id) {
            stage.base().is_handshaking.set(is_handshaking);
        }
    }

    /// Whether the first handshake stands after the stage `id`. One that has yet to start may be one.
    pub(crate) fn precedes_handshake(&self, id: StageId) -> bool {
        let may_be_one =
            |it: &StageBase| it.is_handshaking.get() || it.state.get() == StageState::Fresh;
        let mut has_passed = false;
        for stage in self.stages() {
            if may_be_one(stage.base()) {
                return has_passed;
            }
            has_passed |= stage.base().id == id;
        }
        false
    }

    pub(crate) fn holds_input(&self) -> bool {
        self.stages().any(|stage| stage.holds_input())
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.first.get().map_or(0, |stage| stage.held_bytes_from_here_on())
    }

    /// Whether a decoder has part of a message, and waits for the rest.
    pub(crate) fn is_mid_message(&self) -> bool {
        self.stages().any(|it| it.ports().is_decoder && it.exchange() == Exchange::WaitingForPeer)
    }

    pub(crate) fn exchange(&self) -> Exchange {
        self.stages().map(|stage| stage.exchange()).max().unwrap_or(Exchange::Idle)
    }

    pub(crate) fn has_decoder(&self) -> bool {
        self.stages().any(|stage| stage.ports().is_decoder)
    }

    pub(crate) fn leaves_bytes_unchanged_before(&self, writer: StageId) -> bool {
        let mut earlier = self.stages().take_while(|stage| stage.base().id != writer);
        earlier.all(|stage| stage.ports().leaves_bytes_unchanged)
    }

    /// After a panic, takes the handlers that it unwound through out of service. Nothing else can
    /// be running when a task begins.
    pub(super) fn retire_interrupted(&self) {
        for stage in self.stages().filter(|it| it.base().state.get() == StageState::Running) {
            stage.base().state.set(StageState::Retired);
        }
    }
}
