"""Whether a target holds."""

from dataclasses import dataclass
from enum import Enum
from statistics import median

from .results import CPU, INSTRUCTIONS, SYSCALLS, Results, Series
from .targets import BARE, HAPROXY, TOKIO, Target
from .workloads import WORKLOADS, Program

#: The median of fewer rounds of a time is too unsteady for a verdict.
ENOUGH_ROUNDS = 15
#: Batches differ a little from run to run, and with them the waits per message.
_SAME_SYSCALLS = 0.01


class Outcome(Enum):
    HOLDS = "holds"
    HOLDS_BY_COUNTS = "holds: within the noise, and the counts decide for it"
    UNDECIDED = "UNDECIDED: within the noise, so run --counts"
    MISSED_BY_COUNTS = "MISSED: within the noise, but the counts decide against it"
    MISSED = "MISSED"


@dataclass(frozen=True)
class Verdict:
    #: The median of the rounds' ratios, or of the figure itself for a target with no base.
    measured: float
    #: The lowest and the highest of the single rounds.
    spread: tuple[float, float]
    outcome: Outcome
    #: Whether it rests on too few rounds of CPU time.
    is_provisional: bool


def judge(target: Target, results: Results) -> Verdict | None:
    """`None` if either side was not measured."""
    ours = results.values(target.ours)
    base = results.values(target.base) if target.base else [1.0] * len(ours)
    if not ours or not base:
        return None
    by_round = [mine / theirs for mine, theirs in zip(ours, base, strict=False)]
    measured = median(by_round)
    if measured <= target.limit:
        outcome = Outcome.HOLDS
    elif min(by_round) <= target.limit and _has_tie_break(target):
        outcome = _by_counts(target.ours, results)
    else:
        outcome = Outcome.MISSED
    is_provisional = target.ours.key == CPU and len(by_round) < ENOUGH_ROUNDS
    return Verdict(measured, (min(by_round), max(by_round)), outcome, is_provisional)


def _has_tie_break(target: Target) -> bool:
    """Only CPU per message, against a peer, has one."""
    against_peer = target.base is not None and target.base.server != target.ours.server
    return against_peer and target.ours.key == CPU


def _by_counts(ours: Series, results: Results) -> Outcome:
    program = WORKLOADS[ours.workload].program
    rival = HAPROXY if program in (Program.PROXY, Program.GATEWAY) else TOKIO
    leanest = BARE[ours.server] if program in (Program.ECHO, Program.FRAMED) else rival
    for key, peer, slack in [
        (SYSCALLS, leanest, _SAME_SYSCALLS),
        (INSTRUCTIONS, rival, 0),
    ]:
        mine, theirs = (results.count(Series(ours.workload, it, key)) for it in (ours.server, peer))
        if mine is None or theirs is None:
            return Outcome.UNDECIDED
        if mine > theirs + slack:
            return Outcome.MISSED_BY_COUNTS
    return Outcome.HOLDS_BY_COUNTS
