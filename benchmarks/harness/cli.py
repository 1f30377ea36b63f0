"""Builds Nioxide and its peers, measures them side by side, and says which targets hold."""

import argparse
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from . import build, chart, counting, progress, report, timing
from .results import INSTRUCTIONS, SYSCALLS, Results
from .servers import HAPROXY, NGINX, SERVERS, Server, build_programs, for_all_traffic
from .targets import servers_judged_in
from .verdicts import ENOUGH_ROUNDS
from .workloads import WORKLOADS, Program, Workload


def main() -> int:
    """Fails if a program did. A missed target is a result, and no failure."""
    parser = _parser()
    args = parser.parse_args()
    if missing := counting.missing_tools(args.counts):
        parser.error(f"counting needs {' and '.join(missing)}")
    try:
        results = Results.load(args.saved) if args.saved else Results()
        if args.rounds or args.counts:
            _measure(args, results)
        if args.chart:
            args.chart.write_text(chart.render(results))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit("compare: interrupted")
    print(report.render(results))
    return int(results.has_failures())


def _measure(args: argparse.Namespace, results: Results) -> None:
    servers = _available(args.servers + args.extra)
    workloads = _runnable(args.workloads)
    contestants = {it: _judged(it, servers) if args.judged else servers for it in workloads}
    if not args.no_build:
        build_programs(contestants)
    times = timing.Timing(args.rounds, args.seconds, args.warmup, args.jvm_warmup)
    for workload, chosen in contestants.items():
        if not args.counts:
            timing.measure(workload, chosen, times, results)
        elif workload.steps:
            counting.measure(workload, chosen, args.counts, results)
        # After each workload, so that an interrupted run keeps what it has.
        if args.json:
            results.save(args.json)


def _available(servers: list[Server]) -> list[Server]:
    if any(server.is_jvm for server in servers) and not build.has_netty():
        progress.say("leaving Netty out: it needs `apt install default-jdk-headless libnetty-java`")
        servers = [server for server in servers if not server.is_jvm]
    for name, path, package in [("haproxy", HAPROXY, "haproxy"), ("nginx", NGINX, "nginx-light")]:
        if SERVERS[name] in servers and not path:
            progress.say(f"leaving {name} out: it needs `apt install {package}`")
            servers = [server for server in servers if server.name != name]
    return servers


def _runnable(workloads: list[Workload]) -> list[Workload]:
    others = [workload for workload in workloads if workload.program is not Program.REDIS]
    if others != workloads and not shutil.which("redis-server"):
        progress.say("leaving Redis out: it needs `apt install redis-server`")
        return others
    return workloads


def _judged(workload: Workload, servers: list[Server]) -> list[Server]:
    names = servers_judged_in(workload.name)
    return [server for server in servers if server.name in names or server.name not in SERVERS]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    add = parser.add_argument
    add_selection(parser, "--workloads", WORKLOADS)
    add_selection(parser, "--servers", SERVERS)
    add(
        "--extra",
        type=_extra_server,
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="one more echo server; {addr} in the command becomes its address",
    )
    add(
        "--rounds",
        type=int,
        default=ENOUGH_ROUNDS,
        help="default: %(default)s; 0 only prints --from",
    )
    add("--seconds", type=float, default=0.5, help="measured per round; default: %(default)s")
    add("--warmup", type=float, default=0.15, help="seconds per round; default: %(default)s")
    add("--jvm-warmup", type=float, default=20, help="seconds per workload; default: %(default)s")
    add("--judged", action="store_true", help="only Tokio and the servers that a target names")
    add(
        "--counts",
        action="store_const",
        const=[SYSCALLS, INSTRUCTIONS],
        default=[],
        help="count system calls and instructions, and not time",
    )
    add(
        "--instructions",
        action="store_const",
        const=[INSTRUCTIONS],
        dest="counts",
        help="count only instructions",
    )
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--chart", type=Path, metavar="FILE", help="draw CPU time relative to Tokio, as SVG")
    add("--from", type=Path, dest="saved", metavar="FILE", help="add to saved results")
    add("--no-build", action="store_true", help="use the programs as they were last built")
    return parser


def add_selection(parser: argparse.ArgumentParser, flag: str, known: Mapping[str, object]) -> None:
    choices = ", ".join(known)

    def parse(names: str) -> list[object]:
        try:
            return [known[name] for name in dict.fromkeys(names.split(","))]
        except KeyError as unknown:
            raise argparse.ArgumentTypeError(f"{unknown} is none of {choices}") from None

    default = list(known.values())
    parser.add_argument(flag, type=parse, default=default, metavar="A,B", help=f"of {choices}")


def _extra_server(text: str) -> Server:
    name, _, command = text.partition("=")
    if not command.strip() or name in SERVERS:
        raise argparse.ArgumentTypeError(f"expected NAME=COMMAND with a new name, not {text!r}")
    return for_all_traffic(name, shlex.split(command))
