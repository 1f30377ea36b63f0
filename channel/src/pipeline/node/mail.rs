//! What comes for a node that is not idle, and how it is handled later.

use nioxide_event_loop::{Error, ErrorKind};

use super::Node;
use crate::pipeline::behaviour::{Behaviour, ContextOf};
use crate::pipeline::stage::{Reads, Stage, StageState, Writes};
use crate::pipeline::{ChannelPromise, Event, Operation};

pub(super) enum Mail<B: Behaviour> {
    Read(B::In),
    Event(Event),
    /// With the bytes it counts toward writability while it waits.
    Write(B::Write, ChannelPromise, usize),
    Operation(Operation),
}

impl<B: Behaviour> Node<B> {
    pub(super) fn read_mail(&self, behaviour: &mut B, ctx: &mut ContextOf<B>) {
        while let Some(mail) = self.take_mail() {
            ctx.begin_callback();
            if B::IS_PULLED && matches!(mail, Mail::Read(_) | Mail::Event(Event::Eof)) {
                ctx.local_channel().resume_soon();
            }
            match mail {
                Mail::Read(message) => Self::on_read(behaviour, ctx, message),
                Mail::Event(event) => {
                    if let Some(event) = self.place.base.unless_behind_offloads(event) {
                        Self::on_event(behaviour, ctx, event);
                    }
                }
                Mail::Write(message, promise, _) => {
                    Self::on_write(behaviour, ctx, message, promise);
                }
                Mail::Operation(operation) => Self::on_operation(behaviour, ctx, operation),
            }
        }
    }

    pub(super) fn take_mail(&self) -> Option<Mail<B>> {
        let mail = self.mailbox.pop()?;
        self.place.base.has_mail.set(!self.mailbox.is_empty());
        if let Mail::Write(_, _, size) = mail {
            self.place.base.channel.message_stopped_waiting(size);
        }
        Some(mail)
    }

    /// Takes what comes for a node that is not idle.
    #[cold]
    pub(super) fn receive_slowly(&self, mail: Mail<B>) {
        let base = &self.place.base;
        match (base.state.get(), mail) {
            (StageState::Fresh, mail) => {
                self.start();
                self.receive_slowly(mail);
            }
            (StageState::Idle, Mail::Read(message)) => self.read(message),
            (StageState::Idle, Mail::Event(event)) => self.event(event),
            (StageState::Idle, Mail::Write(message, promise, _)) => self.write(message, promise),
            (StageState::Idle, Mail::Operation(operation)) => self.operate(operation),
            (StageState::Running, mut mail) => {
                if let Mail::Write(message, _, size) = &mut mail {
                    *size = base.channel.message_waits(B::size_hint(message));
                }
                self.mailbox.push(mail);
                base.has_mail.set(true);
            }
            (StageState::Retired, mail) => self.bypass(mail),
        }
    }

    /// Passes on what reaches a retired node through the links of another.
    pub(super) fn bypass(&self, mail: Mail<B>) {
        let base = &self.place.base;
        let gone = || {
            let name = B::PORTS.handler.name();
            Error::new(ErrorKind::Pipeline, format!("a message came for {name}, which was removed"))
        };
        match mail {
            Mail::Event(event) => base.pass_event(event),
            Mail::Operation(operation) => base.pass_operation(operation),
            Mail::Read(_) if base.channel.lifecycle().is_closed() => {}
            Mail::Read(_) => base.pass_event(Event::Error(gone())),
            Mail::Write(_, promise, _) => base.channel.fail(promise, gone()),
        }
    }
}
