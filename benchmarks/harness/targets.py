"""What Nioxide must achieve, as limits on ratios."""

from collections.abc import Iterator
from dataclasses import dataclass

from .results import MEMORY, Series

MIO, URING = "nioxide-mio", "nioxide-uring"
BARE = {MIO: "bare-mio", URING: "bare-uring"}
TOKIO, TOKIO_CHANNEL, NETTY = "tokio", "tokio-channel", "netty-nio"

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


def all_targets() -> list[Target]:
    kinds = (_traffic, _redis, _executor, _scaling)
    return [target for kind in kinds for server in BARE for target in kind(server)]


def _traffic(server: str) -> Iterator[Target]:
    of_tokio = {
        MIO: {"ping": 1.0, "echo": 1.0, "many": 1.0, "framed": 0.75, "http": 1.0, "churn": 1.0},
        URING: {"echo": 0.80, "many": 0.80, "framed": 0.65, "http": 0.90, "churn": 0.90},
    }[server] | {"tls": 1.0, "tls-bulk": 1.0}
    of_bare = dict.fromkeys(["ping", "echo", "many", "bulk"], 1.05)
    for workload in of_bare | of_tokio:
        for peer, limits in [(BARE[server], of_bare), (TOKIO, of_tokio)]:
            if workload in limits:
                yield _against(peer, workload, Series(workload, server), limits[workload])
    yield Target("idle, bytes", Series("idle", server, MEMORY), {MIO: 700, URING: 800}[server])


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
