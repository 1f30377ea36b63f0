//! The example servers against programs that we did not write. `.ci/run` installs them.

mod dnsmasq;
mod http;
#[allow(dead_code, reason = "these clients read the certificate from its file")]
#[path = "../support/identity.rs"]
mod identity;
mod nginx_origin;
mod openssl;
mod proxies;
mod redis;
#[allow(dead_code, reason = "these clients make their own connections")]
#[path = "../support/mod.rs"]
mod support;
mod tls_names;
