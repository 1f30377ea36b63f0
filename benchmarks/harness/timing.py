"""Interleaved rounds of one workload."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from . import progress
from .programs import KeptServer, RunError, run_alone, run_under_load
from .results import CPU, MEMORY, Figures, Results
from .servers import Command, Server
from .workloads import Workload


@dataclass(frozen=True)
class Timing:
    rounds: int
    seconds: float
    warmup: float
    jvm_warmup: float


def measure(workload: Workload, servers: list[Server], timing: Timing, results: Results) -> None:
    """Replaces the workload's rounds: figures of different runs do not compare."""
    rounds = results.rounds[workload.name] = {}
    failures = results.failures[workload.name] = {}
    # Memory hardly varies, and needs a fresh process each time.
    count = 1 if workload.load and not workload.is_timed else timing.rounds
    with ExitStack() as stack:
        meters = [
            (server.name, _meter(workload, server, command, timing, stack))
            for server in servers
            if (command := server.command_for(workload))
        ]
        for number in range(1, count + 1):
            # Every other round runs backwards, so that drift favours nobody.
            for name, meter in meters if number % 2 else reversed(meters):
                if name in failures:
                    continue
                try:
                    figures = meter()
                    rounds.setdefault(name, []).append(figures)
                    outcome = _headline(figures)
                except RunError as error:
                    rounds.pop(name, None)
                    failures[name] = str(error)
                    outcome = f"FAILED: {error}"
                progress.say(f"{workload.name} {number}/{count} {name}: {outcome}")


def _meter(
    workload: Workload, server: Server, command: Command, timing: Timing, stack: ExitStack
) -> Callable[[], Figures]:
    if not workload.load:
        return lambda: run_alone(command)
    if not server.is_jvm:
        return lambda: run_under_load(workload, command, timing.seconds, timing.warmup)

    def rounds_of_one_jvm() -> Iterator[Figures]:
        # It starts in its first round, so as not to run beside another server's.
        progress.say(f"{workload.name} {server.name}: warming up for {timing.jvm_warmup:g} s")
        kept = stack.enter_context(closing(KeptServer(workload, command, timing.seconds)))
        yield kept.measure(timing.jvm_warmup)
        while True:
            yield kept.measure(timing.warmup)

    return rounds_of_one_jvm().__next__


def _headline(figures: Figures) -> str:
    keys = [key for key in (CPU, MEMORY) if key in figures] or list(figures)
    return ", ".join(f"{key} {figures[key]:,.{0 if figures[key] >= 10 else 2}f}" for key in keys)
