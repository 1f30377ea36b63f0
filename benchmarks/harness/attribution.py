"""Which source files a program's instructions belong to, inlined or not."""

import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

#: Makes callgrind write one plain line for each instruction.
CALLGRIND_FLAGS = "--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no"


@dataclass
class Profile:
    """One run. Addresses are those of the program itself, and not of its libraries."""

    total: int = 0
    own: Counter[int] = field(default_factory=Counter)
    #: What ran below each call, by its address and its target's, which is 0 in a library.
    calls: Counter[tuple[int, int]] = field(default_factory=Counter)

    def cost_of(self, addresses: set[int], *, with_callees: bool) -> int:
        leaving = (
            n for (at, to), n in self.calls.items() if at in addresses and to not in addresses
        )
        return sum(self.own[at] for at in addresses) + (sum(leaving) if with_callees else 0)


def parse(lines: Iterable[str], program: Path) -> Profile:
    profile = Profile()
    is_in_program, callee_is_in_program, target = False, None, None
    for line in map(str.rstrip, lines):
        key, _, value = line.partition("=")
        if line.startswith("summary:"):
            profile.total = int(line.split()[1])
        elif key == "ob":
            is_in_program = Path(value) == program
        elif key == "cob":
            callee_is_in_program = Path(value) == program
        elif key == "calls":
            target = 0 if callee_is_in_program is False else int(value.split()[1], 0)
        elif line.startswith("0x"):
            address, count = (int(word, 0) for word in [*line.split(), "0"][:2])
            if is_in_program and target is None:
                profile.own[address] += count
            elif is_in_program and target is not None:
                profile.calls[address, target] += count
            callee_is_in_program, target = None, None
    return profile


def sources(addresses: Iterable[int], program: Path, project: Path) -> dict[int, str]:
    """For each address, the innermost file of `project` among the functions inlined there."""
    listing = subprocess.run(
        ["addr2line", "--addresses", "--inlines", f"--exe={program}"],
        input="".join(f"{address:#x}\n" for address in addresses),
        capture_output=True,
        text=True,
        check=True,
    )
    found: dict[int, str] = {}
    address = 0
    for line in listing.stdout.splitlines():
        if line.startswith("0x"):
            address = int(line, 16)
        elif (file := Path(line.rpartition(":")[0])).is_relative_to(project):
            found.setdefault(address, str(file.relative_to(project)))
    return found
