//! A running pipeline, as seen from its loop.

use std::any::Any;
use std::fmt;
use std::rc::Rc;

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::{Anchor, Edit, Event, MessageType, Stages, names};
use crate::transport::LocalChannel;

/// Looks into a running pipeline, and edits it.
///
/// It comes from [`HandlerContext::pipeline`](crate::HandlerContext::pipeline) or, for other
/// threads, [`Channel::with_pipeline`](crate::Channel::with_pipeline).
#[derive(Clone, Copy)]
pub struct LivePipeline<'a> {
    channel: &'a Rc<LocalChannel>,
}

impl<'a> LivePipeline<'a> {
    /// The names of its stages, from the socket to the application.
    pub fn names(&self) -> Vec<String> {
        let stages = self.named_stages();
        stages.iter().filter_map(|it| Some(names::given_name(it.base())?.to_string())).collect()
    }

    /// The name of the first handler or codec of type `H`.
    pub fn name_of<H: 'static>(&self) -> Option<String> {
        let stages = self.named_stages();
        let stage = stages.iter().find(|stage| stage.ports().handler == MessageType::of::<H>())?;
        Some(names::given_name(stage.base())?.to_string())
    }

    /// Lends the first handler or codec of type `H` to `visit`. It fails if there is none, or if
    /// that handler is running.
    pub fn with_handler<H: 'static, T>(&self, visit: impl FnOnce(&mut H) -> T) -> Result<T> {
        let wanted = MessageType::of::<H>();
        let fail = |why| Error::new(ErrorKind::Pipeline, format!("{} {why}", wanted.name()));
        let stage = self.channel.chain.stages().find(|stage| stage.ports().handler == wanted);
        let (mut visit, mut result) = (Some(visit), None);
        stage.ok_or_else(|| fail("is not in the pipeline"))?.visit_handler(&mut |handler| {
            result = visit.take().zip(handler.downcast_mut()).map(|(visit, it)| visit(it));
        });
        result.ok_or_else(|| fail("is running"))
    }

    /// Sends an event of the application's own through the whole pipeline.
    pub fn fire_user_event(&self, event: Box<dyn Any>) {
        self.channel.fire(Event::User(event));
    }

    /// Starts an edit, which takes effect with [`Edit::apply`].
    pub fn edit(&self) -> Edit<'a> {
        let channel = self.channel;
        Edit::new(channel, None, Box::new(|edit| channel.start(Anchor::Tail, edit)))
    }

    pub(crate) fn new(channel: &'a Rc<LocalChannel>) -> Self {
        Self { channel }
    }

    fn named_stages(&self) -> Stages {
        let stages = self.channel.chain.planned();
        names::assign(&stages);
        stages
    }
}

impl fmt::Debug for LivePipeline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
