"""What is happening, on standard error, so that standard output holds only the tables."""

import sys
import time

_STARTED = time.monotonic()


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"[{minutes:2}:{seconds:02}] {message}", file=sys.stderr, flush=True)
