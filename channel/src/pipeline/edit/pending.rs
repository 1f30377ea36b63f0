//! The edits that are on their way to the head, and applying one when it gets there.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::hand_over::HandOver;
use super::plan::Plan;
use crate::cells::Link;
use crate::handle::StageId;
use crate::pipeline::outlet::Source;
use crate::pipeline::stage::StageState;
use crate::pipeline::{AnyOutlet, ChannelPipeline, Stage, Stages, names};

#[derive(Default)]
pub(in crate::pipeline) struct EditState {
    /// The edits that were accepted and have yet to reach the head, oldest first, by number.
    plans: RefCell<VecDeque<(u32, Plan)>>,
    removed: RefCell<Vec<Removed>>,
}

/// A stage that has left and may not have retired yet, with the stages that stand where it stood.
type Removed = (Weak<dyn Stage>, Range<usize>);

impl EditState {
    pub(in crate::pipeline) fn abandon(&self) {
        self.plans.take();
    }
}

/// The state lives as long as one of these does, or an edit is under way.
pub(crate) struct Edits<'a> {
    pipeline: &'a ChannelPipeline,
    owner: &'a Link<EditState>,
    state: Rc<EditState>,
}

impl Drop for Edits<'_> {
    fn drop(&mut self) {
        let is_last = Rc::strong_count(&self.state) == 2;
        if is_last && !self.has_planned() && self.state.removed.borrow().is_empty() {
            self.owner.set(None);
        }
    }
}

impl<'a> Edits<'a> {
    pub(in crate::pipeline) fn new(
        pipeline: &'a ChannelPipeline,
        owner: &'a Link<EditState>,
    ) -> Self {
        let state = owner.get().unwrap_or_default();
        owner.set(Some(Rc::clone(&state)));
        Self { pipeline, owner, state }
    }

    /// The stages as they will be once every accepted edit has been applied, each with a name.
    pub(in crate::pipeline) fn named_stages(&self) -> Stages {
        let stages = self.next_plan().stages().clone();
        names::assign(&stages);
        stages
    }

    /// What a further edit starts from.
    pub(super) fn next_plan(&self) -> Plan {
        let latest = self.state.plans.borrow().back().map(|(_, plan)| plan.clone());
        latest.unwrap_or_else(|| Plan::new(self.pipeline.chain().stages().collect()))
    }

    /// Returns the edit's number.
    pub(super) fn accept(&self, plan: Plan) -> u32 {
        let number = self.pipeline.chain().new_number();
        self.state.plans.borrow_mut().push_back((number, plan));
        number
    }

    pub(crate) fn has_planned(&self) -> bool {
        !self.state.plans.borrow().is_empty()
    }

    /// Whether the edit with this number is still on its way, and removes `writer` or changes the
    /// stages that take its writes.
    pub(crate) fn reroutes_writes(&self, number: u32, writer: StageId) -> bool {
        let plans = self.state.plans.borrow();
        plans.iter().find(|it| it.0 == number).is_some_and(|(_, plan)| {
            let now = self.pipeline.chain().stages().collect();
            way_to_head(plan.stages(), writer) != way_to_head(&now, writer)
        })
    }

    /// Adds `stage` at once: to the pipeline, and to each form that an edit on its way will give it.
    /// If `place` finds no index in one of those, nothing changes and the result is false.
    pub(crate) fn insert_now(
        &self,
        stage: &Rc<dyn Stage>,
        place: impl Fn(&Stages) -> Option<usize>,
    ) -> bool {
        let mut current = Plan::new(self.pipeline.chain().stages().collect());
        let mut plans = self.state.plans.borrow_mut();
        let all = plans.iter_mut().map(|(_, plan)| plan).chain([&mut current]);
        let places: Option<Vec<_>> = all.map(|plan| Some((place(plan.stages())?, plan))).collect();
        let Some(places) = places else { return false };
        for (index, plan) in places {
            plan.splice(index..index, [Rc::clone(stage)].into_iter().collect());
        }
        self.pipeline.chain().link(self.pipeline, current.stages());
        true
    }

    /// Applies the edit that has reached the head, and any older one that is still on its way.
    pub(crate) fn apply(&self, number: u32) {
        let Some(plan) = self.take_plan(number) else { return };
        let pipeline = self.pipeline;
        let old: Stages = pipeline.chain().stages().collect();
        pipeline.chain().link(pipeline, plan.stages());
        pipeline.refresh_writers();

        let leaving = || old.iter().zip(0..).filter(|(stage, _)| plan.position(stage).is_none());
        let mut unretired = self.removed();
        self.state.removed.take();
        unretired.retain(|(stage, _)| stage.base().state.get() != StageState::Retired);
        unretired.extend(leaving().map(|(stage, index)| (Rc::clone(stage), index..index + 1)));
        unretired.sort_by_key(|(_, span)| span.start);
        let mut hand_over = HandOver::new(pipeline, &old, &plan);
        for (stage, old_span) in unretired {
            let span = hand_over.redirect(&stage, old_span);
            self.state.removed.borrow_mut().push((Rc::downgrade(&stage), span));
        }
        hand_over.return_displaced_input();

        // Their links serve them until they return. Queued first, so that a panic cannot stop it.
        let dismissed = leaving().map(|(stage, _)| Rc::clone(stage)).collect();
        pipeline.defer(|pipeline| pipeline.edits().dismiss(dismissed));
        pipeline.chain().start(pipeline);
        // From the head on: each leaves its messages in front of those left before, and the
        // further a message has come, the older it is.
        leaving().for_each(|(stage, _)| stage.retire(pipeline));
    }

    fn take_plan(&self, number: u32) -> Option<Plan> {
        let index = self.state.plans.borrow().iter().position(|it| it.0 == number)?;
        // The older plans are dropped with nothing borrowed, since they may own handlers.
        let mut due: Vec<_> = self.state.plans.borrow_mut().drain(..=index).collect();
        self.state.plans.borrow_mut().shrink_to_fit();
        due.pop().map(|(_, plan)| plan)
    }

    fn removed(&self) -> Vec<(Rc<dyn Stage>, Range<usize>)> {
        let removed = self.state.removed.borrow();
        removed.iter().filter_map(|(stage, span)| Some((stage.upgrade()?, span.clone()))).collect()
    }

    fn dismiss(&self, stages: Stages) {
        // No handler is running, so none has anything left to send.
        self.state.removed.take();
        for overlooked in stages.iter().filter(|it| it.base().state.get() == StageState::Idle) {
            self.pipeline.enter_afresh(|| overlooked.retire(self.pipeline));
        }
        self.pipeline.drop_stages(stages);
    }

    /// Drops the input that waits after the stage `id`, whose outlet this is, and in the removed
    /// stages that would hand theirs to one of those. Says whether there was any.
    pub(crate) fn discard_input_after(&self, id: StageId, outlet: &dyn AnyOutlet) -> bool {
        let stages = self.pipeline.chain().stages();
        let later: Stages = stages.skip_while(|it| it.base().id != id).skip(1).collect();
        let ids: Vec<_> = later.iter().map(|it| it.base().id).chain([id]).collect();
        self.pipeline.input().interrupt();
        let mut found = outlet.discard();
        for stage in &later {
            found |= stage.discard_unread() | stage.outlet().discard();
        }
        for (stage, _) in self.removed() {
            if leads_to(stage.base().input_successor(), &ids) {
                found |= stage.discard_unread();
            }
            if leads_to(stage.base().output_successor(), &ids) {
                found |= stage.outlet().discard();
            }
        }
        found
    }
}

/// Whether what is handed to `successor` ends up in the outlet of one of the stages `ids`.
fn leads_to(successor: Option<Source>, ids: &[StageId]) -> bool {
    let Some(Source::Stage(stage)) = successor else { return false };
    ids.contains(&stage.base().id) || leads_to(stage.base().output_successor(), ids)
}

/// The stages that take the writes of `writer`. `None` if that is not among `stages`.
fn way_to_head(stages: &Stages, writer: StageId) -> Option<Vec<StageId>> {
    let before = &stages[..stages.iter().position(|stage| stage.base().id == writer)?];
    Some(before.iter().filter(|it| it.base().takes_writes).map(|it| it.base().id).collect())
}
