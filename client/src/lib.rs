//! What a program that dials out needs beyond one connect.

#![forbid(unsafe_code)]

pub use nioxide_bootstrap::{self as bootstrap, Error, ErrorKind, Result};
