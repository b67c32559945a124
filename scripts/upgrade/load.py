"""A cluster client for the writers, and keys for them in given slots."""

import itertools
from collections.abc import Sequence

from ..harness.resp import Argv, Connection, Reply
from ..harness.slots import slot_of

MOST_REDIRECTIONS = 16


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
