//! The executor micro-benchmarks on Nioxide's I/O loops.

use nioxide::Nioxide;
use nioxide_bootstrap::Result;

fn main() -> Result<()> {
    let [a, b] = Nioxide::pair()?;
    micro::compare(a, b);
    Ok(())
}
