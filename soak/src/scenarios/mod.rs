//! What a user does to a site.
//!
//! A scenario returns an error when a connection breaks or a request is refused, which a shutdown
//! excuses. What nothing excuses, such as a wrong byte, it reports to the ledger.

mod loop_client;
mod plain_client;
mod tasks;
mod writers;

use std::net::TcpStream;

use nioxide_bootstrap::prelude::*;

use crate::PATIENCE;
use crate::random::Rng;
use crate::site::Site;

type Scenario = fn(&Site, &mut Rng) -> Result<()>;

pub(crate) const SCENARIOS: &[(&str, Scenario)] = &[
    ("echo", plain_client::echo),
    ("half-close", plain_client::half_close),
    ("reset", plain_client::reset),
    ("late reader", plain_client::read_late),
    ("client on a loop", loop_client::converse),
    ("cross-thread writes", writers::write_from_threads),
    ("tasks", tasks::tasks),
    ("timers", tasks::timers),
];

fn patient(stream: TcpStream) -> Result<TcpStream> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A client whose send buffer is often small enough for sends to be short.
fn client(site: &Site, rng: &mut Rng) -> Bootstrap {
    let send_buffer = ChannelOption::SendBufferSize(rng.pick(&[64 << 10, 4 << 20]));
    Bootstrap::new(&site.workers).option(send_buffer)
}
