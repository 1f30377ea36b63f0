//! Where an edit sends the messages that are under way, so that none is lost or overtaken.
//!
//! A removed stage may be running, or have `handler_removed` still to come, and so goes on firing
//! and writing from where it stood. Until it retires, this edit and each further one point its links
//! into the new stages.

use std::ops::Range;
use std::rc::Rc;

use super::plan::Plan;
use crate::message::MessageType;
use crate::pipeline::outlet::Source;
use crate::pipeline::stage::Successors;
use crate::pipeline::{ChannelPipeline, Stage, Stages};

/// The move from the stages `old` to those of `new`.
pub(super) struct HandOver<'a> {
    pipeline: &'a ChannelPipeline,
    old: &'a [Rc<dyn Stage>],
    new: &'a Plan,
    /// The removed stages that fire into the new ones, from the head to the tail.
    removed_sources: Vec<(Gap, Rc<dyn Stage>)>,
}

/// A point at which messages can enter the new pipeline: the index after a stage that reads, or 0.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Gap(usize);

impl<'a> HandOver<'a> {
    pub(super) fn new(pipeline: &'a ChannelPipeline, old: &'a Stages, new: &'a Plan) -> Self {
        Self { pipeline, old, new, removed_sources: Vec::new() }
    }

    /// Points what the removed `stage` still sends at the first new stage that takes it, or else at
    /// its former neighbours. Call it from the head to the tail.
    ///
    /// `old_span` is the old stages that stand where it stood, and the result is the new ones.
    pub(super) fn redirect(
        &mut self,
        stage: &Rc<dyn Stage>,
        old_span: Range<usize>,
    ) -> Range<usize> {
        let (new, base, ports) = (self.new, stage.base(), stage.ports());
        let readers_before = || self.old[..old_span.start].iter().rev().filter(|it| reads(it));
        let past = |index: Option<usize>| index.map_or(0, |index| index + 1);
        let start = past(readers_before().find_map(|it| new.stand_ins(it).next_back()));
        let end = self.old[old_span.end..].iter().find_map(|it| new.stand_ins(it).next());
        let end = end.unwrap_or(new.stages().len());

        // If no gap in its own span fits, one in that of the replaced stages before it will do.
        let floor = past(readers_before().find_map(|it| new.position(it)));
        let gap_for = |message: Option<MessageType>| {
            let mut gaps = (start..=end).chain((floor..start).rev()).map(|it| self.gap_before(it));
            gaps.find(|&gap| message.is_some() && self.type_at(gap) == message)
        };
        let (input, output) = (gap_for(ports.reads), gap_for(ports.passes_on));
        let span = output.map_or(start, |gap| start.min(gap.0))..end;

        base.after.set(new.stages().get(span.start).cloned());
        let input = input.map(|gap| self.source_at(gap));
        let successor = output.map(|gap| self.source_at(gap)).or_else(|| base.output_successor());
        base.rare.make().successors = Some(Box::new(Successors { input, output: successor }));
        if let Some(gap) = output {
            stage.outlet().link(new.stages()[gap.0..].iter().find(|it| reads(it)));
            self.removed_sources.push((gap, Rc::clone(stage)));
        }

        let writes_from = (span.start..=end).rev().find(|&it| self.taken_below(it) == ports.writes);
        if let Some(index) = writes_from {
            stage.link_writes(self.taker_below(index));
        }
        // A flush must follow the writes, so it takes the old way if they do.
        if let Some(index) = writes_from.or(ports.writes.is_none().then_some(end)) {
            base.before.set(new.stages()[..index].last().cloned());
        }
        span
    }

    /// Has each stage that stays, but now has a new one in front of it, give its unread bytes back,
    /// so that the new stage gets them first.
    pub(super) fn return_displaced_input(self) {
        for (index, stage) in self.old.iter().enumerate() {
            if let Some(gap) = self.gap_taken_from(index) {
                stage.return_unread(self.pipeline, &self.source_at(gap));
            }
        }
    }

    /// The gap that fed `old[index]`, if both are still there and a new stage now stands between them.
    fn gap_taken_from(&self, index: usize) -> Option<Gap> {
        let gap = match self.old[..index].iter().rfind(|stage| reads(stage)) {
            Some(source) => Gap(self.new.position(source)? + 1),
            None => Gap(0),
        };
        (self.gap_before(self.new.position(&self.old[index])?) != gap).then_some(gap)
    }

    fn gap_before(&self, index: usize) -> Gap {
        Gap(self.new.stages()[..index].iter().rposition(reads).map_or(0, |source| source + 1))
    }

    fn type_at(&self, gap: Gap) -> Option<MessageType> {
        let from_head = Some(self.pipeline.head().outlet().message_type());
        self.new.stages()[..gap.0].last().map_or(from_head, |source| source.ports().passes_on)
    }

    fn taker_below(&self, index: usize) -> Option<&Rc<dyn Stage>> {
        self.new.stages()[..index].iter().rfind(|stage| stage.base().takes_writes)
    }

    fn taken_below(&self, index: usize) -> Option<MessageType> {
        self.taker_below(index).map_or(Some(self.pipeline.taken_by_head()), |it| it.ports().takes)
    }

    /// Whose outlet takes what is handed back to `gap`. A removed stage that fires into the gap comes
    /// first, since what is handed back is older than anything that it has yet to fire.
    fn source_at(&self, gap: Gap) -> Source {
        let removed =
            self.removed_sources.iter().rfind(|(into, _)| *into == gap).map(|(_, stage)| stage);
        removed.or(self.new.stages()[..gap.0].last()).cloned().map_or(Source::Head, Source::Stage)
    }
}

fn reads(stage: &Rc<dyn Stage>) -> bool {
    stage.ports().reads.is_some()
}
