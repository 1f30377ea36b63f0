//! Connecting a list of stages, and moving from one list to another.

use std::rc::Rc;

use nioxide_event_loop::Result;

use super::chain::Plan;
use super::hand_over::{HandOver, reads};
use super::stage::{Stage, StageState};
use super::{Stages, names};
use crate::transport::LocalChannel;

impl LocalChannel {
    /// Gives a new channel its stages, whose types the compiler has checked.
    pub(crate) fn link_pipeline(&self, stages: &Stages) -> Result<()> {
        names::check_unique(stages)?;
        self.link_stages(stages);
        Ok(())
    }

    /// Applies the edit that has reached the head, and any older one that is still on its way.
    pub(crate) fn apply_edit(&self, number: u32) {
        let Some(plan) = self.take_plan(number) else { return };
        let old: Stages = self.chain.stages().collect();
        self.link_stages(&plan.stages);
        self.refresh_writers();
        let removed = HandOver::run(self, &old, &plan);
        // Their links serve them until they return. Queued first, so that a panic cannot stop it.
        let dismissed = removed.clone();
        self.defer(|channel| channel.dismiss(dismissed));
        self.chain.start();
        // From the head on: each leaves its messages in front of those left before, and the
        // further a message has come, the older it is.
        removed.iter().for_each(|stage| stage.retire());
    }

    fn dismiss(&self, removed: Stages) {
        // No handler is running, so none has anything left to send.
        self.chain.leavers.take_all();
        for overlooked in removed.iter().filter(|it| it.base().state.get() == StageState::Idle) {
            self.enter_afresh(|| overlooked.retire());
        }
        self.drop_stages(removed);
    }

    fn take_plan(&self, number: u32) -> Option<Plan> {
        let mut plans = self.chain.plans.take()?;
        let found = plans.iter().position(|plan| plan.number == number);
        let due: Vec<_> = plans.drain(..found.map_or(0, |index| index + 1)).collect();
        if !plans.is_empty() {
            *self.chain.plans.make() = plans;
        }
        due.into_iter().next_back()
    }

    pub(super) fn link_stages(&self, stages: &[Rc<dyn Stage>]) {
        let (mut before, mut takes_writes) = (None, None);
        for stage in stages {
            stage.base().before.set(before.replace(stage).cloned());
            stage.link_writes(takes_writes);
            takes_writes = Some(stage).filter(|it| it.base().takes_writes).or(takes_writes);
        }
        let (mut after, mut reader) = (None, None);
        for stage in stages.iter().rev() {
            stage.base().after.set(after.replace(stage).cloned());
            stage.outlet().link(reader);
            reader = Some(stage).filter(|it| reads(it)).or(reader);
        }
        self.head().link(reader);
        self.chain.first.set(after.cloned());
        self.chain.last.set(before.cloned());
        self.chain.wants_events.set(stages.iter().any(|it| it.ports().wants_events));
        self.chain.wants_operations.set(stages.iter().any(|it| it.ports().wants_operations));
    }
}
