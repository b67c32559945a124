"""What BGSAVE costs while one client pipelines random overwrites as fast as it can."""

import gc
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

from ..harness.resp import Argv
from ..harness.servers import Server
from .systems import System, header, load, memory_bytes, node, row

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


def run(systems: list[System], rounds: int, only: str) -> None:
    header("Data", "System", "Duration", "Extra memory", "Longest wait")
    gc.disable()  # Its pauses would count as the server's.
    for dataset in (dataset for dataset in DATASETS if only in dataset.name):
        for system in systems:
            with node(system) as server:
                load(server, map(dataset.write, range(dataset.items), range(dataset.items)))
                extra = extra_memory(server, dataset)
                runs = [save_under_load(server, dataset) for _ in range(rounds)]
            seconds, slowest = (median(column) for column in zip(*runs, strict=True))
            row(
                dataset.name,
                system.name,
                f"{seconds:.1f} s",
                f"{extra:.1%}",
                f"{slowest * 1000:.1f} ms",
            )
    gc.enable()
