"""Who is measured. In a command, `{addr}` becomes the address to listen on."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import build
from .build import BENCHMARKS, BINARIES, CLASSPATH, EXAMPLES
from .workloads import Program, Workload

Command = list[str]

EXAMPLE_OF = {
    Program.ECHO: "echo_server",
    Program.FRAMED: "framed_echo",
    Program.LINES: "line_server",
    Program.RESP: "redis_server",
    Program.HTTP: "http_server",
    Program.PLAINTEXT: "plaintext_server",
    Program.WEBSOCKET: "websocket_echo",
    Program.TLS: "tls_echo",
    Program.UDP: "udp_echo",
    Program.CHAT: "chat_server",
    Program.PROXY: "tcp_proxy",
    Program.GATEWAY: "http_proxy",
}


@dataclass(frozen=True)
class Server:
    name: str
    programs: dict[Program, Command]
    is_jvm: bool = False
    #: The workloads of its programs that it is not set up for.
    sits_out: tuple[str, ...] = ()

    def command_for(self, workload: Workload) -> Command | None:
        """`None` if it sits the workload out."""
        if (self.is_jvm and not workload.with_jvm) or workload.name in self.sits_out:
            return None
        return self.programs.get(workload.program)


def for_all_traffic(name: str, command: Command) -> Server:
    """A server with one command. If that only echoes bytes, it takes frames without a codec."""
    return Server(name, {Program.ECHO: command, Program.FRAMED: command})


def build_programs(contestants: dict[Workload, list[Server]]) -> None:
    """Builds what these servers need for their workloads, and no more."""
    entries = [
        (server, workload) for workload, servers in contestants.items() for server in servers
    ]
    paths = {Path(word) for server, it in entries for word in server.command_for(it) or []}
    paths |= {build.UPSTREAMS[it.program] for it in contestants if it.program in build.UPSTREAMS}
    paths.add(build.GENERATOR)
    build.binaries(sorted(path.name for path in paths if path.parent == BINARIES))
    if examples := sorted(path.name for path in paths if path.parent == EXAMPLES):
        build.examples(examples)
    if any(server.is_jvm for server, _ in entries):
        build.netty()


def _under_redis_load(server: Command) -> Command:
    return [sys.executable, "-I", str(Path(__file__).with_name("redis_load.py")), *server]


def _binary(name: str, *arguments: str) -> Command:
    return [str(BINARIES / name), *arguments]


def _nioxide(name: str, backend: str) -> Server:
    flags = ["--backend", backend]
    served = {
        program: [str(EXAMPLES / example), "{addr}", "--threads", "1", *flags]
        for program, example in EXAMPLE_OF.items()
    }
    for program in build.UPSTREAMS:
        served[program] += ["--upstream", "{upstream}"]
    measured = {
        Program.REDIS: _under_redis_load(served[Program.RESP]),
        Program.SENDS: _binary("nioxide-sends", *flags),
        Program.EXECUTOR: _binary("nioxide-exec", *flags),
        Program.SCALING: _binary("nioxide-scale", *flags),
    }
    return Server(name, served | measured)


def _java(*arguments: str) -> Command:
    return ["java", "-XX:+UseSerialGC", "-Xms1g", "-Xmx1g", "-cp", CLASSPATH, *arguments]


#: Debian installs them outside an ordinary user's path.
HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
_PEERS = BENCHMARKS / "peers"
_HAPROXY = {
    program: [HAPROXY or "haproxy", "-db", "-f", str(_PEERS / file)]
    for program, file in {Program.PROXY: "haproxy.cfg", Program.GATEWAY: "haproxy-http.cfg"}.items()
}
_NGINX = [str(_PEERS / "nginx"), NGINX or "nginx", str(build.NGINX_FILES), "{addr}", "{upstream}"]
_REDIS = ["redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--save", ""]

SERVERS = {
    server.name: server
    for server in [
        _nioxide("nioxide-mio", "nio"),
        _nioxide("nioxide-uring", "uring"),
        for_all_traffic("bare-mio", _binary("mio-echo", "{addr}")),
        for_all_traffic("bare-uring", _binary("uring-echo", "{addr}")),
        Server("bare-udp", {Program.UDP: _binary("bare-udp", "{addr}")}),
        Server(
            "tokio",
            {
                Program.ECHO: _binary("tokio-echo", "{addr}"),
                Program.FRAMED: _binary("tokio-framed", "{addr}"),
                Program.LINES: _binary("tokio-echo", "{addr}", "--lines"),
                Program.RESP: _binary("tokio-echo", "{addr}", "--redis"),
                Program.UDP: _binary("tokio-udp", "{addr}"),
                Program.CHAT: _binary("tokio-chat", "{addr}"),
                Program.HTTP: _binary("tokio-http", "{addr}"),
                Program.TLS: _binary("tokio-tls", "{addr}"),
                Program.EXECUTOR: _binary("tokio-exec"),
            },
        ),
        Server("tokio-channel", {Program.EXECUTOR: _binary("tokio-exec", "--channel")}),
        Server("monoio", {Program.ECHO: _binary("monoio-echo", "{addr}")}),
        Server("compio", {Program.ECHO: _binary("compio-echo", "{addr}")}),
        *(
            Server(name, {Program.PLAINTEXT: _binary(f"{name}-http", "{addr}")})
            for name in ("hyper", "minihttp")
        ),
        *(
            Server(name, {Program.WEBSOCKET: _binary(f"{name}-echo", "{addr}")})
            for name in ("fastwebsockets", "tungstenite")
        ),
        Server("haproxy", _HAPROXY, sits_out=("gateway-idle",)),
        Server("nginx", {Program.GATEWAY: _NGINX}, sits_out=("gateway-idle",)),
        Server("redis", {Program.REDIS: _under_redis_load(_REDIS)}),
        Server(
            "netty-nio",
            {
                Program.ECHO: _java("Echo", "{addr}"),
                Program.FRAMED: _java("Echo", "{addr}", "--framed"),
                Program.EXECUTOR: _java("Exec"),
            },
            is_jvm=True,
        ),
    ]
}
