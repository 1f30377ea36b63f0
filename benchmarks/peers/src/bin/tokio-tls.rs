//! tokio-rustls on ring, one thread, a task and a buffer per connection.

use std::error::Error;
use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto};

async fn serve(acceptor: TlsAcceptor, socket: TcpStream, size: usize) -> io::Result<()> {
    let mut stream = acceptor.accept(socket).await?;
    let mut buffer = Vec::with_capacity(size);
    while stream.read_buf(&mut buffer).await? != 0 {
        stream.write_all(&buffer).await?;
        stream.flush().await?;
        buffer.clear();
    }
    stream.shutdown().await
}

async fn accept(acceptor: TlsAcceptor, size: usize) -> io::Result<()> {
    let listener = TcpListener::from_std(peers::listen(true)?)?;
    loop {
        tokio::spawn(serve(acceptor.clone(), listener.accept().await?.0, size));
    }
}

#[allow(deprecated, reason = "the provider of the tls_echo example")]
fn main() -> Result<(), Box<dyn Error>> {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    Ok(runtime.block_on(accept(Arc::new(config).into(), peers::buffer_size(16)))?)
}
