"""What is measured."""

from dataclasses import dataclass
from enum import Enum, auto


class Program(Enum):
    """The kinds of program that a contestant may bring."""

    ECHO = auto()
    FRAMED = auto()
    LINES = auto()
    RESP = auto()
    HTTP = auto()
    PLAINTEXT = auto()
    WEBSOCKET = auto()
    TLS = auto()
    UDP = auto()
    CHAT = auto()
    PROXY = auto()
    GATEWAY = auto()
    REDIS = auto()
    EXECUTOR = auto()
    SCALING = auto()
    SENDS = auto()


@dataclass(frozen=True)
class Workload:
    name: str
    program: Program
    #: The load generator's arguments. Without any, the program measures itself.
    load: str = ""
    #: A JVM's warm-up is long, so it sits out what only Nioxide is judged on.
    with_jvm: bool = True
    #: How many turns share a second. Each must serve every connection several times.
    turns: int = 12
    #: How many batches each client sends when instructions are counted. With none, they are not.
    steps: int = 0

    @property
    def is_timed(self) -> bool:
        """Whether its figure is the server's CPU time per message."""
        return self.load.startswith(("echo", "churn", "fanout", "udp"))


_SMALL = "echo --connections 256 --size 64"
_LARGE = "echo --connections 16 --size 65536"
_PIPELINED = "echo --connections 64 --size 64"
_DEEP_HTTP = f"{_PIPELINED} --depth 16"

WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("ping", Program.ECHO, "echo --connections 1 --size 64", steps=3000),
        Workload("echo", Program.ECHO, _SMALL, steps=100),
        Workload("many", Program.ECHO, "echo --connections 4000 --size 64", turns=3, steps=30),
        Workload("bulk", Program.ECHO, _LARGE, steps=200),
        Workload("framed", Program.FRAMED, f"{_PIPELINED} --depth 32 --protocol framed", steps=50),
        Workload("lines", Program.LINES, f"{_PIPELINED} --depth 32 --protocol lines", steps=50),
        # The generator's message is a SET and a GET, which count as two.
        Workload("resp", Program.RESP, f"{_PIPELINED} --depth 16 --protocol redis", steps=30),
        Workload("http", Program.HTTP, f"{_SMALL} --protocol http", steps=30),
        Workload("http-deep", Program.HTTP, f"{_DEEP_HTTP} --protocol http", steps=10),
        Workload("plaintext", Program.PLAINTEXT, f"{_SMALL} --protocol plaintext", steps=30),
        Workload(
            "plaintext-deep", Program.PLAINTEXT, f"{_DEEP_HTTP} --protocol plaintext", steps=30
        ),
        Workload("ws", Program.WEBSOCKET, f"{_SMALL} --protocol websocket", steps=100),
        Workload(
            "ws-deep", Program.WEBSOCKET, f"{_PIPELINED} --depth 32 --protocol websocket", steps=50
        ),
        Workload(
            "ws-bulk",
            Program.WEBSOCKET,
            "echo --connections 32 --size 16384 --protocol websocket",
            steps=100,
        ),
        Workload("tls", Program.TLS, f"{_SMALL} --tls", turns=6, steps=100),
        Workload("tls-bulk", Program.TLS, f"{_LARGE} --tls", steps=30),
        Workload("churn", Program.ECHO, "churn --connections 32 --size 64", steps=200),
        Workload("udp", Program.UDP, "udp --connections 4 --size 64 --depth 16", steps=300),
        Workload(
            "fanout",
            Program.CHAT,
            "fanout --connections 1000 --size 64 --depth 8 --protocol lines",
            turns=6,
            steps=30,
        ),
        Workload("proxy", Program.PROXY, _SMALL, turns=6, steps=100),
        Workload("proxy-bulk", Program.PROXY, _LARGE, turns=6, steps=200),
        Workload("gateway", Program.GATEWAY, f"{_SMALL} --protocol plaintext", turns=6, steps=30),
        Workload("gateway-idle", Program.GATEWAY, "idle --connections 10000 --protocol plaintext"),
        # A JVM's resident memory follows its collector, and says nothing of a connection.
        Workload("idle", Program.ECHO, "idle --connections 10000 --size 1024", with_jvm=False),
        Workload(
            "ws-idle",
            Program.WEBSOCKET,
            "idle --connections 10000 --size 1024 --protocol websocket",
        ),
        Workload("sends", Program.SENDS),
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
