//! Loops inside a Tokio program: a handler calls Tokio, and a Tokio task uses a channel.
//!
//! ```text
//! cargo run --example inside_tokio
//! ```

use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{LineCodec, Utf8};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const PATIENCE: Duration = Duration::from_secs(30);

#[tokio::main]
async fn main() -> Result<()> {
    let backend = TcpListener::bind("127.0.0.1:0").await?;
    let backend_address = backend.local_addr()?;
    tokio::spawn(run_backend(backend));

    // With Tokio's handle entered on each loop, its sockets, timers and `spawn` work in handlers.
    let tokio = tokio::runtime::Handle::current();
    let loops = NioEventLoopGroup::builder()
        .threads(2)
        .around_thread(move |run| {
            let _context = tokio.enter();
            run();
        })
        .build()?;

    let server = ServerBootstrap::with_group(&loops)
        .child_handler(move |pipeline| {
            lines(pipeline).serve(async move |name| {
                let mut greeting = String::new();
                TcpStream::connect(backend_address).await?.read_to_string(&mut greeting).await?;
                Ok(format!("{greeting}, {name}!"))
            })
        })
        .bind("127.0.0.1:0")
        .await?;
    let address = server.local_addr().expect("a bound listener has an address");

    // The other way round: the channel lives on a loop, and its stream in a Tokio task.
    let mut stream = Bootstrap::new(&loops).connect_messages(address, lines).await?;
    let client = tokio::spawn(async move {
        for name in ["Ada", "Grace", "Edsger"] {
            stream.send(name).await?;
        }
        stream.channel().shutdown_output().await?;
        while let Some(reply) = timeout(PATIENCE, stream.recv()).await?? {
            println!("{reply}");
        }
        stream.close().await
    });
    client.await.map_err(Error::other)??;

    server.drain(PATIENCE).await?;
    loops.shutdown_gracefully().await
}

fn lines(pipeline: Pipeline) -> Pipeline<String, String> {
    pipeline.codec(Utf8(LineCodec::new()))
}

/// Stands for a service whose only client library is written for Tokio.
async fn run_backend(listener: TcpListener) -> std::io::Result<()> {
    loop {
        let (mut connection, _) = listener.accept().await?;
        connection.write_all(b"Hello from Tokio").await?;
    }
}
