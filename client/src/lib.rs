//! What a program that dials out needs beyond one connect.

#![forbid(unsafe_code)]

mod race;
mod reconnect;

pub use nioxide_bootstrap::{self as bootstrap, Error, ErrorKind, Result};

pub use self::reconnect::{
    Call, Delivery, Multiplexer, ReconnectingClient, ReconnectingClientBuilder, SendError,
};
