//! Describing a change to a running pipeline, and checking it before anything changes.

use std::fmt;
use std::rc::Rc;

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::chain::Plan;
use super::hand_over::Succession;
use super::stage::{Stage, StageId};
use super::{
    Event, IntoPipeline, MessageType, Operation, Pipeline, Stages, names, run_initializer,
};
use crate::CloseReason;
use crate::transport::LocalChannel;

/// A change to a running pipeline, made of any number of steps and applied whole.
///
/// It takes effect after the writes issued before it, and before the next message is decoded. New
/// stages come from a closure like an initializer. Where the stages alone do not settle the types
/// at its start, annotate them: `|p: Pipeline| p.decoder(…)`.
///
/// Nothing under way is lost. What a removed stage holds, or goes on to fire and write, reaches the
/// stages that took its place if their types fit, and otherwise its former neighbours.
///
/// ```
/// # use nioxide_channel::*;
/// let channel = EmbeddedChannel::new(|pipeline| {
///     pipeline.on_read(|ctx, _first| {
///         let shout = |bytes: Bytes| Bytes::from(bytes.to_ascii_uppercase());
///         let echo = |p: Pipeline| p.map(shout).on_read(|ctx, bytes| ctx.write_and_flush(bytes));
///         ctx.edit().remove_self().add_last(echo).apply()
///     })
/// });
/// channel.write_inbound("upgrade");
/// channel.write_inbound("hello");
/// assert_eq!(channel.read_outbound(), "HELLO");
/// ```
#[must_use = "an edit does nothing until it is applied"]
pub struct Edit<'a> {
    channel: &'a Rc<LocalChannel>,
    editor: Option<StageId>,
    steps: Vec<Step>,
    /// Sends the edit toward the head, from where the editor stands.
    launch: Box<dyn FnOnce(Operation) + 'a>,
}

struct Step {
    site: Site,
    added: Result<Stages>,
}

/// Where a step puts its stages.
enum Site {
    First,
    Last,
    Before(Target),
    After(Target),
    InPlaceOf(Target),
}

enum Target {
    Named(String),
    Editor,
}

impl<'a> Edit<'a> {
    /// Adds stages next to the socket.
    pub fn add_first<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::First, build)
    }

    /// Adds stages at the application's end.
    pub fn add_last<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::Last, build)
    }

    /// Adds stages on the socket's side of the one called `name`.
    pub fn add_before<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        name: &str,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::Before(Target::Named(name.into())), build)
    }

    /// Adds stages on the application's side of the one called `name`.
    pub fn add_after<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        name: &str,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::After(Target::Named(name.into())), build)
    }

    /// Puts stages in place of the one called `name`, whose name they may take.
    pub fn replace<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        name: &str,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::InPlaceOf(Target::Named(name.into())), build)
    }

    /// Puts stages in place of the handler that makes this edit.
    pub fn replace_self<I: 'static, O: 'static, P: IntoPipeline>(
        self,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.step(Site::InPlaceOf(Target::Editor), build)
    }

    /// Removes the stage called `name`.
    pub fn remove(self, name: &str) -> Self {
        self.replace(name, |nothing: Pipeline| nothing)
    }

    /// Removes the handler that makes this edit.
    pub fn remove_self(self) -> Self {
        self.replace_self(|nothing: Pipeline| nothing)
    }

    /// Checks the result of all the steps, and applies them.
    ///
    /// An unknown or duplicate name, or neighbours whose types do not fit, is an error of kind
    /// [`ErrorKind::Pipeline`], and nothing changes.
    pub fn apply(self) -> Result<()> {
        if self.channel.lifecycle().is_closed() {
            return Err(self.channel.closed_error());
        }
        let chain = &self.channel.chain;
        let (mut stages, mut successions) = (chain.planned(), chain.planned_successions());
        names::assign(&stages);
        for Step { site, added } in self.steps {
            let locate = |target| locate(&stages, target, self.editor);
            let (start, removed) = match site {
                Site::First => (0, 0),
                Site::Last => (stages.len(), 0),
                Site::Before(target) => (locate(target)?, 0),
                Site::After(target) => (locate(target)? + 1, 0),
                Site::InPlaceOf(target) => (locate(target)?, 1),
            };
            let added = added?;
            for replaced in stages.drain(start..start + removed) {
                record_successors(&mut successions, replaced.base().id, &added);
            }
            stages.insert_many(start, added);
            names::check_unique(&stages)?;
            names::assign(&stages);
        }
        check_types(self.channel, &stages)?;
        let number = chain.new_number();
        let plan = Plan { number, stages, successions };
        chain.plans.make().push_back(plan);
        (self.launch)(Operation::Edit(number));
        Ok(())
    }

    pub(super) fn new(
        channel: &'a Rc<LocalChannel>,
        editor: Option<StageId>,
        launch: Box<dyn FnOnce(Operation) + 'a>,
    ) -> Self {
        Self { channel, editor, steps: Vec::new(), launch }
    }

    fn step<I: 'static, O: 'static, P: IntoPipeline>(
        mut self,
        site: Site,
        build: impl FnOnce(Pipeline<I, O>) -> P,
    ) -> Self {
        self.steps.push(Step { site, added: run_initializer(self.channel, build) });
        self
    }
}

impl fmt::Debug for Edit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit").field("steps", &self.steps.len()).finish_non_exhaustive()
    }
}

impl LocalChannel {
    /// Takes out a handler whose `handler_added` failed.
    pub(super) fn expel(self: &Rc<Self>, stage: StageId, error: Error) {
        let edit = Edit::new(self, Some(stage), Box::new(|edit| self.perform(edit)));
        let is_planned = self.chain.planned().iter().any(|it| it.base().id == stage);
        let is_gone = !is_planned || edit.remove_self().apply().is_ok();
        self.fire(Event::Error(error.clone()));
        if !is_gone {
            self.abort(CloseReason::Error(error));
        }
    }
}

fn locate(stages: &[Rc<dyn Stage>], target: Target, editor: Option<StageId>) -> Result<usize> {
    let fail = |message| Error::new(ErrorKind::Pipeline, message);
    match target {
        Target::Named(name) => names::position(stages, &name)
            .ok_or_else(|| fail(format!("the pipeline has no handler named {name:?}"))),
        Target::Editor => (stages.iter().position(|stage| Some(stage.base().id) == editor))
            .ok_or_else(|| fail("the edit is not made by a handler of this pipeline".into())),
    }
}

/// Notes that `added` stand for `replaced`, and for whatever that stood for.
fn record_successors(successions: &mut Vec<Succession>, replaced: StageId, added: &Stages) {
    let earlier = successions.iter().filter(|it| it.new == replaced).map(|it| it.old);
    for old in earlier.chain([replaced]).collect::<Vec<_>>() {
        successions.extend(added.iter().map(|stage| Succession { old, new: stage.base().id }));
    }
}

fn check_types(channel: &LocalChannel, stages: &[Rc<dyn Stage>]) -> Result<()> {
    let socket: Rc<str> = "the socket".into();
    let mut delivered = (Rc::clone(&socket), channel.head_delivers());
    let mut taken = (socket, channel.head_takes());
    for stage in stages {
        let (name, ports) = (names::given_name(stage.base()).unwrap_or_default(), stage.ports());
        check_fit((&name, "reads", ports.reads), (&delivered.0, "delivers", delivered.1))?;
        check_fit((&name, "writes", ports.writes), (&taken.0, "takes", taken.1))?;
        delivered = ports.passes_on.map_or(delivered, |next| (Rc::clone(&name), next));
        taken = ports.takes.map_or(taken, |write| (name, write));
    }
    Ok(())
}

fn check_fit(
    (stage, verb, wanted): (&str, &str, Option<MessageType>),
    (neighbour, neighbour_verb, offered): (&str, &str, MessageType),
) -> Result<()> {
    let Some(wanted) = wanted.filter(|wanted| *wanted != offered) else { return Ok(()) };
    let (wanted, offered) = (wanted.name(), offered.name());
    let message = format!("{stage} {verb} {wanted}, but {neighbour} {neighbour_verb} {offered}");
    Err(Error::new(ErrorKind::Pipeline, message))
}
