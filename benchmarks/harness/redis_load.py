"""Starts a Redis-like server on loopback, runs redis-benchmark against it, prints one JSON line.

Its arguments are the server's command, in which `{addr}` and `{port}` say where to listen.
"""

import csv
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

_PATIENCE = 60
#: By the depth of the pipeline, so that each run takes about a second.
_REQUESTS = {1: 60_000, 16: 600_000}


def main(command: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.format(addr=f"127.0.0.1:{port}", port=port) for word in command]
    figures: dict[str, float] = {}
    with subprocess.Popen(["taskset", "-c", "0", *words], stdout=subprocess.DEVNULL) as server:
        try:
            _await_listening(port)
            for depth, requests in _REQUESTS.items():
                before = _cpu_ns(server.pid)
                rates = _requests_per_second(port, depth, requests)
                used = _cpu_ns(server.pid) - before
                figures |= {f"{test.lower()}_p{depth}_per_s": rate for test, rate in rates.items()}
                figures[f"p{depth}_server_ns"] = used / requests / len(rates)
        finally:
            server.kill()
    print(json.dumps(figures))


def _await_listening(port: int) -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), _PATIENCE).close()
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _requests_per_second(port: int, depth: int, requests: int) -> dict[str, float]:
    flags = f"-h 127.0.0.1 -p {port} -t set,get -r 10000 -P {depth} -n {requests} --csv".split()
    command = ["taskset", "-c", "1", "redis-benchmark", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE, check=True)
    return {row["test"]: float(row["rps"]) for row in csv.DictReader(done.stdout.splitlines())}


def _cpu_ns(process: int) -> int:
    threads = Path(f"/proc/{process}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


if __name__ == "__main__":
    main(sys.argv[1:])
