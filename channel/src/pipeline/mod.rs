//! The pipeline: a list of stages between a channel's socket and its application.
//!
//! Every stage is a [`Node`] around one [`Behaviour`]. Events and operations walk the untyped
//! [`Chain`]. Messages take typed links that skip the stages they do not concern, so they cross a
//! hop unboxed. All that a pipeline knows of its channel's core is the trait [`Head`].

mod admission;
mod attribution;
mod behaviour;
mod builder;
mod chain;
mod channel_pipeline;
mod codec;
mod context;
mod edit;
mod event;
mod frames;
mod handler;
mod head;
mod holds;
mod initializer;
mod live;
mod map_write;
mod names;
mod node;
mod offload;
mod outbox;
mod outlet;
mod place;
mod resources;
mod stage;
mod tasks;

pub(crate) use admission::{Entrance, backlog_error};
pub(crate) use behaviour::{Behaviour, ContextOf};
pub use builder::{FinishedPipeline, IntoPipeline, Pipeline};
pub(crate) use chain::Chain;
pub(crate) use channel_pipeline::ChannelPipeline;
pub use context::HandlerContext;
pub use edit::Edit;
pub(crate) use event::{Event, Inbound, Operation, Transfer};
pub use handler::{
    Context, Decoder, DuplexContext, DuplexHandler, Encoder, Exchange, FrameBounds, InboundHandler,
    OutboundContext, OutboundHandler,
};
pub(crate) use head::{Head, Notice};
pub use holds::{HandshakeHold, HeldBytes, UnwritableHold};
pub(crate) use holds::{Held, Hold, Holds};
pub use initializer::ChannelInitializer;
pub(crate) use initializer::{erase_initializer, run_erased_initializer, run_initializer};
pub use live::LivePipeline;
pub(crate) use node::Node;
pub(crate) use outlet::{AnyOutlet, Outlet};
pub(crate) use resources::{LoopResources, Observer};
pub(crate) use stage::{Stage, Stages};
pub use tasks::HandlerTask;
pub(crate) use tasks::call_handler;
