"""Stalls and slowdowns as the keyspace grows and expires, and latency at a fixed rate."""

import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import quantiles

from ..harness.servers import Server, cpu_seconds
from .figures import Figure, Plan
from .memory import SETTLE_SECONDS
from .systems import (
    RANDOM,
    VALUE,
    System,
    benchmark,
    load,
    load_strings,
    memory_bytes,
    node,
    without_collector,
)

MILLION = 1_000_000
# Among so many, a key is seldom drawn twice.
NAMES = 2_000_000_000
BURST = 16
BURSTS_PER_SECOND = 3000


@contextmanager
def timing() -> Iterator[None]:
    """Keeps this client off the server's CPU."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {1})
    with without_collector():
        yield
    os.sched_setaffinity(0, cpus)


def longest_of_many(command: str, system: System) -> list[float]:
    with node(system, cpu=0) as server:
        options = f"-c 2 -P 64 -n {20 * MILLION} -r {NAMES}"
        return [float(benchmark(server, options, *command.split())["max_latency_ms"])]


def round_trip(server: Server, command: str) -> tuple[float, bytes]:
    start = time.perf_counter()
    reply = server.connection.call(command).text
    return (time.perf_counter() - start) * 1000, reply


def expiring(system: System) -> list[float]:
    with node(system, cpu=0) as server:
        due = int(time.time()) + 12
        load(server, ([b"SET", b"%d" % n, b"v", b"EXAT", b"%d" % due] for n in range(MILLION)))
        time.sleep(due - 0.1 - time.time())
        slowest, keys = 0.0, b"?"
        with timing():
            while keys != b"0" and time.time() < due + 60:
                wait, keys = round_trip(server, "DBSIZE")
                slowest = max(slowest, wait)
        return [slowest]


def at_fixed_rate(system: System) -> list[float]:
    """Each burst is timed from when it was due, so a stall counts against all that it delays."""
    keys = [b"key:%012d" % random.randrange(MILLION) for _ in range(BURST * BURSTS_PER_SECOND * 5)]
    commands = [[b"GET", k] if n % 4 else [b"SET", k, VALUE.encode()] for n, k in enumerate(keys)]
    with node(system, cpu=0) as server:
        load_strings(server, range(MILLION))
        with timing():
            due, waits = time.perf_counter(), []
            for first in range(0, len(commands), BURST):
                due += 1 / BURSTS_PER_SECOND
                while time.perf_counter() < due:
                    pass
                server.connection.pipeline(commands[first : first + BURST])
                waits.append((time.perf_counter() - due) * 1000)
    return [quantiles(waits, n=100)[98]]


def scaling(system: System) -> list[float]:
    """The bytes per key and the CPU time per GET at 10 million keys, over those at one million."""
    sizes, costs = [], []
    with node(system, cpu=0) as server:
        empty = memory_bytes(server)
        for keys in (range(MILLION), range(MILLION, 10 * MILLION)):
            load_strings(server, keys)
            time.sleep(SETTLE_SECONDS)
            sizes.append((memory_bytes(server) - empty) / keys.stop)
            start = cpu_seconds(server.pid)
            benchmark(server, f"-P 32 -n {3 * MILLION} -r {keys.stop}", "GET", f"key:{RANDOM}")
            costs.append(cpu_seconds(server.pid) - start)
    return [sizes[1] / sizes[0], costs[1] / costs[0]]


WAITS: dict[str, Callable[[System], list[float]]] = {
    "Longest of 20M PINGs: the machine's own noise": partial(longest_of_many, "PING"),
    "Longest, growing to 20M keys": partial(longest_of_many, f"SET key:{RANDOM} v"),
    "Longest, growing to 20M keys under one tag": partial(longest_of_many, f"SET {{t}}{RANDOM} v"),
    "Longest, as 1M keys expire in one second": expiring,
    f"p99 at {BURST * BURSTS_PER_SECOND:,} GETs and SETs a second": at_fixed_rate,
}


def run(plan: Plan) -> Iterator[Figure]:
    for name in filter(plan.wants, WAITS):
        [waits] = plan.medians(plan.systems, WAITS[name])
        yield Figure("Waits", name, "{:.2f} ms", waits)
    group = "From 1M keys to 10M"
    if plan.wants(group):
        sizes, costs = plan.medians(plan.systems, scaling)
        yield Figure(group, "Growth of the bytes per key", "{:.2f}×", sizes)
        yield Figure(group, "Growth of the CPU time per GET", "{:.2f}×", costs)
