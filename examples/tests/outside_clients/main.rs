//! The example servers against programs that we did not write. `.ci/run` installs them.

mod redis;
#[allow(dead_code, reason = "these clients make their own connections")]
#[path = "../support/mod.rs"]
mod support;
