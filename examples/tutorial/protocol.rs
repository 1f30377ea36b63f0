//! The protocol: a running total for each connection.

use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{LineCodec, ReadTimeoutHandler, Utf8};

pub(crate) fn protocol(pipeline: Pipeline) -> Pipeline<Infallible, String> {
    pipeline
        .codec(Utf8(LineCodec::new().max_line_len(100)))
        .inbound(ReadTimeoutHandler::new(Duration::from_secs(60)))
        .try_map(parse)
        .inbound(Session { total: 0 })
}

enum Command {
    Add(i64),
    Quit,
}

fn parse(line: String) -> Result<Command> {
    let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
    match line.to_ascii_uppercase().split_whitespace().collect::<Vec<_>>()[..] {
        ["ADD", number] => number.parse().map(Command::Add).map_err(|_| invalid("not a number")),
        ["QUIT"] => Ok(Command::Quit),
        _ => Err(invalid("unknown command")),
    }
}

struct Session {
    total: i64,
}

impl InboundHandler for Session {
    type In = Command; // what it reads
    type Next = Infallible; // what it passes on: nothing
    type Out = String; // what it writes

    fn channel_read(&mut self, ctx: &mut Context<Self>, command: Command) -> Result<()> {
        match command {
            Command::Add(number) => {
                self.total = self.total.saturating_add(number);
                ctx.write_and_flush(format!("TOTAL {}", self.total))
            }
            Command::Quit => {
                ctx.write("BYE")?;
                ctx.close();
                Ok(())
            }
        }
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::InvalidInput => ctx.write_and_flush(format!("ERR {error}")),
            _ => Err(error),
        }
    }
}
