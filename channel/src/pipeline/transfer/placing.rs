//! Putting a gate into a running pipeline, and what lies between it and the socket.

use std::rc::Rc;

use bytes::Bytes;

use super::gate::Gate;
use super::{Transfer, stale};
use crate::pipeline::node::Node;
use crate::pipeline::stage::{Stage, StageId};
use crate::pipeline::{Chain, MessageType, Operation, Stages};
use crate::transport::LocalChannel;

impl LocalChannel {
    /// Hands `transfer` to the gate that feeds `target`, which is a stage or the head.
    #[cold]
    pub(crate) fn start_transfer(&self, target: Option<StageId>, transfer: Box<Transfer>) {
        match self.gate_behind(target) {
            Some(gate) => gate.operate(Operation::Transfer(transfer)),
            None if self.lifecycle().is_closing() => {
                self.fail(transfer.promise, self.closed_error())
            }
            None => self.fail(transfer.promise, stale()),
        }
    }

    /// Right behind its target, a gate gets every write that the target would. Unlike an edit it
    /// need not wait for earlier writes, since it changes none, and so it goes in at once: into the
    /// pipeline, and into each form that an edit under way will give it.
    fn gate_behind(&self, target: Option<StageId>) -> Option<Rc<dyn Stage>> {
        let mut stages: Stages = self.chain.stages().collect();
        let at = self.place_behind(target, &stages).filter(|_| !self.lifecycle().is_closing())?;
        if let Some(gate) =
            stages.get(at).filter(|it| it.ports().handler == MessageType::of::<Gate>())
        {
            return Some(Rc::clone(gate));
        }
        let gate = Node::stage(&Self::of(self.handle())?, Gate::default());
        {
            let mut plans = self.chain.plans.peek();
            let plans = plans.iter_mut().flat_map(|plans| plans.iter_mut());
            let places = plans.map(|plan| Some((self.place_behind(target, &plan.stages)?, plan)));
            for (at, plan) in places.collect::<Option<Vec<_>>>()? {
                plan.stages.insert(at, Rc::clone(&gate));
            }
        }
        stages.insert(at, Rc::clone(&gate));
        self.link_stages(&stages);
        Some(gate)
    }

    /// `None` if `target` is not among `stages`, or takes no bytes.
    fn place_behind(&self, target: Option<StageId>, stages: &Stages) -> Option<usize> {
        let bytes = MessageType::of::<Bytes>();
        let Some(target) = target else { return (self.head_takes() == bytes).then_some(0) };
        let at = stages.iter().position(|stage| stage.base().id == target)?;
        (stages[at].ports().takes == Some(bytes)).then_some(at + 1)
    }
}

impl Chain {
    pub(crate) fn leaves_bytes_unchanged_before(&self, writer: StageId) -> bool {
        let mut earlier = self.stages().take_while(|stage| stage.base().id != writer);
        earlier.all(|stage| stage.ports().leaves_bytes_unchanged)
    }

    /// Whether an edit has been made that has yet to take effect.
    pub(super) fn has_planned_edit(&self) -> bool {
        self.plans.peek().iter().any(|plans| !plans.is_empty())
    }

    /// Whether the edit with this number removes `gate`, or changes the way from there to the head.
    pub(super) fn edit_reaches_past(&self, number: u32, gate: StageId) -> bool {
        let way = |stages: Stages| {
            let takers = stages.iter().filter(|it| it.base().takes_writes).map(|it| it.base().id);
            let mut takers: Vec<_> = takers.collect();
            takers.truncate(takers.iter().position(|&id| id == gate)?);
            Some(takers)
        };
        let plans = self.plans.peek();
        let plan = plans.iter().flat_map(|plans| plans.iter()).find(|plan| plan.number == number);
        plan.is_some_and(|plan| way(plan.stages.clone()) != way(self.stages().collect()))
    }
}
