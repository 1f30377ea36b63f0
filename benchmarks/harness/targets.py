"""What Nioxide must achieve, as limits on ratios and counts."""

from collections.abc import Iterator
from dataclasses import dataclass

from .results import INSTRUCTIONS, MEMORY, Series

MIO, URING = "nioxide-mio", "nioxide-uring"
BARE = {MIO: "bare-mio", URING: "bare-uring"}
TOKIO, TOKIO_CHANNEL, NETTY = "tokio", "tokio-channel", "netty-nio"
MONOIO, HAPROXY, NGINX = "monoio", "haproxy", "nginx"

#: Stands for the one on the same back end.
_BARE_LOOP = "bare"
#: A cost that grew with the count would show as 10.
_FLAT = 1.5
_TWO_LOOPS = 0.8
#: A loop that spins is on its core all the time.
_NOT_SPINNING = 0.25


@dataclass(frozen=True)
class Target:
    what: str
    ours: Series
    limit: float
    #: What the limit is a multiple of. Without one, the limit is on the figure itself.
    base: Series | None = None
    base_name: str = ""


#: CPU time per message: the workload, the peer, and the limits on mio and on io_uring.
_TIMES: list[tuple[str, str, float | None, float | None]] = [
    ("ping", _BARE_LOOP, 1.05, 1.05),
    ("ping", TOKIO, 1.0, None),
    ("echo", _BARE_LOOP, 1.05, 1.05),
    ("echo", TOKIO, 1.0, 0.80),
    ("echo", MONOIO, None, 1.0),
    ("many", _BARE_LOOP, 1.05, 1.05),
    ("many", TOKIO, 1.0, 0.80),
    ("many", MONOIO, None, 1.0),
    ("bulk", _BARE_LOOP, 1.08, 1.08),
    ("framed", TOKIO, 0.88, 0.75),
    ("lines", TOKIO, 1.0, 0.85),
    ("resp", TOKIO, 1.0, 0.85),
    ("http", TOKIO, 1.0, 0.90),
    ("plaintext", "hyper", 0.95, 0.80),
    ("plaintext-deep", "hyper", 0.70, None),
    ("plaintext-deep", "minihttp", None, 1.0),
    ("ws", "fastwebsockets", 1.0, 0.90),
    ("ws-bulk", "fastwebsockets", 1.0, 0.90),
    ("ws-deep", "tungstenite", 0.70, 0.60),
    ("tls", TOKIO, 1.0, 1.0),
    ("tls-bulk", TOKIO, 1.0, 1.0),
    ("churn", TOKIO, 1.0, 0.85),
    ("udp", TOKIO, 0.40, 0.40),
    ("fanout", TOKIO, 0.85, 0.75),
    ("proxy", HAPROXY, 0.90, 0.75),
    ("proxy-bulk", HAPROXY, 0.90, 0.75),
    ("gateway", HAPROXY, 0.90, 0.75),
    ("gateway", NGINX, 0.90, 0.75),
]


def all_targets() -> list[Target]:
    kinds = (_counts, _times, _redis, _executor, _scaling)
    return [target for kind in kinds for server in BARE for target in kind(server)]


def servers_judged_in(workload: str) -> set[str]:
    """Those that a target names, and Tokio, to which the tables relate every figure."""
    sides = (side for target in all_targets() for side in (target.ours, target.base) if side)
    return {TOKIO} | {side.server for side in sides if side.workload == workload}


def _counts(server: str) -> Iterator[Target]:
    echo = {MIO: 700, URING: 900}[server]
    for workload, limit in {"framed": 250, "echo": echo, "many": echo, "churn": 5200}.items():
        yield Target(f"{workload}, instructions", Series(workload, server, INSTRUCTIONS), limit)
    for workload in ["lines", "resp"]:
        ours = Series(workload, server, INSTRUCTIONS)
        yield _against(TOKIO, f"{workload}, instructions", ours, 0.75)
    yield Target("sends for 10,000 queued writes", Series("sends", server, "sends"), 50)
    yield Target("idle, bytes", Series("idle", server, MEMORY), 600)
    yield Target("idle WebSocket, bytes", Series("ws-idle", server, MEMORY), 1500)
    yield Target("idle client of a proxy, bytes", Series("gateway-idle", server, MEMORY), 2048)


def _times(server: str) -> Iterator[Target]:
    for workload, peer, on_mio, on_uring in _TIMES:
        if limit := on_mio if server == MIO else on_uring:
            named = BARE[server] if peer == _BARE_LOOP else peer
            yield _against(named, workload, Series(workload, server), limit)


def _redis(server: str) -> Iterator[Target]:
    for key in ["set_p1_per_s", "get_p1_per_s", "set_p16_per_s", "get_p16_per_s"]:
        # More is better here, so Redis's figure stands above the line.
        ours = Series("redis", server, key)
        yield Target(f"Redis's {key}", ours._replace(server="redis"), 1.0, ours, server)


def _executor(server: str) -> Iterator[Target]:
    for what, key, limit, peer in [
        ("task from another thread", "foreign_ns", 1.0, NETTY),
        ("task from another thread", "foreign_ns", 0.30, TOKIO_CHANNEL),
        ("task from the loop", "local_ns", 0.30, TOKIO_CHANNEL),
        ("round trip between two loops", "ping_pong_ns", 1.0, TOKIO),
        ("schedule and cancel a timer", "timer_pair_ns", 0.50, TOKIO_CHANNEL),
        ("lateness of a 200 µs timer", "late_p50_us", 0.10, TOKIO),
    ]:
        yield _against(peer, what, Series("executor", server, key), limit)
    busy = Series("executor", server, "late_busy_share")
    yield Target("share of a core while waiting for it", busy, _NOT_SPINNING)


def _scaling(server: str) -> Iterator[Target]:
    few, many = (Series(workload, server) for workload in ("echo-1500", "echo-15000"))
    yield Target("echo, 15,000 connections", many, _FLAT, few, "1,500")
    for what, key, limit, base_key, base_name in [
        ("task, two loops", "task_2_loops_ns", _TWO_LOOPS, "task_1_loop_ns", "one loop"),
        ("cancelled timer, 1,000,000", "cancelled_1m_ns", _FLAT, "cancelled_100k_ns", "100,000"),
        ("fired timer, 1,000,000", "fired_1m_ns", _FLAT, "fired_100k_ns", "100,000"),
        ("queued write, 100,000", "writes_100k_ns", _FLAT, "writes_10k_ns", "10,000"),
    ]:
        ours = Series("scaling", server, key)
        yield Target(what, ours, limit, ours._replace(key=base_key), base_name)


def _against(peer: str, what: str, ours: Series, limit: float) -> Target:
    return Target(what, ours, limit, ours._replace(server=peer), peer)
