"""How long a full sync and a start from an RDB file take, on standalone servers."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from ..harness.servers import Server, running, wait_until
from .figures import Figure, Plan
from .memory import SHAPES
from .systems import System, load


def measure(subject: tuple[System, Server]) -> list[float]:
    system, primary = subject
    keys, snapshot = primary.connection.call("DBSIZE"), primary.save()
    start = time.perf_counter()
    with running(system.program, snapshot) as restarted:
        loading = time.perf_counter() - start
        if restarted.connection.call("DBSIZE") != keys:
            raise RuntimeError(f"{system.name} did not load every key")
    with running(system.program) as replica:
        start, call = time.perf_counter(), replica.connection.pipeline
        replica.connection.call(f"REPLICAOF 127.0.0.1 {primary.port}")
        wait_until(lambda: call([[b"DBSIZE"]]) == [keys], "the sync")
        return [loading, time.perf_counter() - start]


def run(plan: Plan) -> Iterator[Figure]:
    with ExitStack() as stack:
        subjects = [(it, stack.enter_context(running(it.program))) for it in plan.systems]
        for _, server in subjects:
            server.connection.call("CONFIG SET repl-diskless-sync-delay 0")
            for shape in SHAPES:
                load(server, map(shape.command, range(shape.items)))
        loading, syncing = plan.medians(subjects, measure)
    group = "Loading all five of those shapes"
    yield Figure(group, "Start from an RDB file", "{:.2f} s", loading)
    yield Figure(group, "Full sync", "{:.2f} s", syncing)
