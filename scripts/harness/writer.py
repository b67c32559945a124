"""A client that appends numbers to lists, and checks afterwards what became of each."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Protocol

from .resp import Argv, Reply

# These say that the command did not run.
REFUSALS = (b"TRYAGAIN", b"CLUSTERDOWN", b"LOADING", b"NOREPLICAS")


class Caller(Protocol):
    def call(self, argv: Argv) -> Reply | None:
        """`None` if it is unknown whether the command ran."""

    def close(self) -> None: ...


class Writer(threading.Thread):
    """The only one that writes to its keys, so each list must be in the order of its writes."""

    def __init__(self, name: str, connect: Callable[[], Caller], keys: Sequence[bytes]) -> None:
        super().__init__(name=name, daemon=True)
        self._connect = connect
        self._acknowledged: dict[bytes, list[int]] = {key: [] for key in keys}
        self._unknown: set[int] = set()
        self._is_stopping = threading.Event()
        self.outcomes: Counter[str] = Counter()
        self.rounds = 0

    def run(self) -> None:
        numbers = itertools.count()
        with closing(self._connect()) as client:
            while not self._is_stopping.is_set():
                for key, number in zip(self._acknowledged, numbers, strict=False):
                    self._record(key, number, client.call([b"RPUSH", key, b"%d" % number]))
                self.rounds += 1

    def _record(self, key: bytes, number: int, reply: Reply | None) -> None:
        if reply and reply.kind == ":":
            self._acknowledged[key].append(number)
            self.outcomes["acknowledged"] += 1
            return
        if reply and reply.text.startswith(REFUSALS):
            self.outcomes[f"refused with {reply.text.split()[0].decode()}"] += 1
        else:
            self._unknown.add(number)
            self.outcomes[f"answered {reply}" if reply else "cut off"] += 1
        time.sleep(0.01)

    def stop(self) -> None:
        self._is_stopping.set()
        self.join()

    def faults(self) -> list[str]:
        found = []
        with closing(self._connect()) as client:
            for key, acknowledged in self._acknowledged.items():
                reply = client.call([b"LRANGE", key, b"0", b"-1"])
                if not reply or reply.kind != "*":
                    found.append(f"{key.decode()} cannot be read: {reply}")
                    continue
                stored = [int(item.text) for item in reply.items]
                if lost := set(acknowledged) - set(stored):
                    found.append(f"{key.decode()} lost {len(lost)} acknowledged writes")
                elif [number for number in stored if number not in self._unknown] != acknowledged:
                    found.append(f"{key.decode()} holds writes twice, out of order or refused")
        return found
