"""Running the load generator, and the programs that measure themselves."""

import json
import subprocess
import tempfile
from contextlib import suppress

from .build import GENERATOR, UPSTREAMS
from .results import Figures
from .servers import Command
from .workloads import Workload

#: Far above what any program takes. The generator's own waits all have limits.
_PATIENCE = 300


class RunError(Exception):
    """A program gave no figures."""


def run_alone(command: Command) -> Figures:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_PATIENCE, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(str(error)) from error
    return _parse(done.stdout, done.stderr)


def run_under_load(workload: Workload, server: Command, seconds: float, warmup: float) -> Figures:
    return run_alone(
        _generator(workload, server, "--seconds", f"{seconds}", "--warmup", f"{warmup}")
    )


def run_in_steps(workload: Workload, server: Command, steps: int) -> Figures:
    return run_alone(_generator(workload, server, "--steps", f"{steps}"))


class KeptServer:
    """A server that lives through several measurements, and is idle between them."""

    def __init__(self, workload: Workload, server: Command, seconds: float) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115, `close` closes it
        command = _generator(workload, server, "--seconds", f"{seconds}", "--on-demand")
        self._generator = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, text=True
        )

    def measure(self, warmup: float) -> Figures:
        assert self._generator.stdin and self._generator.stdout
        # A generator that has ended has said why in the log.
        with suppress(BrokenPipeError):
            print(warmup, file=self._generator.stdin, flush=True)
        line = self._generator.stdout.readline()
        self._log.seek(0)
        return _parse(line, self._log.read())

    def close(self) -> None:
        self._generator.communicate()
        self._log.close()


def _generator(workload: Workload, server: Command, *flags: str) -> Command:
    program = UPSTREAMS.get(workload.program)
    upstream = ["--upstream", str(program)] if program else []
    return [str(GENERATOR), *workload.load.split(), *upstream, *flags, "--", *server]


def _parse(output: str, log: str) -> Figures:
    try:
        figures: Figures = json.loads(output)
    except json.JSONDecodeError:
        raise RunError(" ".join(log.split())[-400:] or "it ended without a word") from None
    return figures
