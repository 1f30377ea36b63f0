//! The manual's Rust blocks that are not part of the tutorial's program, with what they assume.

#![allow(dead_code, reason = "they are only compiled")]

mod echo {
    use nioxide_bootstrap::prelude::*;

    fn main() -> Result<()> {
        let boss = NioEventLoopGroup::new(1)?;
        let workers = NioEventLoopGroup::new(0)?; // 0: twice the cores
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
            .bind("127.0.0.1:7000")
            .wait()?; // or .await, on any runtime
        server.closed().wait()
    }
}

mod tutorial {
    use nioxide_bootstrap::prelude::*;
    use nioxide_handlers::{LineCodec, Utf8};

    fn shout(pipeline: Pipeline) -> impl IntoPipeline {
        pipeline
            .codec(Utf8(LineCodec::new().max_line_len(100)))
            .on_read(|ctx, line| ctx.write_and_flush(line.to_uppercase()))
    }
}

mod netty {
    use nioxide_bootstrap::prelude::*;
    use nioxide_handlers::{LengthField, LengthFieldCodec};

    fn start(boss: NioEventLoopGroup, workers: NioEventLoopGroup) -> Result<()> {
        let server = ServerBootstrap::new(&boss, &workers)
            .option(ChannelOption::ListenBacklog(128))
            .child_option(ChannelOption::ReceiveBufferSize(256 << 10))
            .child_handler(|pipeline| {
                pipeline
                    .codec(LengthFieldCodec::new(LengthField::U32))
                    .on_read(|ctx, frame| ctx.write_and_flush(frame))
            })
            .bind("127.0.0.1:7000")
            .wait()?;
        server.closed().wait()
    }
}
