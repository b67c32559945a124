"""What the Python applications share; ../application.py has the terms."""

import os
import sys
import time
from collections.abc import Callable

SERVICE = "mymaster"
SENTINELS = [
    (host, int(port))
    for host, _, port in (it.partition(":") for it in os.environ.get("SENTINELS", "").split(","))
    if host
]
PATIENCE_SECONDS = 10


def record(step: int, part: str) -> None:
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{step} {part}\n")


def expect(read: Callable[[], object], expected: object) -> None:
    """Under Sentinel a read may go to a replica, which may have to catch up first."""
    deadline = time.monotonic() + (PATIENCE_SECONDS if SENTINELS else 0)
    while (actual := read()) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"expected {expected!r}, got {actual!r}")
        time.sleep(0.01)


def serve(step: Callable[[int, int | None], None], *interruptions: type[Exception]) -> None:
    """Calls `step` with its number, and with that of the last step that succeeded."""
    previous = None
    for number in map(int, sys.stdin):
        try:
            step(number, previous)
        except interruptions as error:
            print(repr(error), file=sys.stderr)
            print("interrupted", flush=True)
        else:
            previous = number
            print("ok", flush=True)
