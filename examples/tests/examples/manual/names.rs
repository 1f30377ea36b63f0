//! The blocks of "DNS" and "TLS by name" in `clients.md`.

#![allow(dead_code, reason = "they are only compiled")]

mod dns {
    use nioxide_bootstrap::prelude::*;
    use nioxide_client::dns::{DnsConfig, DnsResolver};

    fn client(group: &NioEventLoopGroup) -> Result<Bootstrap> {
        let dns = DnsResolver::new(group, DnsConfig::system()?)?;
        Ok(Bootstrap::new(group).resolver(dns))
    }
}
