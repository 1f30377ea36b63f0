"""Where the programs are, and how they are built."""

import os
import shutil
import subprocess
from pathlib import Path

from . import progress
from .workloads import Program

BENCHMARKS = Path(__file__).resolve().parent.parent
PROJECT = BENCHMARKS.parent


def _target_of(workspace: Path) -> Path:
    return Path(os.environ.get("CARGO_TARGET_DIR", workspace / "target")).resolve()


BINARIES = _target_of(BENCHMARKS) / "release"
GENERATOR = BINARIES / "load"
#: What each kind of proxy relays to.
UPSTREAMS = {Program.PROXY: BINARIES / "mio-echo", Program.GATEWAY: BINARIES / "minihttp-http"}
EXAMPLES = _target_of(PROJECT) / "release" / "examples"
_WITH_LINE_TABLES = _target_of(PROJECT) / "line-tables"
EXAMPLES_WITH_LINE_TABLES = _WITH_LINE_TABLES / "release" / "examples"
CLASSES = _target_of(BENCHMARKS) / "netty"
NGINX_FILES = _target_of(BENCHMARKS) / "nginx"

#: The programs of the package `rivals`, each with the feature that it needs.
_RIVALS = {
    "compio-echo": "compio",
    "fastwebsockets-echo": "fastwebsockets",
    "hyper-http": "hyper",
    "minihttp-http": "minihttp",
    "monoio-echo": "monoio",
    "tungstenite-echo": "tungstenite",
}

_NETTY_MODULES = ["common", "buffer", "resolver", "transport", "codec"]
JARS = [
    Path(f"/usr/share/java/{name}.jar")
    for name in [*(f"netty-{module}" for module in _NETTY_MODULES), "jctools-core"]
]
CLASSPATH = os.pathsep.join(map(str, [CLASSES, *JARS]))


def has_netty() -> bool:
    return shutil.which("javac") is not None and all(jar.exists() for jar in JARS)


def benchmarks() -> None:
    progress.say("building the load generator and the peers")
    _cargo_build(BENCHMARKS)


def binaries(names: list[str]) -> None:
    """Only these of the benchmarks' programs."""
    progress.say(f"building {', '.join(names)}")
    _cargo_build(BENCHMARKS, *(f"--bin={name}" for name in names if name not in _RIVALS))
    for name in names:
        if feature := _RIVALS.get(name):
            _cargo_build(BENCHMARKS, "--package=rivals", f"--features={feature}", f"--bin={name}")


def examples(names: list[str]) -> None:
    progress.say(f"building {', '.join(names)}")
    _cargo_build(PROJECT, "--package=nioxide-examples", *(f"--example={name}" for name in names))


def example_with_line_tables(name: str) -> None:
    """The same code as `examples` builds, in a folder of its own."""
    progress.say(f"building {name} with line tables")
    line_tables = '--config=profile.release.debug="line-tables-only"'
    flags = ["--package=nioxide-examples", f"--example={name}", line_tables]
    _cargo_build(PROJECT, *flags, folder=_WITH_LINE_TABLES)


def netty() -> None:
    progress.say("building the Netty peers")
    sources = sorted(BENCHMARKS.glob("peers/netty/*.java"))
    subprocess.run(["javac", "-nowarn", "-cp", CLASSPATH, "-d", CLASSES, *sources], check=True)


def _cargo_build(workspace: Path, *arguments: str, folder: Path | None = None) -> None:
    cargo = os.environ.get("CARGO", "cargo")
    target = f"--target-dir={folder or _target_of(workspace)}"
    subprocess.run([cargo, "build", "--release", target, *arguments], cwd=workspace, check=True)
