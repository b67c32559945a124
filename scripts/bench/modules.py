"""Measures JSON documents and Bloom filters beside Redis with its modules. Linux only.

Speed is per second of the server's CPU time, with 50 connections. Memory is the growth of
`used_memory`. The waits are Slotwise's alone, for values of 50 MB beside a hash of that size.
"""

import argparse
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from random import Random

from ..harness.fleet import Fleet, address, running_fleet
from ..harness.resp import Argv, Connection, words
from ..harness.servers import Server, cpu_seconds, wait_until
from . import documents, report
from .documents import Kind
from .everyday.traffic import Traffic, Workload
from .figures import Figure, Plan
from .systems import System, load, node, without_collector

PIPELINES = (16, 1)
SECONDS = 0.4
FILTERS, FILTER_CAPACITY = 100, 100_000
#: In the slot below, which the first shard has at the start.
KEY, SLOT = b"b", 3300
EVENTS = ("saved", "moved atomically", "moved key by key", "deleted")


@cache
def data_set(kind: Kind) -> list[Argv]:
    return [[b"JSON.SET", b"doc:%d" % n, b"$", kind.text(n)] for n in range(kind.copies)]


def title(kind: Kind) -> str:
    return f"{kind.name} of {len(kind.text(0)):,} bytes"


def workloads() -> Iterator[tuple[str, str, Iterable[Argv]]]:
    """Each has a name, a command and its data."""
    for kind in documents.RECORDS:
        key, data = f"doc:<any:{kind.copies}>", data_set(kind)
        yield f"JSON.GET, {title(kind)}", f"JSON.GET {key} $", data
        yield f"JSON.GET of a field, {kind.name}", f"JSON.GET {key} {kind.field}", data
        # The numbers differ in their widths, so many writes change the document's size.
        write = f"JSON.SET {key} {kind.field} <skewed:100000>"
        yield f"JSON.SET of a field, {kind.name}", write, data
    filters = [words(f"BF.RESERVE seen:{n} 0.01 {FILTER_CAPACITY}") for n in range(FILTERS)]
    # Half of the items that are asked for are there.
    items = [b"item:%d" % n for n in range(10_000)]
    filled = filters + [[b"BF.MADD", b"seen:%d" % n, *items] for n in range(FILTERS)]
    yield "BF.ADD", f"BF.ADD seen:<any:{FILTERS}> item:<serial>", filters
    yield "BF.EXISTS", f"BF.EXISTS seen:<any:{FILTERS}> item:<any:{2 * len(items)}>", filled


def rates(traffic: Traffic) -> list[float]:
    def rate(pipeline: int) -> float:
        start = cpu_seconds(traffic.server.pid)
        return traffic.run(pipeline, SECONDS) / (cpu_seconds(traffic.server.pid) - start) / 1000

    return list(map(rate, PIPELINES))


def speed(plan: Plan) -> Iterator[Figure]:
    with ExitStack() as stack:
        servers = [stack.enter_context(node(system, cpu=0)) for system in plan.systems]
        for name, command, data in (it for it in workloads() if plan.wants(it[0])):
            for server in servers:
                load(server, [words("FLUSHALL SYNC"), *data])
            turns = [Traffic(server, Workload(name, {command: 1})) for server in servers]
            for pipeline, values in zip(PIPELINES, plan.medians(turns, rates), strict=True):
                yield Figure(f"Pipeline {pipeline}", name, "{:,.0f}k", values, more_is_better=True)


def bytes_each(kind: Kind, system: System) -> float:
    def used(server: Server) -> int:
        return int(server.connection.info("memory")["used_memory"])

    with node(system) as server:
        before = used(server)
        # One at a time, so that the client's buffers do not grow.
        for command in data_set(kind):
            load(server, [command])
        return (used(server) - before) / kind.copies


def memory(plan: Plan) -> Iterator[Figure]:
    for kind in (kind for kind in documents.KINDS if plan.wants(kind.name)):
        sizes = [bytes_each(kind, system) for system in plan.systems]
        yield Figure("Bytes of memory per document", title(kind), "{:,.0f}", sizes)


def large_values(size: int) -> dict[str, list[Argv]]:
    """The commands that make each value."""
    pairs = [(b"field:%010d" % n, b"v%033d" % n) for n in range(size // 50)]
    batches = [pairs[at : at + 1000] for at in range(0, len(pairs), 1000)]
    orders = [documents.compact(documents.order(Random(n))) for n in range(100)]

    def merge(batch: list[tuple[bytes, bytes]]) -> Argv:
        return [b"JSON.MERGE", KEY, b"$", b"{%b}" % b",".join(b'"%b":"%b"' % it for it in batch)]

    return {
        "Hash": [[b"HSET", KEY, *(word for pair in it for word in pair)] for it in batches],
        "Document, one wide object": list(map(merge, batches)),
        "Document, an array of orders": [
            [b"JSON.SET", KEY, b"$", b"[]"],
            *[[b"JSON.ARRAPPEND", KEY, b"$", *orders]] * (size // sum(map(len, orders))),
        ],
        # An error rate of 1% takes about eleven bits an item.
        "Bloom filter": [
            [b"BF.RESERVE", KEY, b"0.01", b"%d" % (size * 8 // 11)],
            *([b"BF.MADD", KEY, *(name for name, _ in it)] for it in batches),
        ],
    }


def longest_wait(ports: list[int], action: Callable[[], object]) -> float:
    """In milliseconds, of a client that pings each node in turn meanwhile."""
    done = threading.Event()

    def ping() -> float:
        with ExitStack() as stack:
            clients, longest = [stack.enter_context(closing(Connection(it))) for it in ports], 0.0
            while not done.is_set():
                for client in clients:
                    sent = time.perf_counter()
                    client.call("PING")
                    longest = max(longest, time.perf_counter() - sent)
                time.sleep(0.0002)
            return longest * 1000

    with ThreadPoolExecutor(1) as pool:
        pinging = pool.submit(ping)
        try:
            time.sleep(0.05)
            action()
            # What the action left behind is freed in this time.
            time.sleep(0.3)
        finally:
            done.set()
        return pinging.result()


def waits_for(fleet: Fleet, commands: list[Argv]) -> list[float]:
    first, second = (shard["nodes"][0] for shard in fleet.operate("status")["shards"])
    with closing(Connection(int(first["address"].split(":")[1]))) as owner:
        for command in commands:
            owner.call("", *command)

        def save() -> None:
            owner.call("BGSAVE")
            wait_until(lambda: owner.info("persistence")["rdb_bgsave_in_progress"] == "0", "a save")

        def delete() -> None:
            if owner.call("DEL", KEY).text != b"1":
                raise RuntimeError("the value was lost")

        there, back = (
            partial(fleet.operate, f"reshard --slots {SLOT} --to {to['id']} --mode {mode}")
            for to, mode in [(second, "atomic"), (first, "keys")]
        )
        return [longest_wait(fleet.nodes, action) for action in (save, there, back, delete)]


def waits(plan: Plan, binary: Path, port: int, size: int) -> None:
    values = large_values(size)
    with running_fleet(binary, port, 2) as fleet, without_collector():
        fleet.operate(f"create {' '.join(map(address, fleet.nodes))} --replicas 0")
        by_event = plan.medians(list(values.values()), partial(waits_for, fleet))
    print(f"| Longest wait while it is | {' | '.join(EVENTS)} |")
    for name, row in zip(values, zip(*by_event, strict=True), strict=True):
        print(f"| {name} | {' | '.join(f'{wait:.1f} ms' for wait in row)} |")


def main() -> None:
    suites = ["speed", "memory", "waits"]
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench.modules", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, required=True, help="redis-server")
    parser.add_argument("--json", type=Path, required=True, help="an optimised RedisJSON")
    parser.add_argument("--bloom", type=Path, required=True, help="an optimised RedisBloom")
    parser.add_argument("--suites", nargs="*", choices=suites, default=suites)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--only", default="", help="only the rows whose names contain this")
    parser.add_argument("--megabytes", type=int, default=50, help="of the values that are moved")
    parser.add_argument("--port", type=int, default=7001)
    options = parser.parse_args()

    loads = (("--loadmodule", str(it.absolute())) for it in (options.json, options.bloom))
    ours = System("Slotwise", (str(options.slotwise.absolute()), "node"))
    theirs = System("Redis", sum(loads, (str(options.redis.absolute()),)))
    plan = Plan([ours, theirs], options.rounds, options.only)
    for name, suite in [("speed", speed), ("memory", memory)]:
        for figure in suite(plan) if name in options.suites else ():
            print(f"{figure.group}: {report.row(figure)}", flush=True)
    if "waits" in options.suites:
        waits(plan, options.slotwise, options.port, options.megabytes * 1_000_000)


if __name__ == "__main__":
    main()
