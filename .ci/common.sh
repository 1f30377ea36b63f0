# What the checks of the published crates share. They source this file.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The folder of each package nioxide-NAME.
CRATES=(executor-core event-loop channel bootstrap handlers client sim)

# An absolute path, since some of the builds run outside the checkout.
mkdir -p "${CARGO_TARGET_DIR:-target}"
CARGO_TARGET_DIR=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/published
export CARGO_TARGET_DIR CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=0 RUSTFLAGS="-D warnings"
