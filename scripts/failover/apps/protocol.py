"""The line protocol, for the Python applications."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

HOST, PORT = "127.0.0.1", int(sys.argv[1])
SETTINGS: dict[str, Any] = json.loads(sys.argv[2])
THREADS = 2000

Commands = list[tuple[str, int]]
"""The key and the number of each command in a request."""


def requests() -> Iterator[tuple[str, Commands]]:
    print("ready", flush=True)
    for line in sys.stdin:
        first, operation, *keys = line.split()
        yield operation, [(key, number) for number, key in enumerate(keys, int(first))]
    # Threads may be stuck on a node that is gone.
    os._exit(0)


def answer(commands: Commands, results: Sequence[object]) -> None:
    for (_, number), result in zip(commands, results, strict=True):
        text = result if isinstance(result, int) else f"{type(result).__name__}: {result}"
        line = " ".join(f"{number} {time.time()} {text}".split())
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


def serve(perform: Callable[[str, Commands], Sequence[object]]) -> None:
    """Gives each request a thread."""

    def handle(operation: str, commands: Commands) -> None:
        try:
            results = perform(operation, commands)
        except Exception as error:
            results = [error] * len(commands)
        answer(commands, results)

    pool = ThreadPoolExecutor(THREADS)
    for request in requests():
        pool.submit(handle, *request)
