"""What is measured."""

from dataclasses import dataclass
from enum import Enum, auto


class Program(Enum):
    """The kinds of program that a contestant may bring."""

    ECHO = auto()
    FRAMED = auto()
    HTTP = auto()
    TLS = auto()
    REDIS = auto()
    EXECUTOR = auto()
    SCALING = auto()


@dataclass(frozen=True)
class Workload:
    name: str
    program: Program
    #: The load generator's arguments. Without any, the program measures itself.
    load: str = ""
    #: A JVM's warm-up is long, so it sits out what only Nioxide is judged on.
    with_jvm: bool = True
    #: How many turns share a round's time. Each must serve every connection several times.
    turns: int = 12

    @property
    def is_timed(self) -> bool:
        """Whether its figure is the server's CPU time per message."""
        return self.load.startswith(("echo", "http", "churn"))


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("ping", Program.ECHO, "echo --connections 1 --size 64"),
        Workload("echo", Program.ECHO, "echo --connections 256 --size 64"),
        Workload("many", Program.ECHO, "echo --connections 4000 --size 64", turns=3),
        Workload("bulk", Program.ECHO, "echo --connections 16 --size 65536"),
        Workload("framed", Program.FRAMED, "echo --connections 64 --size 64 --depth 32 --framed"),
        Workload("http", Program.HTTP, "http --connections 256"),
        Workload("tls", Program.TLS, "echo --connections 256 --size 64 --tls", turns=6),
        Workload("tls-bulk", Program.TLS, "echo --connections 16 --size 65536 --tls"),
        Workload("churn", Program.ECHO, "churn --connections 32 --size 64"),
        # A JVM's resident memory follows its collector, and says nothing of a connection.
        Workload("idle", Program.ECHO, "idle --connections 10000 --size 1024", with_jvm=False),
        Workload("redis", Program.REDIS),
        Workload("executor", Program.EXECUTOR),
        Workload("scaling", Program.SCALING),
        *(
            Workload(
                f"echo-{count}",
                Program.ECHO,
                f"echo --connections {count} --size 64",
                with_jvm=False,
                turns=1,
            )
            for count in (1500, 15000)
        ),
    ]
}
