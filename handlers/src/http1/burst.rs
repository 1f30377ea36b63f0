//! Meeting a request for a read while auto-read is off.

use nioxide_channel::HandlerContext;

/// What a stage has done with the input of one read burst.
#[derive(Debug, Default)]
pub(crate) struct Burst {
    has_kept: bool,
    has_passed_on: bool,
}

impl Burst {
    pub(crate) fn note_kept(&mut self) {
        self.has_kept = true;
    }

    #[inline]
    pub(crate) fn note_passed_on(&mut self) {
        self.has_passed_on = true;
    }

    /// Reads again if the stage has kept all of it. The decoder will not, since it has made a message.
    #[inline]
    pub(crate) fn end<H, Next: 'static, Out: 'static>(
        &mut self,
        ctx: &mut HandlerContext<H, Next, Out>,
    ) {
        if !self.try_end() {
            *self = Self::default();
            ctx.read();
        }
    }

    /// [`end`](Self::end), unless that would read again.
    #[inline]
    pub(crate) fn try_end(&mut self) -> bool {
        let is_met = self.has_passed_on || !self.has_kept;
        if is_met {
            *self = Self::default();
        }
        is_met
    }
}
