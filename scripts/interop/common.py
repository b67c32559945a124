"""What the checks share."""

import contextlib
import json
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from redis.cluster import RedisCluster

HOST = "127.0.0.1"
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Cluster:
    binary: str
    port: int
    resharded_slots: int = 2000

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def client(self) -> Any:
        return RedisCluster(host=HOST, port=self.port)

    def increment(self) -> Callable[[str], int]:
        increment: Callable[[str], int] = self.client().incr
        return increment

    def slotwise(self, *words: str) -> Any:
        return json.loads(run(self.binary, *words, "--cluster", self.address, "--json"))

    def primaries(self) -> list[dict[str, Any]]:
        return [shard["nodes"][0] for shard in self.slotwise("status")["shards"]]


def run(*command: str, answer: str = "") -> str:
    result = subprocess.run(
        command, input=answer, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r:.500}, got {actual!r:.500}")


@contextlib.contextmanager
def counting(increment: Callable[[str], object], keys: list[str]) -> Iterator[Counter[str]]:
    """Increments the keys in turn meanwhile. Any error, or any lost or doubled write, fails."""
    counts: Counter[str] = Counter()
    done = threading.Event()

    def count() -> None:
        while not done.is_set():
            key = keys[counts.total() % len(keys)]
            counts[key] += 1
            expect((key, increment(key)), (key, counts[key]))

    with ThreadPoolExecutor() as pool:
        counter = pool.submit(count)
        try:
            yield counts
        finally:
            done.set()
        counter.result()
    counts.update(keys)
    expect([increment(key) for key in keys], [counts[key] for key in keys])
