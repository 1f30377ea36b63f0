"""System calls and user-space instructions per message, which need no quiet machine.

A server runs twice under a tool, briefly and for longer. The difference of the two totals leaves
out its start, its end and the opening of connections.
"""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import progress
from .programs import RunError, run_under_load
from .results import Results
from .servers import Command, Server
from .workloads import Workload

SYSCALLS = "syscalls"
INSTRUCTIONS = "instructions"

_SECONDS = (1.0, 3.0)


@dataclass(frozen=True)
class _Tool:
    #: Goes before the server's command, which must stay the generator's own child.
    prefix: str
    #: Finds the total in the file that the tool writes.
    total: str


_TOOLS = {
    SYSCALLS: _Tool("strace -D -f -c -U calls,name -o {file}", r"(\d+) total"),
    INSTRUCTIONS: _Tool(
        "valgrind -q --tool=callgrind --callgrind-out-file={file}", r"summary: (\d+)"
    ),
}


def missing_tools() -> list[str]:
    names = (tool.prefix.split()[0] for tool in _TOOLS.values())
    return [name for name in names if not shutil.which(name)]


def measure(workload: Workload, servers: list[Server], results: Results) -> None:
    counts = results.counts.setdefault(workload.name, {})
    for server in servers:
        command = server.command_for(workload)
        if not command or server.is_jvm:
            continue
        try:
            figures = {key: _per_message(tool, workload, command) for key, tool in _TOOLS.items()}
            counts[server.name] = figures
            outcome = ", ".join(f"{value:,.2f} {key}" for key, value in figures.items())
        except RunError as error:
            results.failures.setdefault(workload.name, {})[server.name] = f"counting: {error}"
            outcome = f"FAILED: {error}"
        progress.say(f"{workload.name} {server.name}: {outcome}")


def _per_message(tool: _Tool, workload: Workload, server: Command) -> float:
    (few, low), (many, high) = (_totals(tool, workload, server, seconds) for seconds in _SECONDS)
    if many <= few:
        raise RunError("the longer run echoed no more than the shorter")
    return (high - low) / (many - few)


def _totals(
    tool: _Tool, workload: Workload, server: Command, seconds: float
) -> tuple[float, float]:
    """The messages of one run, and the tool's total."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "counts")
        prefix = [word.format(file=file) for word in tool.prefix.split()]
        figures = run_under_load(workload, prefix + server, seconds, warmup=0)
        total = re.search(tool.total, file.read_text() if file.exists() else "")
    if not total:
        raise RunError(f"{prefix[0]} wrote no total")
    return figures["messages"], float(total[1])
