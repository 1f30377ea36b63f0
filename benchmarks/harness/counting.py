"""System calls and user-space instructions per message, which need no quiet machine.

A server runs twice under a tool, for few steps of the generator and for more. The difference of the
two totals leaves out its start, its end and the opening of connections.
"""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import progress
from .programs import RunError, run_in_steps
from .results import INSTRUCTIONS, SYSCALLS, Results
from .servers import Command, Server
from .workloads import Workload

#: Enough to fill the pools and grow the tables.
_WARMUP_STEPS = 3


@dataclass(frozen=True)
class _Tool:
    #: Goes before the server's command, which must stay the generator's own child.
    prefix: str
    #: Finds the total in the file that the tool writes.
    total: str


_TOOLS = {
    SYSCALLS: _Tool("strace -D -f -c -U calls,name -o {file}", r"(\d+) total"),
    INSTRUCTIONS: _Tool(
        # It follows the script that becomes nginx. The last process to end leaves its total.
        "valgrind -q --trace-children=yes --tool=cachegrind --cache-sim=no"
        " --cachegrind-out-file={file}",
        r"summary: (\d+)",
    ),
}


def missing_tools(keys: list[str]) -> list[str]:
    names = (_TOOLS[key].prefix.split()[0] for key in keys)
    return [name for name in names if not shutil.which(name)]


def measure(workload: Workload, servers: list[Server], keys: list[str], results: Results) -> None:
    counts = results.counts.setdefault(workload.name, {})
    for server in servers:
        command = server.command_for(workload)
        if not command or server.is_jvm:
            continue
        try:
            figures = {key: _per_message(_TOOLS[key], workload, command) for key in keys}
            counts.setdefault(server.name, {}).update(figures)
            outcome = ", ".join(f"{value:,.2f} {key}" for key, value in figures.items())
        except RunError as error:
            results.failures.setdefault(workload.name, {})[server.name] = f"counting: {error}"
            outcome = f"FAILED: {error}"
        progress.say(f"{workload.name} {server.name}: {outcome}")


def _per_message(tool: _Tool, workload: Workload, server: Command) -> float:
    few, low = _totals(tool, workload, server, _WARMUP_STEPS)
    many, high = _totals(tool, workload, server, _WARMUP_STEPS + workload.steps)
    return (high - low) / (many - few)


def _totals(tool: _Tool, workload: Workload, server: Command, steps: int) -> tuple[float, float]:
    """The messages of one run, and the tool's total."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "counts")
        prefix = [word.format(file=file) for word in tool.prefix.split()]
        figures = run_in_steps(workload, prefix + server, steps)
        total = re.search(tool.total, file.read_text() if file.exists() else "")
    if not total:
        raise RunError(f"{prefix[0]} wrote no total")
    return figures["messages"], float(total[1])
