"""Measures a cluster that changes its shape. Linux only.

grow    3 shards to 6 and back, in both modes, under a counting client.
atomic  One atomic move of 2,000 slots under that client, beside Redis and Valkey.
hash    How long other slots wait while one large hash moves.
many    The idle CPU time of many nodes, and ten primaries killed at once.
"""

import argparse
import contextlib
import functools
import itertools
import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..harness.fleet import address, running_fleet
from ..harness.resp import Argv, Connection, Reply, words
from ..harness.servers import cpu_seconds
from ..harness.slots import SLOTS, slot_of
from .clusters import NODES, owner, peer_cluster, slotwise_cluster, wait_for
from .systems import without_collector

MOVED_SLOTS = 2000
MODES = ["atomic", "keys"]
VALUE = b"v" * 100
MOST_REDIRECTIONS = 5
VICTIMS = 10


class Client:
    """Follows redirections, and retries nothing else."""

    def __init__(self, seed: int) -> None:
        self.node = functools.cache(Connection)
        self.owners = [seed] * SLOTS
        for first, last, primary, *_ in (
            run.items for run in self.node(seed).call("CLUSTER SLOTS").items
        ):
            for slot in range(int(first.text), int(last.text) + 1):
                self.owners[slot] = int(primary.items[1].text)

    def call(self, argv: Argv) -> Reply:
        slot = slot_of(argv[1])
        port, commands = self.owners[slot], [argv]
        for _ in range(MOST_REDIRECTIONS):
            reply = self.node(port).pipeline(commands)[-1]
            if not reply.text.startswith((b"MOVED ", b"ASK ")):
                break
            port, commands = int(reply.text.rpartition(b":")[2]), [[b"ASKING"], argv]
            if reply.text.startswith(b"MOVED "):
                self.owners[slot], commands = port, [argv]
        return reply

    def pipeline(self, commands: Iterable[Argv]) -> Iterator[Reply]:
        """In no particular order, and only while no slot moves."""
        remaining = iter(commands)
        while batch := list(itertools.islice(remaining, 1000)):
            by_node = defaultdict(list)
            for argv in batch:
                by_node[self.owners[slot_of(argv[1])]].append(argv)
            for port, share in by_node.items():
                yield from self.node(port).pipeline(share)

    def load(self, commands: Iterable[Argv]) -> None:
        for reply in self.pipeline(commands):
            if reply.kind == "-":
                raise RuntimeError(str(reply))

    def fill(self, keys: int) -> None:
        self.load([b"SET", b"key:%d" % number, VALUE] for number in range(keys))

    def missing(self, keys: int) -> int:
        replies = self.pipeline([b"GET", b"key:%d" % number] for number in range(keys))
        return sum(reply.text != VALUE for reply in replies)


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[bytes] = Counter()
        self.errors = self.lost = self.doubled = 0
        self.longest_ms = self.seconds = 0.0

    def compare(self, key: bytes, stored: int) -> None:
        self.lost += max(self.counts[key] - stored, 0)
        self.doubled += max(stored - self.counts[key], 0)
        self.counts[key] = stored


@contextlib.contextmanager
def counting(seed: int, avoided_slot: int | None = None) -> Iterator[Tally]:
    """Increments 1,000 counters in turn, one request at a time, and times the body."""
    keys = [key for number in range(1000) if slot_of(key := b"count:%d" % number) != avoided_slot]
    client, tally, done = Client(seed), Tally(), threading.Event()
    client.load([b"SET", key, b"0"] for key in keys)

    def count() -> None:
        for key in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(keys)):
            start = time.perf_counter()
            reply = client.call([b"INCR", key])
            tally.longest_ms = max(tally.longest_ms, (time.perf_counter() - start) * 1000)
            if reply.kind == ":":
                tally.counts[key] += 1
                tally.compare(key, int(reply.text))
            else:
                tally.errors += 1

    with without_collector(), ThreadPoolExecutor() as pool:
        counter, start = pool.submit(count), time.perf_counter()
        try:
            yield tally
            tally.seconds = time.perf_counter() - start
        finally:
            done.set()
        counter.result()
    for key in keys:
        tally.compare(key, int(client.call([b"GET", key]).text or 0))


def header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---{'|--:' * (len(titles) - 1)}|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def grow(options: argparse.Namespace) -> None:
    header("Change", "Time", "Writes", "Errors", "Lost", "Doubled", "Keys missing", "Longest wait")
    for mode in MODES:
        with running_fleet(options.slotwise, options.port, 2 * NODES) as fleet:
            seed, new = fleet.nodes[0], " ".join(map(address, fleet.nodes[NODES:]))
            fleet.create(fleet.nodes[:NODES])
            Client(seed).fill(options.keys)
            steps = {"3 to 6": f"add-node --replicas 1 {new}", "6 to 3": f"remove-node {new}"}
            for name, command in steps.items():
                with counting(seed) as tally:
                    fleet.operate(f"{command} --mode {mode}")
                row(
                    f"{name} shards, {mode}",
                    f"{tally.seconds:.1f} s",
                    f"{tally.counts.total():,}",
                    tally.errors,
                    tally.lost,
                    tally.doubled,
                    Client(seed).missing(options.keys),
                    f"{tally.longest_ms:.1f} ms",
                )


@contextlib.contextmanager
def filled(name: str, options: argparse.Namespace, keys: int) -> Iterator[Client]:
    """A fresh cluster of the system with that name, in which nobody saves to disk."""
    binary = getattr(options, name.lower()).absolute()
    with (slotwise_cluster if name == "Slotwise" else peer_cluster)(binary, options.port):
        client = Client(options.port)
        for port in range(options.port, options.port + NODES):
            client.node(port).call("CONFIG SET save", b"")
        client.fill(keys)
        yield client


def one_atomic_move(name: str, options: argparse.Namespace) -> Tally:
    """Until the source and the target both name the new owner."""
    with filled(name, options, options.atomic_keys) as client:
        last = MOVED_SLOTS - 1
        to = client.owners[SLOTS // 2]
        source, target = client.node(client.owners[0]), client.node(to)
        target_id = target.call("CLUSTER MYID").text.decode()
        with counting(options.port) as tally:
            if name == "Valkey":
                source.call(f"CLUSTER MIGRATESLOTS SLOTSRANGE 0 {last} NODE {target_id}")
            else:
                target.call(f"CLUSTER MIGRATION IMPORT 0 {last}")
            wait_for("the move", lambda: owner(source, last) == owner(target, last) == to)
        return tally


def atomic(options: argparse.Namespace) -> None:
    names = [name for name in ["Slotwise", "Redis", "Valkey"] if getattr(options, name.lower())]
    turns = [[one_atomic_move(name, options) for name in names] for _ in range(options.rounds)]
    header("Atomic move", "Median time", "Median longest wait", "Errors", "Lost or doubled")
    for name, runs in zip(names, zip(*turns, strict=True), strict=True):
        row(
            name,
            f"{statistics.median(run.seconds for run in runs):.3f} s",
            f"{statistics.median(run.longest_ms for run in runs):.1f} ms",
            sum(run.errors for run in runs),
            sum(run.lost + run.doubled for run in runs),
        )


def large_hash(options: argparse.Namespace) -> None:
    header(f"A hash of {options.fields:,} fields", "Time", "Longest wait of other slots")
    with running_fleet(options.slotwise, options.port, 4) as fleet:
        fleet.create(fleet.nodes)
        seed, key = fleet.nodes[0], b"b"
        client = Client(seed)
        for first in range(0, options.fields, 500):
            numbers = range(first, min(first + 500, options.fields))
            pairs = " ".join(f"field:{number} {number}" for number in numbers)
            client.load([[b"HSET", key, *words(pairs)]])
        with counting(seed, slot_of(key)) as tally:
            time.sleep(1)
        row("at rest", f"{tally.seconds:.1f} s", f"{tally.longest_ms:.1f} ms")
        for mode, to in zip(MODES, [fleet.nodes[1], seed], strict=True):
            with counting(seed, slot_of(key)) as tally:
                fleet.operate(f"reshard --slots {slot_of(key)} --to {address(to)} --mode {mode}")
            if int(Client(seed).call([b"HLEN", key]).text) != options.fields or tally.errors:
                raise RuntimeError("fields were lost, or the client saw errors")
            row(mode, f"{tally.seconds:.1f} s", f"{tally.longest_ms:.1f} ms")


def many(options: argparse.Namespace) -> None:
    with running_fleet(options.slotwise, options.port, options.nodes) as fleet:
        fleet.create(fleet.nodes)
        # Until every node has stored the topology.
        time.sleep(5)
        before = {port: cpu_seconds(process.pid) for port, process in fleet.processes.items()}
        time.sleep(options.idle_seconds)
        percent = {
            port: (cpu_seconds(fleet.processes[port].pid) - spent) * 100 / options.idle_seconds
            for port, spent in before.items()
        }
        header(f"{options.nodes} idle nodes", "Mean share of a core", "Highest")
        for name, ports in [("Nodes", fleet.nodes), ("Coordinators", fleet.coordinators)]:
            shares = [percent[port] for port in ports]
            row(name, f"{statistics.mean(shares):.2f}%", f"{max(shares):.2f}%")

        client = Client(fleet.nodes[-1])
        victims, witness = sorted(set(client.owners))[:VICTIMS], client.node(fleet.nodes[-1])
        keys = (b"%d" % number for number in range(100_000))
        waiting = {port: key for key in keys if (port := client.owners[slot_of(key)]) in victims}

        def all_take_writes() -> bool:
            for victim, key in list(waiting.items()):
                [reply] = witness.pipeline([[b"INCR", key]])
                if reply.text.startswith(b"MOVED "):
                    if (heir := int(reply.text.rpartition(b":")[2])) == victim:
                        continue
                    [reply] = client.node(heir).pipeline([[b"INCR", key]])
                if reply.kind == ":":
                    del waiting[victim]
            return not waiting

        start = time.perf_counter()
        for victim in victims:
            fleet.processes[victim].kill()
        wait_for("the new primaries", all_take_writes)
        outage_ms = (time.perf_counter() - start) * 1000
        print(
            f"\n{len(victims)} primaries killed at once: all take writes after {outage_ms:.0f} ms"
        )


SUITES = {"grow": grow, "atomic": atomic, "hash": large_hash, "many": many}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, help="redis-server, with redis-cli beside it")
    parser.add_argument("--valkey", type=Path, help="valkey-server, with valkey-cli beside it")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--keys", type=int, default=3_000_000, help="for grow")
    parser.add_argument("--atomic-keys", type=int, default=600_000, help="an eighth of them move")
    parser.add_argument("--rounds", type=int, default=3, help="for atomic")
    parser.add_argument("--fields", type=int, default=3_000_000, help="for hash")
    parser.add_argument("--nodes", type=int, default=100, help="for many; half are replicas")
    parser.add_argument("--idle-seconds", type=int, default=20, help="for many")
    parser.add_argument("--port", type=int, default=7001)
    options = parser.parse_args()
    for suite in options.suites:
        SUITES[suite](options)


if __name__ == "__main__":
    main()
