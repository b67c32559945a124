"""What BGSAVE costs while one client pipelines random overwrites as fast as it can."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from ..harness.resp import Argv
from ..harness.servers import Server
from .figures import Figure, Plan
from .systems import load, memory_bytes, node, without_collector

PIPELINE = 32
NOISE = random.Random(1).randbytes(1 << 20)


class Dataset(NamedTuple):
    name: str
    items: int
    # Writes an item; the second number varies its value.
    write: Callable[[int, int], Argv]


DATASETS = [
    Dataset(
        "4M keys of 200 bytes",
        4_000_000,
        lambda n, salt: [
            b"SET",
            b"key:%012d" % n,
            NOISE[salt % 1_000_000 : salt % 1_000_000 + 200],
        ],
    ),
    Dataset(
        "One sorted set of 5M members",
        5_000_000,
        lambda n, salt: [b"ZADD", b"ranking", b"%d" % salt, b"member:%019d" % n],
    ),
]


def is_saving(server: Server) -> bool:
    return server.connection.info("persistence")["rdb_bgsave_in_progress"] == "1"


def save_under_load(server: Server, dataset: Dataset) -> tuple[float, float]:
    """The seconds that the save takes, and those of the slowest round trip."""
    start, slowest, turn = time.perf_counter(), 0.0, 0
    batch: list[Argv] = [[b"BGSAVE"]]
    while True:
        sent = time.perf_counter()
        server.connection.pipeline(batch)
        slowest = max(slowest, time.perf_counter() - sent)
        turn += 1
        if turn % 200 == 0 and not is_saving(server):
            break
        numbers = [int(random.random() * dataset.items) for _ in range(PIPELINE + 1)]
        batch = list(map(dataset.write, numbers, numbers[1:]))
    if server.connection.info("persistence")["rdb_last_bgsave_status"] != "ok":
        raise RuntimeError("the save failed")
    return time.perf_counter() - start, slowest


def extra_memory(server: Server, dataset: Dataset) -> float:
    """Reading a process's memory map delays it, so this has a save of its own."""
    before = peak = memory_bytes(server)
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(save_under_load, server, dataset)
        while not saving.done():
            peak = max(peak, memory_bytes(server))
            time.sleep(0.05)
        saving.result()
    return peak / before - 1


def prepare(server: Server, dataset: Dataset) -> None:
    """Overwrites a share of the items too, so that what that alone costs is not put on the save."""
    load(server, map(dataset.write, range(dataset.items), range(dataset.items)))
    numbers = [random.randrange(dataset.items) for _ in range(dataset.items // 4)]
    load(server, map(dataset.write, numbers, numbers[1:]))


def measure(dataset: Dataset, server: Server) -> list[float]:
    extra, (seconds, slowest) = extra_memory(server, dataset), save_under_load(server, dataset)
    return [extra, slowest * 1000, seconds]


def run(plan: Plan) -> Iterator[Figure]:
    for dataset in (dataset for dataset in DATASETS if plan.wants(dataset.name)):
        with ExitStack() as stack:
            servers = [stack.enter_context(node(system)) for system in plan.systems]
            for server in servers:
                prepare(server, dataset)
            stack.enter_context(without_collector())
            extra, waits, seconds = plan.medians(servers, partial(measure, dataset))
        group = "BGSAVE under random overwrites"
        yield Figure(group, f"{dataset.name}: extra memory", "{:.1%}", extra)
        yield Figure(group, f"{dataset.name}: longest wait", "{:.1f} ms", waits)
        yield Figure(group, f"{dataset.name}: duration", "{:.1f} s", seconds)
