//! Which types may cross threads. A wrong claim here fails the build.

use std::rc::Rc;

use nioxide_bootstrap::prelude::*;
use nioxide_bootstrap::{
    BlockingResolver, ClientHandler, DatagramHandler, Incoming, Server, ServerBootstrapAcceptor,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

// A bootstrap holds no message, and so crosses threads whatever its channels take.
assert_impl_all!(ServerBootstrap: Send, Sync);
assert_impl_all!(ServerBootstrap<ChannelInitializer>: Send, Sync);
assert_impl_all!(Bootstrap<ClientHandler<Rc<()>>>: Send, Sync);
assert_impl_all!(DatagramBootstrap<DatagramHandler<Rc<()>>>: Send, Sync);

// So does what it starts.
assert_impl_all!(Server: Send, Sync);
assert_impl_all!(ServerBootstrapAcceptor: Send, Sync);
assert_impl_all!(Endpoint: Send, Sync);
assert_impl_all!(BlockingResolver: Send, Sync);
assert_impl_all!(Incoming<ByteStream>: Send, Sync);
assert_impl_all!(Incoming<MessageStream<Bytes, Bytes>>: Send, Sync);
assert_not_impl_any!(Incoming<MessageStream<Rc<()>, Bytes>>: Send, Sync);

#[expect(dead_code, reason = "it only has to compile")]
fn the_futures_of_a_client_run_on_any_runtime(client: &Bootstrap) -> impl Future + Send {
    async {
        let mut bytes = client.connect_bytes("a.test:1", |pipeline| pipeline).await?;
        bytes.connected().await?;
        let mut messages = client.connect_messages("a.test:1", |pipeline| pipeline).await?;
        messages.send("ping").await?;
        messages.recv().await?;
        messages.close().await
    }
}
