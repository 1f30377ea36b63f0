//! Which types may cross threads. A wrong claim here fails the build.

use nioxide_event_loop::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

// Loops, groups and their handles cross threads.
assert_impl_all!(NioEventLoop: Send, Sync);
assert_impl_all!(NioEventLoopGroup: Send, Sync);
assert_impl_all!(IoEventLoopGroup: Send, Sync);
assert_impl_all!(EventLoopHandle: Send, Sync);
assert_impl_all!(EventLoopGroupHandle: Send, Sync);
assert_impl_all!(EventLoopGroupBuilder<NioEventLoop>: Send, Sync);
assert_impl_all!(NioTaskHandle: Send, Sync);
assert_impl_all!(LoopMetrics: Send, Sync);
assert_impl_all!(dyn EventLoop: Send, Sync);
assert_impl_all!(dyn EventLoopGroup: Send, Sync);
#[cfg(all(feature = "io-uring", target_os = "linux"))]
assert_impl_all!(UringEventLoopGroup: Send, Sync);

// What a loop lends stays there.
assert_not_impl_any!(Turn<'static>: Send, Sync);
