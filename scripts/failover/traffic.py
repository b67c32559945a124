"""The requests that the applications of a soak send during one event."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from .application import Application, Command
from .events import TAGS

PERIOD_SECONDS = 0.015
PATIENCE_SECONDS = 15
LONGEST_BATCH = 8
# Lone commands are the commonest, in applications and here.
OPERATIONS = ["incr", "push"] * 3 + ["script", "pipeline", "multi", "watch"]
# These keep one connection to each node, and send commands in the order in which they were made.
ORDERED_LIBRARIES = {"ioredis", "node-redis"}


@dataclass(frozen=True)
class Request:
    operation: str
    tags: list[str]
    commands: list[Command]


class Traffic:
    """Each application has a counter and a list for each tag, which are new for each event."""

    def __init__(self, application: Application, name: str, seed: int) -> None:
        self.application = application
        self.requests: list[Request] = []
        self.is_ordered = application.client.library in ORDERED_LIBRARIES
        self._name, self._random = name, Random(f"{seed} {name}")

    def send(self) -> None:
        """Starts a request, and often another on the same tag to chase it."""
        tag = self._random.choice(TAGS)
        for operation in self._random.choices(OPERATIONS, k=self._random.randint(1, 2)):
            tags = self._tags(operation, tag)
            kind = "counter" if operation == "incr" else "list"
            keys = [f"{{{tag}}}:{self._name}:{kind}" for tag in tags]
            self.requests.append(
                Request(operation, tags, self.application.request(operation, keys))
            )

    def has_written_everywhere(self, since: float) -> bool:
        recent = (it for it in self.requests if it.commands[0].started > since)
        return {it.tags[0] for it in recent if it.commands[0].reply} == set(TAGS)

    def has_ended(self) -> bool:
        return all(command.ended for it in self.requests for command in it.commands)

    def _tags(self, operation: str, tag: str) -> list[str]:
        size = self._random.randint(2, LONGEST_BATCH)
        coin = self._random.random() < 0.5
        if operation == "pipeline" and not self.is_ordered and coin:
            # Only these libraries split a pipeline between nodes.
            return self._random.choices(TAGS, k=size)
        is_burst = self.is_ordered and operation != "watch" and coin
        return [tag] * (size if is_burst or operation in ("pipeline", "multi") else 1)


@contextmanager
def flowing(traffic: Sequence[Traffic]) -> Iterator[None]:
    """Sends requests from before the block until every application has recovered from it.

    Then it waits for their answers, so that no request belongs to two events.
    """
    done = threading.Event()

    def send() -> None:
        while not done.wait(PERIOD_SECONDS):
            for each in traffic:
                each.send()

    def await_writes() -> None:
        since = time.time()
        while not all(it.has_written_everywhere(since) for it in traffic):
            if sender.done() or time.time() > since + PATIENCE_SECONDS:
                return
            time.sleep(PERIOD_SECONDS)

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send)
        try:
            await_writes()
            yield
            await_writes()
        finally:
            done.set()
        sender.result()
    deadline = time.time() + PATIENCE_SECONDS
    while not all(it.has_ended() for it in traffic) and time.time() < deadline:
        time.sleep(PERIOD_SECONDS)
