"""Applications that write through the router while something happens to the cluster."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ...harness.resp import Argv, Connection, Reply, ReplyError
from ...harness.servers import wait_until
from ...harness.writer import Writer
from ..session import note, require
from .release import Release

KEYS_PER_WRITER = 32
# Leaves the cluster and the control plane some of the processor.
PAUSE_SECONDS = 0.005
# After so many commands a client connects again, with the credentials of that moment.
LIFETIMES = {"lasting": None, "reconnecting": 20}
DURING_A_FAILURE = ("refused", "cut off", "answered -UNKNOWN")


class Client:
    def __init__(self, release: Release, lifetime: int | None) -> None:
        self._release, self._lifetime = release, lifetime
        self._connection: Connection | None = None
        self._calls = itertools.count(1)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def call(self, argv: Argv) -> Reply | None:
        time.sleep(PAUSE_SECONDS)
        if self._lifetime and next(self._calls) % self._lifetime == 0:
            self.close()
        try:
            self._connection = self._connection or self._release.connect(timeout=15)
        except (OSError, ReplyError):
            return Reply("-", b"TRYAGAIN cannot connect")
        try:
            return self._connection.pipeline([argv])[0]
        except OSError:
            self.close()
            return None


class Load:
    """Keeps the writers of all steps, so that each step checks what the earlier ones wrote too."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._writers: list[Writer] = []

    @contextmanager
    def running(self, allow_errors: bool) -> Iterator[None]:
        writers = []
        for kind, lifetime in LIFETIMES.items():
            name = f"{kind}:{len(self._writers)}"
            keys = [f"{name}:{number}".encode() for number in range(KEYS_PER_WRITER)]
            writers.append(Writer(name, partial(Client, self._release, lifetime), keys))
            writers[-1].start()
        self._writers += writers
        await_round(writers)
        yield
        self._release.await_health()
        await_round(writers)
        for writer in writers:
            writer.stop()
        outcomes = sum((writer.outcomes for writer in writers), Counter[str]())
        note(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
        allowed = ("acknowledged", *(DURING_A_FAILURE if allow_errors else ()))
        require(all(it.startswith(allowed) for it in outcomes), "a client met other errors")
        faults = [fault for writer in self._writers for fault in writer.faults()]
        require(not faults, "\n".join(faults))


def await_round(writers: list[Writer]) -> None:
    def acknowledged() -> list[int]:
        return [writer.outcomes["acknowledged"] for writer in writers]

    goals = [count + KEYS_PER_WRITER for count in acknowledged()]
    wait_until(lambda: all(map(int.__ge__, acknowledged(), goals)), "writes", pause=0.1)
