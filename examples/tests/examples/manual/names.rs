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

mod tls {
    use std::sync::Arc;

    use nioxide_bootstrap::prelude::*;
    use nioxide_handlers::tls::rustls::ServerConfig;
    use nioxide_handlers::tls::{CertificateFetcher, ServerNames, TlsHandler};

    async fn load_tenant(_: &str) -> Result<Option<Arc<ServerConfig>>> {
        Ok(None)
    }

    fn app(pipeline: Pipeline) -> Pipeline {
        pipeline
    }

    fn start(group: &NioEventLoopGroup, ours: Arc<ServerConfig>) -> Result<ServerNames> {
        let names = ServerNames::with_fetcher(CertificateFetcher::new(load_tenant))?;
        names.insert("*.example.com", ours)?;
        let served = names.clone();
        ServerBootstrap::with_group(group)
            .child_handler(move |it| app(it.duplex(TlsHandler::server_by_name(&served))))
            .bind("0.0.0.0:443")
            .wait()?;
        Ok(names) // to renew a certificate, insert it again
    }
}
