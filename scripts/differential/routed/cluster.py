"""A router and three shards, which keep switching over and moving the slot that is in use."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from subprocess import CalledProcessError
from threading import Event
from typing import Any

from ...harness.fleet import COORDINATORS, Fleet, address, are_settled, running_fleet
from ...harness.resp import Connection, words
from ...harness.servers import free_ports, wait_until
from ...harness.slots import SLOTS

NODES = 6
CHANGES = ("switchover", "atomic move", "move by keys")
CALLED_OFF = "change called off"
#: For the router and the nodes to hear that a change is over.
AFTERMATH_SECONDS = 0.2
CALM_SECONDS = 0.5
STATUS_ATTEMPTS = 10


def home_of(database: int) -> int:
    return database * 10_125 % SLOTS


class Cluster:
    def __init__(self, fleet: Fleet, port: int) -> None:
        self.port = port
        #: The one whose slot and shard are changed.
        self.database = 1
        self.changes: Counter[str] = Counter()
        self.operator: Future[None] = Future()
        self._fleet = fleet
        #: Rises when a change starts and when it ends, so it is odd during one.
        self._phase = 0

    def now(self) -> int:
        if self.operator.done():
            self.operator.result()
        return self._phase

    def has_changed_since(self, moment: int) -> bool:
        return moment % 2 == 1 or self.now() != moment

    def has_made_every_change(self) -> bool:
        return all(self.changes[change] for change in CHANGES)

    def keep_changing(self, stop: Event) -> None:
        random = Random(0)
        while not stop.wait(CALM_SECONDS):
            change = CHANGES[self._phase // 2 % len(CHANGES)]
            home, shards = home_of(self.database), self._shards()
            owner = next(shard for shard in shards if self._owns(shard, home))
            other = random.choice([shard for shard in shards if shard is not owner])
            self._phase += 1
            mode = "keys" if "keys" in change else "atomic"
            move = f"reshard --slots {home} --to {other['nodes'][0]['address']} --mode {mode}"
            try:
                self._fleet.operate(
                    f"failover --shard {owner['id']}" if change == "switchover" else move
                )
            except CalledProcessError:
                # A busy machine calls a switchover off, and flushes stop a move. Neither may show.
                change = CALLED_OFF
            wait_until(self.is_settled, "the cluster to settle")
            time.sleep(AFTERMATH_SECONDS)
            self._phase += 1
            self.changes[change] += 1
            if self.changes[CALLED_OFF] > 5 + self.changes.total() // 4:
                raise RuntimeError(f"too many changes were called off: {self.changes}")

    def is_settled(self) -> bool:
        return are_settled(self._shards())

    def has_databases(self) -> bool:
        with suppress(ConnectionError), closing(Connection(self.port)) as connection:
            return connection.pipeline([words("SELECT 1")])[0].kind == "+"
        return False

    def _shards(self) -> Any:
        """A node that is deep in a command may take a few attempts."""
        for _ in range(STATUS_ATTEMPTS - 1):
            with suppress(CalledProcessError):
                return self._fleet.operate("status")["shards"]
        return self._fleet.operate("status")["shards"]

    @staticmethod
    def _owns(shard: Any, slot: int) -> bool:
        return any(first <= slot <= last for first, last in shard["slots"])


@contextmanager
def running_cluster(binary: Path, port: int | None) -> Iterator[Cluster]:
    port = port or free_ports(COORDINATORS + NODES + 1)
    with running_fleet(binary, port, NODES) as fleet, ThreadPoolExecutor(1) as pool:
        fleet.create(fleet.nodes)
        cluster, stop = Cluster(fleet, port + COORDINATORS + NODES), Event()
        peers = ",".join(map(address, fleet.coordinators))
        # A debug build on a busy machine takes longer than the usual 10 s for the largest LCS.
        options = f"--port {cluster.port} --coordinators {peers} --hold-timeout 1m"
        fleet.spawn(cluster.port, "router", *options.split())
        wait_until(lambda: cluster.has_databases() and cluster.is_settled(), "the router")
        cluster.operator = pool.submit(cluster.keep_changing, stop)
        try:
            yield cluster
        finally:
            stop.set()
        cluster.operator.result()
