//! What a user sets on a channel: options, and attributes of their own.

mod attributes;
mod config;
mod option;

pub use attributes::{AttributeKey, Attributes, RESOLVER};
pub use config::ChannelConfig;
pub(crate) use config::Settings;
pub use option::ChannelOption;
