"""The failovers and moves of a soak, on a cluster of three shards."""

import os
import signal
import time
from contextlib import suppress
from itertools import count
from random import Random
from subprocess import CalledProcessError
from typing import Any

from ..harness.fleet import Fleet
from ..harness.servers import wait_until
from ..harness.slots import SLOTS, slot_of
from .faults import freeze

SHARDS = 3
LONGEST_SECONDS_PAST_TIMEOUT = 0.9
KINDS = ["kill", "freeze", "switchover", "stop", "atomic move", "move by keys"]


def tags_of(shard: int) -> list[str]:
    """Two hash tags that begin on that shard."""
    tags = (tag for tag in map(str, count()) if slot_of(tag.encode()) * SHARDS // SLOTS == shard)
    return [next(tags), next(tags)]


# The first tag of each shard never moves, so that every shard always has traffic.
FIXED_TAGS, MOVING_TAGS = zip(*map(tags_of, range(SHARDS)), strict=True)
TAGS: list[str] = [*FIXED_TAGS, *MOVING_TAGS]


class Cluster:
    def __init__(self, fleet: Fleet, seed: int) -> None:
        self._fleet, self._random = fleet, Random(seed)
        self._kinds: list[str] = []
        self._shards: list[Any] = []
        self._failure_timeout = fleet.operate("status")["failure_timeout_ms"] / 1000
        self.await_health()

    def await_health(self) -> set[str]:
        """Returns the tags whose primary has changed since the last call."""

        def is_healthy() -> bool:
            # Each look starts a process, which would otherwise take a core from the nodes.
            time.sleep(0.05)
            with suppress(CalledProcessError):
                self._shards = self._fleet.operate("status")["shards"]
                states = {node["state"] for shard in self._shards for node in shard["nodes"]}
                return states == {"serving", "in sync"}
            return False

        before = {tag: self.primary(tag) for tag in TAGS} if self._shards else {}
        wait_until(is_healthy, "every replica to be in sync")
        return {tag for tag, port in before.items() if self.primary(tag) != port}

    def primary(self, tag: str) -> int:
        """Its port, when the cluster was last healthy."""
        return int(self._shard(tag)["nodes"][0]["address"].rpartition(":")[2])

    def disturb(self) -> tuple[str, set[str]]:
        """Causes and heals the next event. Returns its kind, and the tags that were its subject."""
        # Every kind has its turn before any comes again, so that a short run has them all.
        self._kinds = self._kinds or self._random.sample(KINDS, len(KINDS))
        kind, tag = self._kinds.pop(), self._random.choice(FIXED_TAGS)
        if "move" in kind:
            return kind, self._move("atomic" if kind == "atomic move" else "keys")
        if kind == "switchover":
            self._fleet.operate(f"failover --shard {self._shard(tag)['id']}")
        else:
            self._interrupt(kind, self.primary(tag))
        return kind, {other for other in TAGS if self.primary(other) == self.primary(tag)}

    def _shard(self, tag: str) -> Any:
        slot = slot_of(tag.encode())
        return next(it for it in self._shards if any(a <= slot <= b for a, b in it["slots"]))

    def _move(self, mode: str) -> set[str]:
        moving = self._random.sample(MOVING_TAGS, 2)
        others = [tag for tag in FIXED_TAGS if self.primary(tag) != self.primary(moving[0])]
        target = self.primary(self._random.choice(others))
        tags = {tag for tag in moving if self.primary(tag) != target}
        slots = ",".join(str(slot_of(tag.encode())) for tag in sorted(tags))
        self._fleet.operate(f"reshard --slots {slots} --to 127.0.0.1:{target} --mode {mode}")
        return tags

    def _interrupt(self, kind: str, port: int) -> None:
        process = self._fleet.processes[port]
        # Some end before the failure timeout, and the others after the failover.
        seconds = self._random.uniform(0, self._failure_timeout + LONGEST_SECONDS_PAST_TIMEOUT)
        if kind == "freeze":
            freeze(process.pid)
            time.sleep(seconds)
            os.kill(process.pid, signal.SIGCONT)
        else:
            process.send_signal(signal.SIGKILL if kind == "kill" else signal.SIGTERM)
            process.wait()
            time.sleep(seconds)
            self._fleet.revive(port)
