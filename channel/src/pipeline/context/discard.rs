//! Dropping the input that has come further than a handler which was added in front of it.

use std::rc::Rc;

use super::HandlerContext;
use crate::pipeline::stage::{Feeder, Rare, Stage, StageId};
use crate::pipeline::{AnyOutlet, Stages};

impl<H, Next: 'static, Out: 'static> HandlerContext<'_, H, Next, Out> {
    /// Drops the input that waits after this handler, and says whether there was any. That includes
    /// a decoder's unread bytes, and what each handler that is not running
    /// [gives up](crate::InboundHandler::discard_held_input).
    ///
    /// It is for `handler_added` of a handler that vouches for what it passes on, as TLS does. An
    /// edit hands unread bytes back to a new stage only if no other reader stands between the two,
    /// since that reader may have changed them.
    pub fn discard_later_input(&mut self) -> bool {
        let base = &self.place.base;
        let chain = &base.channel.chain;
        let later: Stages =
            chain.stages().skip_while(|it| it.base().id != base.id).skip(1).collect();
        let feeders: Vec<_> = later.iter().map(|it| it.base().id).chain([base.id]).collect();

        let mut found = self.place.outlet.discard();
        for stage in &later {
            found |= stage.discard_unread() | stage.outlet().discard();
        }
        for leaver in chain.leaving_stages() {
            if is_among(&feeders, &leaver, |it| it.input_heir.clone()) {
                found |= leaver.discard_unread();
            }
            if is_among(&feeders, &leaver, |it| it.output_heir.clone()) {
                found |= leaver.outlet().discard();
            }
        }
        found
    }
}

/// Whether what `leaver` leaves to that `heir` ends up in the outlet of one of `feeders`.
fn is_among(
    feeders: &[StageId],
    leaver: &Rc<dyn Stage>,
    heir: fn(&mut Rare) -> Option<Feeder>,
) -> bool {
    let Some(Feeder::Stage(heir)) = leaver.base().peek_rare(heir) else { return false };
    feeders.contains(&heir.base().id) || is_among(feeders, &heir, |it| it.output_heir.clone())
}
