//! Makes any number of calls at once over one connection, which it replaces when that is lost.

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Call, Multiplexer, ReconnectingClient};

use super::frame::{Frame, frames};

/// Any task on any runtime can use it.
pub(crate) type Client = ReconnectingClient<Call<String, String>>;

pub(crate) fn connect(bootstrap: Bootstrap, server: Endpoint) -> Result<Client> {
    let calls = |pipeline| {
        frames(pipeline)
            .map(|Frame { id, text }| (id, text))
            .map_write(|(id, text)| Frame { id, text }.into())
            .duplex(Multiplexer::new())
    };
    ReconnectingClient::builder(bootstrap, server, calls).start()
}
