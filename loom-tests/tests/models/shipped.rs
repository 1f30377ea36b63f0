//! The protocols of the upper crates, compiled from their own files against `crate::sync`.

#[path = "../../../handlers/src/shaping/bucket.rs"]
pub(crate) mod bucket;
#[path = "../../../channel/src/state/flow.rs"]
pub(crate) mod flow;
#[path = "../../../channel/src/state/lifecycle.rs"]
pub(crate) mod lifecycle;
#[path = "../../../executor-core/src/watchdog/presence.rs"]
pub(crate) mod presence;
#[path = "../../../event-loop/src/waker/replaceable.rs"]
pub(crate) mod replaceable_waker;
#[allow(clippy::useless_conversion, reason = "here an `Address` is a `SocketAddr`")]
#[path = "../../../bootstrap/src/resolver.rs"]
pub(crate) mod resolver;
