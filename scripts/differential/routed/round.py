"""One round: the same connections to the router and to Redis, which take the same turns."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from random import Random

from ...harness.resp import Argv, Connection, Reply, words
from .. import contents
from ..contents import Difference
from ..transcript import reply_differences
from ..values import UNPREDICTABLE_KEY, WRONG_TYPE_KEY
from ..workload import settings
from . import caches
from .cluster import Cluster
from .workload import CHANNELS, WAITS, Workload

WORKERS = 3
#: How long something that travels on another connection may take.
PATIENCE_SECONDS = 3
NULLS = (Reply("null *"), Reply("_"))

Found = Iterator[tuple[str, Difference]]


class Side:
    """The connections to one server."""

    def __init__(self, stack: ExitStack, port: int, database: int, seed: int, mode: str) -> None:
        def connect(protocol: int) -> Connection:
            connection = stack.enter_context(closing(Connection(port)))
            connection.call(f"HELLO {protocol}")
            connection.call(f"SELECT {database}")
            return connection

        self.workers = [connect(2 + (seed + number) % 2) for number in range(WORKERS)]
        for line in ("FLUSHALL", "SCRIPT FLUSH", "CONFIG SET notify-keyspace-events EA"):
            self.workers[0].call(line)
        self.waiter, self.subscriber, self.listener = (connect(2 + seed % 2) for _ in range(3))
        for channel in CHANNELS:
            self.subscriber.call("SUBSCRIBE", channel)
        self.listener.call("PSUBSCRIBE", b"__keyevent@*")
        self.cache = caches.Cache(connect(2), connect(2) if seed % 3 == 0 else None, mode)


def listing(name: str, ours: Sequence[Reply], theirs: Sequence[Reply]) -> Difference:
    return Difference(words(name), Reply("", b"", tuple(ours)), Reply("", b"", tuple(theirs)))


def heard(subscriber: Connection, at_least: int) -> list[Reply]:
    """The messages so far. It waits a little for any that are missing."""
    messages: list[Reply] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        subscriber.send([words("PING")])
        while len((reply := subscriber.receive()).items) > 2:
            messages.append(reply)
        if len(messages) >= at_least or time.monotonic() > deadline:
            return messages
        time.sleep(0.01)


class Round:
    def __init__(self, stack: ExitStack, seed: int, cluster: Cluster, redis_port: int) -> None:
        self.sent = self.broken_watches = 0
        self._random, self._cluster = Random(seed), cluster
        cluster.database = database = 1 + seed // 8 % 15
        self._mode = caches.MODES[seed % len(caches.MODES)]
        self._caches_agreed = cluster.now()
        self._ours, self._theirs = self._sides = [
            Side(stack, port, database, seed, self._mode) for port in (cluster.port, redis_port)
        ]
        self._workload = Workload(self._random, database)
        #: For each worker that may be watching keys, when it began.
        self._watching: dict[int, int] = {}
        self._wait: tuple[list[bytes], list[bytes]] | None = None

    def play(self, length: int) -> Found:
        """Stops at the first turn with a difference, since the data may differ from then on."""
        found = list(self._work(0, [*settings(self._random), [b"SET", WRONG_TYPE_KEY, b"text"]]))
        while self.sent < length and not found:
            turn = self._random.choices((self._send, self._cache, self._block), (6, 3, 1))[0]
            found = list(turn())
        if self._wait and not found:
            found = list(self._block())
        yield from found or self._conclude()

    def _send(self) -> Found:
        units = (self._workload.unit() for _ in range(self._random.choice((1, 3, 10, 40))))
        return self._work(self._random.randrange(WORKERS), [argv for it in units for argv in it])

    def _work(self, worker: int, commands: list[Argv]) -> Found:
        self.sent += len(commands)
        began = self._cluster.now()
        ours = self._ours.workers[worker].pipeline(commands)
        # A change of owner ends a watch. Redis then has to drop the transaction too.
        adapted = list(commands)
        for at, (argv, reply) in enumerate(zip(commands, ours, strict=True)):
            name = argv[0].upper()
            if name == b"WATCH" and reply.kind == "+":
                self._watching.setdefault(worker, began)
            elif name == b"EXEC" and not reply.text.startswith(b"ERR"):
                since = self._watching.pop(worker, None)
                if reply in NULLS and since is not None and self._cluster.has_changed_since(since):
                    adapted[at], ours[at] = [b"DISCARD"], Reply("+", b"OK")
                    self.broken_watches += 1
            elif name in (b"UNWATCH", b"DISCARD") and reply == Reply("+", b"OK"):
                self._watching.pop(worker, None)
        theirs = self._theirs.workers[worker].pipeline(adapted)
        for difference in reply_differences(adapted, ours, theirs):
            # A scan of a slot that is on two nodes takes more than one step.
            is_scan = difference.argv[0] == b"SCAN" and len(difference.ours.items) == 2
            if (
                is_scan
                and difference.ours.items[0].text != b"0"
                and self._cluster.has_changed_since(began)
            ):
                continue
            yield "reply", difference
            return

    def _block(self) -> Found:
        """Starts a wait, which lasts through other turns, or ends it."""
        if not self._wait:
            wait, end = (
                words(line.replace("@", str(self.sent))) for line in self._random.choice(WAITS)
            )
            self._wait, self.sent = (wait, end), self.sent + 1
            for side in self._sides:
                side.waiter.send([wait])
            return
        (wait, end), self._wait = self._wait, None
        yield from self._work(self._random.randrange(WORKERS), [end])
        ours, theirs = (side.waiter.receive() for side in self._sides)
        if ours != theirs:
            yield "wait", Difference(wait, ours, theirs)

    def _cache(self) -> Found:
        yield from self._compare_caches()
        for _ in range(self._random.randint(1, 6)):
            commands, key = caches.action(self._random, self._mode)
            self.sent += len(commands)
            ours, theirs = (side.cache.run(commands, key) for side in self._sides)
            yield from (("cache", it) for it in reply_differences(commands, ours, theirs))
            if commands[0][0] == b"SET":
                yield from self._compare_caches()

    def _compare_caches(self) -> Found:
        """Ours may never keep more than Redis's, and less only after a change."""
        ours, theirs, began = self._ours.cache, self._theirs.cache, self._cluster.now()
        theirs.catch_up()
        ours.catch_up()
        if self._cluster.has_changed_since(self._caches_agreed):
            deadline = time.monotonic() + PATIENCE_SECONDS
            while ours.keys - theirs.keys and time.monotonic() < deadline:
                ours.catch_up()
            theirs.keys &= ours.keys
        self._caches_agreed = began
        if ours.keys != theirs.keys:
            only = (ours.keys - theirs.keys, theirs.keys - ours.keys)
            kept = ([Reply("", key) for key in sorted(keys)] for keys in only)
            yield "cache", listing(f"keys kept in mode '{self._mode}'", *kept)

    def _conclude(self) -> Found:
        yield from self._compare_caches()
        theirs = heard(self._theirs.subscriber, 0)
        if (ours := heard(self._ours.subscriber, len(theirs))) != theirs:
            yield "messages", listing("SUBSCRIBE", ours, theirs)
        # Those of two nodes may overtake each other.
        expected = Counter(heard(self._theirs.listener, 0))
        if (got := Counter(heard(self._ours.listener, expected.total()))) != expected:
            extra, missing = list((got - expected).elements()), list((expected - got).elements())
            yield "notifications", listing("PSUBSCRIBE", extra, missing)
        workers = (side.workers[0] for side in self._sides)
        for difference in contents.differences(next(workers), next(workers), UNPREDICTABLE_KEY):
            yield "data", difference
