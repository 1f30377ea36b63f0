//! Which types may cross threads. A wrong claim here fails the build.

use std::cell::Cell;
use std::hash::Hash;
use std::rc::Rc;

use nioxide_channel::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_impl_all!(Channel: Send, Sync, Clone, Eq, Hash);

// Handles and values cross threads.
assert_impl_all!(ChannelFuture: Send, Sync);
assert_impl_all!(ReadPause: Send, Sync);
assert_impl_all!(DrainHold: Send, Sync);
assert_impl_all!(ByteStream: Send, Sync);
assert_impl_all!(ChannelInitializer: Send, Sync);
assert_impl_all!(ChannelConfig: Send, Sync);
assert_impl_all!(Attributes: Send, Sync);
assert_impl_all!(AttributeKey<u8>: Send, Sync);
assert_impl_all!(Address: Send, Sync);
assert_impl_all!(Remote: Send, Sync);
assert_impl_all!(Datagram: Send, Sync);
assert_impl_all!(CloseReason: Send, Sync);
assert_impl_all!(ServeOptions: Send, Sync);

// So does a handle to a handler that does not.
assert_impl_all!(HandlerHandle<Rc<()>, Rc<()>, Rc<()>>: Send, Sync);

// What carries messages does if they are `Send`.
assert_impl_all!(Writer<Cell<u8>>: Send, Sync);
assert_impl_all!(Connecting<Cell<u8>>: Send, Sync);
assert_impl_all!(MessageStream<Cell<u8>, Cell<u8>>: Send, Sync);
assert_impl_all!(Sending<'static, Cell<u8>>: Send);
assert_impl_all!(ChannelBuilder: Send);
assert_impl_all!(ByteStreamHandler: Send);
assert_not_impl_any!(Writer<Rc<()>>: Send, Sync);
assert_not_impl_any!(Connecting<Rc<()>>: Send, Sync);
assert_not_impl_any!(MessageStream<Rc<()>, Bytes>: Send, Sync);
assert_not_impl_any!(MessageStream<Bytes, Rc<()>>: Send, Sync);

// A pipeline, and all that reaches into it, stays on its loop.
assert_not_impl_any!(Pipeline: Send, Sync);
assert_not_impl_any!(FinishedPipeline: Send, Sync);
assert_not_impl_any!(LivePipeline<'static>: Send, Sync);
assert_not_impl_any!(Edit<'static>: Send, Sync);
assert_not_impl_any!(HandlerContext<'static, (), Bytes, Bytes>: Send, Sync);
assert_not_impl_any!(HandlerTask: Send, Sync);
assert_not_impl_any!(ChannelPromise: Send, Sync);
assert_not_impl_any!(ChannelUnsafe: Send, Sync);
assert_not_impl_any!(HeldBytes: Send, Sync);
assert_not_impl_any!(UnwritableHold: Send, Sync);
assert_not_impl_any!(EmbeddedChannel<Bytes, Bytes>: Send, Sync);
