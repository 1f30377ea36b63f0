//! Answers each call as soon as it can, whatever came before it.

use std::time::Duration;

use nioxide_bootstrap::executor::{DefaultEventExecutor, GroupHandle};
use nioxide_bootstrap::prelude::*;

use super::frame::{Frame, frames};

pub(crate) type Pool = GroupHandle<DefaultEventExecutor>;

pub(crate) fn answer_calls(pipeline: Pipeline, pool: &Pool) -> Pipeline<Infallible> {
    let channel = pipeline.channel().clone();
    frames(pipeline).inbound(Primes(pool.clone())).serve_with(
        ServeOptions::unordered(),
        async move |Frame { id, text }| {
            let text = match text.split_once(' ').unwrap_or((&text, "")) {
                ("shout", words) => words.to_uppercase(),
                ("sleep", seconds) if let Ok(seconds) = seconds.parse() => {
                    sleep(Duration::from_secs(seconds)).await?;
                    "awake".to_owned()
                }
                ("crash", _) => channel.abort().await.map(|()| String::new())?,
                _ => format!("cannot {text}"),
            };
            Ok(Frame { id, text })
        },
    )
}

/// Answers `primes N` on other threads, since it would hold up the loop. Other calls pass.
struct Primes(Pool);

impl InboundHandler for Primes {
    type In = Frame;
    type Next = Frame;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, call: Frame) -> Result<()> {
        let Some(Ok(limit)) = call.text.strip_prefix("primes ").map(str::parse) else {
            ctx.fire_channel_read(call);
            return Ok(());
        };
        let count = move || count_primes_below(limit).to_string();
        ctx.offload(&self.0, count, move |_, ctx, count| {
            ctx.write_and_flush(Frame { id: call.id, text: count? })
        })
    }
}

fn count_primes_below(limit: u16) -> usize {
    (2..limit).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
}
