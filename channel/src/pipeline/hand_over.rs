//! Where an edit sends the messages that are under way, so that none is lost or overtaken.
//!
//! A removed stage may be running, or have `handler_removed` still to come, and so goes on firing
//! and writing from where it stood. Until it retires it is a [`Leaver`], and every further edit
//! connects it anew. It also goes on feeding the point that it fires into: what later stages hand
//! back to that point waits in its outlet, ahead of what it has yet to fire.

use std::ops::Range;
use std::rc::{Rc, Weak};

use super::chain::{Chain, Plan};
use super::stage::{Feeder, Stage, StageId, StageState};
use super::{MessageType, Stages};
use crate::transport::LocalChannel;

/// A stage that has left the pipeline, and may not have retired yet.
pub(super) struct Leaver {
    stage: Weak<dyn Stage>,
    /// The stages that stand where it stood.
    place: Range<usize>,
}

impl Chain {
    pub(super) fn leaving_stages(&self) -> Stages {
        let leavers = self.leavers.take_all();
        let stages = leavers.iter().filter_map(|leaver| leaver.stage.upgrade()).collect();
        self.leavers.prepend(leavers);
        stages
    }
}

/// An edit put `new` in place of `old`.
#[derive(Clone, Copy)]
pub(super) struct Succession {
    pub(super) old: StageId,
    pub(super) new: StageId,
}

/// The move from the stages `old` to those of `plan`, which are linked already.
pub(super) struct HandOver<'a> {
    channel: &'a LocalChannel,
    old: &'a [Rc<dyn Stage>],
    plan: &'a Plan,
    /// The leavers connected so far, each with the point that it fires into.
    firing: Vec<(Inlet, Rc<dyn Stage>)>,
}

/// A point of the new pipeline at which messages can enter: the index that follows its feeder.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Inlet(usize);

impl<'a> HandOver<'a> {
    /// Connects the stages that have left, and returns those that this edit removes.
    pub(super) fn run(
        channel: &'a LocalChannel,
        old: &'a [Rc<dyn Stage>],
        plan: &'a Plan,
    ) -> Stages {
        let mut this = Self { channel, old, plan, firing: Vec::new() };
        let (kept, removed): (Vec<_>, Vec<_>) =
            (0..old.len()).partition(|&index| this.position(&old[index]).is_some());

        let earlier = channel.chain.leavers.take_all().into_iter();
        let mut leavers: Vec<_> = earlier
            .filter_map(|leaver| Some((leaver.stage.upgrade()?, leaver.place)))
            .filter(|(stage, _)| stage.base().state.get() != StageState::Retired)
            .chain(removed.iter().map(|&index| (Rc::clone(&old[index]), index..index + 1)))
            .collect();
        leavers.sort_by_key(|(_, place)| place.start);
        for (stage, place) in leavers {
            let place = this.reconnect(&stage, place);
            channel.chain.leavers.push(Leaver { stage: Rc::downgrade(&stage), place });
        }

        for index in kept {
            if let Some(inlet) = this.inlet_displaced_from(index) {
                old[index].return_unread(&this.heir_at(inlet));
            }
        }
        removed.into_iter().map(|index| Rc::clone(&old[index])).collect()
    }

    /// Points what `leaver` still sends at the first newcomer that takes it, or else at its former
    /// neighbours. `place` is where it stood among the old stages; returns that among the new.
    fn reconnect(&mut self, leaver: &Rc<dyn Stage>, place: Range<usize>) -> Range<usize> {
        let (new, ports) = (&self.plan.stages, leaver.ports());
        let readers_before = || self.old[..place.start].iter().rev().filter(|it| reads(it));
        let past = |index: Option<usize>| index.map_or(0, |index| index + 1);
        let start = past(readers_before().find_map(|stage| self.stand_ins(stage).next_back()));
        let end = self.old[place.end..].iter().find_map(|stage| self.stand_ins(stage).next());
        let end = end.unwrap_or(new.len());

        // Failing its own place, that of the replaced stages before it will do.
        let floor = past(readers_before().find_map(|stage| self.position(stage)));
        let inlet_for = |message: Option<MessageType>| {
            let mut inlets = (start..=end).chain((floor..start).rev()).map(|it| self.inlet_at(it));
            inlets.find(|&inlet| message.is_some() && self.flowing_at(inlet) == message)
        };
        let (input, output) = (inlet_for(ports.reads), inlet_for(ports.passes_on));
        leaver.base().rare().input_heir = input.map(|inlet| self.heir_at(inlet));
        let start = output.map_or(start, |inlet| start.min(inlet.0));
        leaver.base().after.set(new.get(start).cloned());
        if let Some(inlet) = output {
            leaver.outlet().link(new[inlet.0..].iter().find(|stage| reads(stage)));
            leaver.base().rare().output_heir = Some(self.heir_at(inlet));
            self.firing.push((inlet, Rc::clone(leaver)));
        }
        self.reconnect_writes(leaver, start..end);
        start..end
    }

    fn reconnect_writes(&self, leaver: &Rc<dyn Stage>, place: Range<usize>) {
        let (new, writes) = (&self.plan.stages, leaver.ports().writes);
        let taker = |end: usize| new[..end].iter().rfind(|stage| stage.base().takes_writes);
        let taken = |end| taker(end).map_or(Some(self.channel.head_takes()), |it| it.ports().takes);
        let end = (place.start..=place.end).rev().find(|&end| taken(end) == writes);
        if let Some(end) = end {
            leaver.link_writes(taker(end));
        }
        // A flush must follow the writes, so it takes the old way if they do.
        if let Some(end) = end.or(writes.is_none().then_some(place.end)) {
            leaver.base().before.set(new[..end].last().cloned());
        }
    }

    /// The point that fed `old[index]`, if it is still there and a newcomer now reads from it.
    fn inlet_displaced_from(&self, index: usize) -> Option<Inlet> {
        let inlet = match self.old[..index].iter().rfind(|stage| reads(stage)) {
            Some(feeder) => Inlet(self.position(feeder)? + 1),
            None => Inlet(0),
        };
        (self.inlet_at(self.position(&self.old[index])?) != inlet).then_some(inlet)
    }

    fn inlet_at(&self, index: usize) -> Inlet {
        Inlet(self.plan.stages[..index].iter().rposition(reads).map_or(0, |feeder| feeder + 1))
    }

    fn flowing_at(&self, inlet: Inlet) -> Option<MessageType> {
        let feeder = self.plan.stages[..inlet.0].last();
        feeder.map_or(Some(self.channel.head_delivers()), |stage| stage.ports().passes_on)
    }

    /// Whose outlet takes what is handed back to `inlet`.
    fn heir_at(&self, inlet: Inlet) -> Feeder {
        let leaver = self.firing.iter().rfind(|(into, _)| *into == inlet).map(|(_, stage)| stage);
        leaver.or(self.plan.stages[..inlet.0].last()).cloned().map_or(Feeder::Head, Feeder::Stage)
    }

    /// The indexes, among the new stages, of `old` itself or of those that replace it.
    fn stand_ins(&self, old: &Rc<dyn Stage>) -> impl DoubleEndedIterator<Item = usize> {
        let (Plan { stages, successions, .. }, old) = (self.plan, old.base().id);
        (0..stages.len()).filter(move |&index| {
            let new = stages[index].base().id;
            new == old || successions.iter().any(|it| it.old == old && it.new == new)
        })
    }

    fn position(&self, old: &Rc<dyn Stage>) -> Option<usize> {
        self.plan.stages.iter().position(|stage| stage.base().id == old.base().id)
    }
}

pub(super) fn reads(stage: &Rc<dyn Stage>) -> bool {
    stage.ports().reads.is_some()
}
