//! Connecting a list of stages, and moving from one list to another without losing a message.

use std::rc::Rc;

use nioxide_event_loop::Result;

use super::stage::{Feeder, Stage};
use super::{MessageType, Stages, names};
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
        let Some(new) = self.take_plan(number) else { return };
        let old: Stages = self.chain.stages().collect();
        self.link_stages(&new);
        self.refresh_writers();

        let mut removed = Stages::new();
        for (index, stage) in old.iter().enumerate() {
            let gap = Gap::around(index, &old, &new);
            if position(&new, stage).is_none() {
                gap.reconnect(stage, self);
                removed.push(Rc::clone(stage));
            } else if let Some(feeder) = displaced_feeder(index, &old, &new) {
                stage.return_unread(&feeder);
            }
        }
        self.chain.start();
        // From the head on: each leaves its messages in front of those left before, and the
        // further a message has come, the older it is.
        removed.iter().for_each(|stage| stage.retire());
        // Their links serve them until they return.
        self.defer(|channel| channel.drop_stages(removed));
    }

    fn take_plan(&self, number: u32) -> Option<Stages> {
        let mut plans = self.chain.plans.take()?;
        let found = plans.iter().position(|plan| plan.number == number);
        let due: Vec<_> = plans.drain(..found.map_or(0, |index| index + 1)).collect();
        self.chain.plans.replace(Some(plans).filter(|plans| !plans.is_empty()));
        due.into_iter().next_back().map(|plan| plan.stages)
    }

    fn link_stages(&self, stages: &[Rc<dyn Stage>]) {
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

/// Where a removed stage stood: `new[start..end]` came in its place, and the stages on either side
/// of those were there before.
struct Gap<'a> {
    new: &'a [Rc<dyn Stage>],
    start: usize,
    end: usize,
}

impl<'a> Gap<'a> {
    fn around(index: usize, old: &[Rc<dyn Stage>], new: &'a [Rc<dyn Stage>]) -> Self {
        let before = old[..index].iter().rev().find_map(|stage| position(new, stage));
        let after = old[index + 1..].iter().find_map(|stage| position(new, stage));
        Self { new, start: before.map_or(0, |index| index + 1), end: after.unwrap_or(new.len()) }
    }

    /// Points what `removed` still sends at the first newcomer that takes it, or else at its
    /// former neighbours.
    fn reconnect(&self, removed: &Rc<dyn Stage>, channel: &LocalChannel) {
        let (base, ports) = (removed.base(), removed.ports());
        let mut rare = base.rare();
        if let Some((index, feeder)) = self.inlet(ports.passes_on, channel) {
            removed.outlet().link(self.new[index..].iter().find(|stage| reads(stage)));
            rare.output_heir = Some(feeder);
        }
        rare.input_heir = self.inlet(ports.reads, channel).map(|(_, feeder)| feeder);
        base.after.set(self.new.get(self.start).cloned());

        let taker = |end: usize| self.new[..end].iter().rfind(|stage| stage.base().takes_writes);
        let taken = |end| taker(end).map_or(Some(channel.head_takes()), |it| it.ports().takes);
        let end = (self.start..=self.end).rev().find(|&end| taken(end) == ports.writes);
        if let Some(end) = end {
            removed.link_writes(taker(end));
        }
        // A flush must follow the writes, so it takes the old way if they do.
        if let Some(end) = end.or(ports.writes.is_none().then_some(self.end)) {
            base.before.set(self.new[..end].last().cloned());
        }
    }

    /// The first point in the gap at which messages of type `message` flow, and who feeds it.
    fn inlet(
        &self,
        message: Option<MessageType>,
        channel: &LocalChannel,
    ) -> Option<(usize, Feeder)> {
        let message = message?;
        (self.start..=self.end).find_map(|index| {
            let feeder = feeder_of(&self.new[..index]);
            let flowing = match &feeder {
                Feeder::Head => channel.head_delivers(),
                Feeder::Stage(stage) => stage.ports().passes_on?,
            };
            (flowing == message).then_some((index, feeder))
        })
    }
}

/// Who fed `old[index]`, if that feeder is still there and a newcomer now stands between the two.
fn displaced_feeder(index: usize, old: &[Rc<dyn Stage>], new: &[Rc<dyn Stage>]) -> Option<Feeder> {
    let feeder = feeder_of(&old[..index]);
    let start = match &feeder {
        Feeder::Head => 0,
        Feeder::Stage(stage) => position(new, stage)? + 1,
    };
    new[start..position(new, &old[index])?].iter().any(reads).then_some(feeder)
}

fn feeder_of(earlier: &[Rc<dyn Stage>]) -> Feeder {
    earlier.iter().rfind(|stage| reads(stage)).cloned().map_or(Feeder::Head, Feeder::Stage)
}

fn reads(stage: &Rc<dyn Stage>) -> bool {
    stage.ports().reads.is_some()
}

fn position(stages: &[Rc<dyn Stage>], wanted: &Rc<dyn Stage>) -> Option<usize> {
    stages.iter().position(|stage| stage.base().id == wanted.base().id)
}
