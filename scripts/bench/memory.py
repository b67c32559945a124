"""Growth of the process's proportional set size for each item stored."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ..harness.resp import Argv
from .figures import Figure, Plan
from .systems import System, load, memory_bytes, node

# For allocators to return what loading has freed, and for tables to finish growing.
SETTLE_SECONDS = 2


class Shape(NamedTuple):
    name: str
    items: int
    command: Callable[[int], Argv]


def small_hash(number: int) -> Argv:
    fields = ((b"f%d" % field, b"v%03d" % ((number + field) % 1000)) for field in range(4))
    return [b"HSET", b"user:%07d" % number, *(word for pair in fields for word in pair)]


SHAPES = [
    Shape(
        "1M strings, 16-byte key, 32-byte value",
        1_000_000,
        lambda n: [b"SET", b"key:%012d" % n, b"v" * 32],
    ),
    Shape(
        "1M sessions, 21-byte key, value 1, a TTL",
        1_000_000,
        lambda n: [b"SET", b"session:%013d" % n, b"1", b"EX", b"3600"],
    ),
    Shape(
        "10 sorted sets of 100,000 members of 26 bytes",
        1_000_000,
        lambda n: [
            b"ZADD",
            b"room:%d" % (n % 10),
            b"%d" % (1_700_000_000_000 + n),
            b"person:%019d" % n,
        ],
    ),
    Shape("500,000 hashes of 4 short fields", 500_000, small_hash),
    Shape(
        "One set of 1M members of 16 bytes",
        1_000_000,
        lambda n: [b"SADD", b"set", b"member:%09d" % n],
    ),
]


def measure(shape: Shape, system: System) -> list[float]:
    with node(system) as server:
        before = memory_bytes(server)
        load(server, map(shape.command, range(shape.items)))
        time.sleep(SETTLE_SECONDS)
        return [(memory_bytes(server) - before) / shape.items]


def run(plan: Plan) -> Iterator[Figure]:
    for shape in (shape for shape in SHAPES if plan.wants(shape.name)):
        [sizes] = plan.medians(plan.systems, partial(measure, shape))
        yield Figure("Bytes of memory per item", shape.name, "{:.1f}", sizes)
