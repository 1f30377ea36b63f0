//! A server that greets names, one per line, and a client that sends it some.
//!
//! ```text
//! cargo run --example client_and_server
//! ```

use std::sync::mpsc;

use nioxide_bootstrap::prelude::*;

/// Lines of text that end in LF or CRLF.
#[derive(Default)]
struct Lines {
    /// How far the search for a line's end has come, so that no byte is looked at twice.
    searched: usize,
}

impl Decoder for Lines {
    type Message = String;

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<String>> {
        let Some(offset) = input[self.searched..].iter().position(|&byte| byte == b'\n') else {
            self.searched = input.len();
            return Ok(None);
        };
        let line = input.split_to(std::mem::take(&mut self.searched) + offset + 1);
        Ok(Some(str::from_utf8(&line)?.trim_end_matches(['\r', '\n']).into()))
    }

    fn max_unread_bytes(&self) -> usize {
        1024
    }
}

impl Encoder for Lines {
    type Message = String;

    fn encode(&mut self, line: String, output: &mut EncodeBuffer) -> Result<()> {
        Ok(writeln!(output, "{line}")?)
    }
}

#[derive(Default)]
struct Greeter {
    greeted: usize,
}

impl InboundHandler for Greeter {
    type In = String;
    type Next = Infallible;
    type Out = String;

    fn channel_read(&mut self, ctx: &mut Context<Self>, name: String) -> Result<()> {
        self.greeted += 1;
        ctx.write_and_flush(format!("Hello, {name}! You are number {}.", self.greeted))
    }
}

fn main() -> Result<()> {
    let group = NioEventLoopGroup::new(2)?;
    let server = ServerBootstrap::with_group(&group)
        .child_handler(|pipeline| pipeline.codec(Lines::default()).inbound(Greeter::default()))
        .bind("127.0.0.1:0")
        .wait()?;

    let (replies, received) = mpsc::channel();
    let client = Bootstrap::new(&group)
        .connect_with(server.local_addr().expect("a bound listener has an address"), |pipeline| {
            let collect = move |line| replies.send(line).map_err(Error::other);
            pipeline.codec(Lines::default()).on_read(move |_, line| collect(line))
        })
        .wait()?;
    for name in ["Ada", "Grace", "Edsger"] {
        client.write(name)?;
    }
    // This sends the names, and then tells the server that no more will come. It answers and
    // closes, which drops the client's handlers and so ends the loop below.
    client.channel().shutdown_output().wait()?;
    for reply in received {
        println!("{reply}");
    }

    group.shutdown_gracefully().wait()
}
