"""Growth of the process's proportional set size for each item stored."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from ..harness.resp import Argv
from .systems import System, header, load, memory_bytes, node, row

# For allocators to return what loading has freed, and for tables to finish growing.
SETTLE_SECONDS = 2


class Shape(NamedTuple):
    name: str
    payload: int
    items: int
    command: Callable[[int], Argv]


def small_hash(number: int) -> Argv:
    fields = ((b"f%d" % field, b"v%03d" % ((number + field) % 1000)) for field in range(4))
    return [b"HSET", b"user:%07d" % number, *(word for pair in fields for word in pair)]


SHAPES = [
    Shape(
        "1M strings, 16-byte key, 32-byte value",
        48,
        1_000_000,
        lambda n: [b"SET", b"key:%012d" % n, b"v" * 32],
    ),
    Shape(
        "1M sessions, 21-byte key, value `1`, a TTL",
        30,
        1_000_000,
        lambda n: [b"SET", b"session:%013d" % n, b"1", b"EX", b"3600"],
    ),
    Shape(
        "10 sorted sets of 100,000 members of 26 bytes",
        34,
        1_000_000,
        lambda n: [
            b"ZADD",
            b"room:%d" % (n % 10),
            b"%d" % (1_700_000_000_000 + n),
            b"person:%019d" % n,
        ],
    ),
    Shape("500,000 hashes of 4 short fields", 36, 500_000, small_hash),
    Shape(
        "One set of 1M members of 16 bytes",
        16,
        1_000_000,
        lambda n: [b"SADD", b"set", b"member:%09d" % n],
    ),
]


def measure(system: System, shape: Shape) -> float:
    with node(system) as server:
        before = memory_bytes(server)
        load(server, map(shape.command, range(shape.items)))
        time.sleep(SETTLE_SECONDS)
        return (memory_bytes(server) - before) / shape.items


def run(systems: list[System], rounds: int, only: str) -> None:
    header("Shape", "Payload", *(system.name for system in systems), "Against the better peer")
    for shape in (shape for shape in SHAPES if only in shape.name):
        turns = [[measure(system, shape) for system in systems] for _ in range(rounds)]
        ours, *peers = sizes = [median(column) for column in zip(*turns, strict=True)]
        cells = [f"{size:.1f}" for size in sizes]
        row(shape.name, str(shape.payload), *cells, f"{ours / min(peers):.2f}×" if peers else "")
