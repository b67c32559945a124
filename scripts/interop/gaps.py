"""Measures the gap that stock cluster clients see when a primary fails, as a Markdown table.

It needs the packages that `run` installs: PYTHONPATH=target/interop python3 -m scripts.interop.gaps
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from redis import RedisCluster, RedisError

from ..harness.servers import wait_until
from .common import HOST

LONGEST_SECONDS = 10
ROUNDS = 3
# The key `a` is on the third shard, so the clients' seed stays up.
VICTIM = "node-3"
FAULTS = [(signal.SIGKILL, "200ms"), (signal.SIGKILL, "never"), (signal.SIGSTOP, "never")]
CLIENTS: list[tuple[str, dict[str, Any]]] = [
    ("redis-py", {}),
    ("redis-py", {"socket_timeout": 0.5, "topology_refresh_min_interval": 0.05}),
    ("ioredis", {}),
    ("ioredis", {"redisOptions": {"socketTimeout": 500}, "slotsRefreshTimeout": 200}),
    ("node-redis", {}),
    (
        "node-redis",
        {
            "topologyRefreshOnReconnectionAttemptStrategy": 50,
            "commandOptions": {"timeout": 200},
        },
    ),
]


def python_attempts(port: int, options: dict[str, Any]) -> Iterator[bool]:
    client = RedisCluster(host=HOST, port=port, **options)
    while True:
        try:
            yield bool(client.incr("a"))
        except RedisError:
            yield False
        time.sleep(0.005)


@contextmanager
def process(*command: str, directory: str) -> Iterator[Iterator[str]]:
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield iter(child.stdout or [])
        finally:
            child.terminate()
            child.wait()


def gap(
    binary: str, port: int, client: tuple[str, dict[str, Any]], fault: tuple[int, str]
) -> float:
    """The longest time without a successful command, in seconds."""
    (name, options), successes, done = client, [], threading.Event()
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        up = [binary, "up", "--port", str(port), "--restart-after", fault[1]]
        next(line for line in stack.enter_context(process(*up, directory=home)) if "Ready" in line)
        attempts = python_attempts(port, options)
        if name != "redis-py":
            script = [str(Path(__file__).with_name("gap.js")), binary, str(port), name]
            node = process("node", *script, json.dumps(options), directory=home)
            attempts = (line == "ok\n" for line in stack.enter_context(node))

        def record() -> None:
            for succeeded in attempts:
                if done.is_set():
                    return
                if succeeded:
                    successes.append(time.monotonic())

        stack.callback(done.set)
        threading.Thread(target=record, daemon=True).start()
        wait_until(lambda: len(successes) > 50, name)
        os.kill(int(Path(home, "slotwise-data", VICTIM, "pid").read_text()), fault[0])
        enough, end = len(successes) + 20, time.monotonic() + LONGEST_SECONDS
        wait_until(lambda: len(successes) > enough or time.monotonic() > end, name)
        return max(later - earlier for earlier, later in pairwise([*successes, time.monotonic()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--port", type=int, default=7001)
    arguments = parser.parse_args()
    binary = str(arguments.slotwise.resolve())
    print("| Client | Settings | Killed and restarted | Killed | Frozen |\n|---|---|--:|--:|--:|")
    for client in CLIENTS:
        cells = [client[0], f"`{json.dumps(client[1])}`" if client[1] else "default"]
        for fault in FAULTS:
            seconds = median(gap(binary, arguments.port, client, fault) for _ in range(ROUNDS))
            cells.append(f"{seconds:.2f} s" if seconds < LONGEST_SECONDS else "over 10 s")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
