"""Clients that append numbers to lists, and check afterwards what became of each."""

import binascii
import itertools
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from ..harness.resp import Argv, Connection, Reply

SLOTS = 16384
MOST_REDIRECTIONS = 16
# These say that the command did not run.
REFUSALS = (b"TRYAGAIN", b"CLUSTERDOWN", b"LOADING")


def slot_of(key: bytes) -> int:
    return binascii.crc_hqx(key, 0) % SLOTS


def keys_in(slots: range, prefix: str, count: int) -> list[bytes]:
    names = (f"{prefix}:{number}".encode() for number in itertools.count())
    return list(itertools.islice((name for name in names if slot_of(name) in slots), count))


class Client:
    """Follows redirections, and never sends again what may have run."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = itertools.cycle(seeds)
        self._owners: dict[bytes, int] = {}
        self._connections: dict[int, Connection] = {}

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def call(self, argv: Argv) -> Reply | None:
        """`None` if it is unknown whether the command ran."""
        key, is_asking = argv[1], False
        port = self._owners.get(key) or next(self._seeds)
        for _ in range(MOST_REDIRECTIONS):
            try:
                if port not in self._connections:
                    self._connections[port] = Connection(port)
                reply = self._connections[port].pipeline([[b"ASKING"]] * is_asking + [argv])[-1]
            except ConnectionRefusedError:
                port, is_asking = next(self._seeds), False
                continue
            except OSError:
                if connection := self._connections.pop(port, None):
                    connection.close()
                self._owners.pop(key, None)
                return None
            if reply.kind != "-" or not reply.text.startswith((b"MOVED", b"ASK")):
                return reply
            port, is_asking = int(reply.text.rpartition(b":")[2]), reply.text.startswith(b"ASK")
            if not is_asking:
                self._owners[key] = port
        return Reply("-", b"TRYAGAIN no node took the command")


class Writer(threading.Thread):
    """The only one that writes to its keys, so each list must be in the order of its writes."""

    def __init__(self, name: str, seeds: Sequence[int], keys: Sequence[bytes]) -> None:
        super().__init__(name=name, daemon=True)
        self._seeds = seeds
        self._acknowledged: dict[bytes, list[int]] = {key: [] for key in keys}
        self._unknown: set[int] = set()
        self._is_stopping = threading.Event()
        self.outcomes: Counter[str] = Counter()
        self.rounds = 0

    def run(self) -> None:
        numbers = itertools.count()
        with closing(Client(self._seeds)) as client:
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
            self.outcomes["refused"] += 1
        else:
            self._unknown.add(number)
            self.outcomes[f"answered {reply}" if reply else "cut off"] += 1
        time.sleep(0.01)

    def stop(self) -> None:
        self._is_stopping.set()
        self.join()

    def faults(self) -> list[str]:
        found = []
        with closing(Client(self._seeds)) as client:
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
