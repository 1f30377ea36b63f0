//! Where a pipeline meets async code.

mod serve;

pub use serve::{IntoReply, Reply, ServeOptions};
