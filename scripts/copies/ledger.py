"""Transactions whose times are known, by which a copy shows which moment it is of."""

import itertools
import threading
import time
from contextlib import closing, suppress

from ..harness.resp import Connection, Reply, ReplyError, words
from ..harness.slots import slot_of

#: The mixed drill moves these slots, and leaves this database alone.
MOVING_SLOTS = 16
DATABASE = 2


def tag_in(slot: int) -> str:
    return next(tag for n in itertools.count() if slot_of((tag := f"t{n}").encode()) == slot)


class Ledger(threading.Thread):
    """Each transaction writes its time into four keys of one account, and replaces one of them."""

    def __init__(self, router_port: int) -> None:
        super().__init__(daemon=True)
        self._port = router_port
        tags = [*map(tag_in, range(MOVING_SLOTS)), *(f"other{n}" for n in range(16))]
        #: For each account, when each transaction was sent and answered, in microseconds.
        self._acknowledged: dict[str, list[tuple[int, int]]] = {tag: [] for tag in tags}
        self.is_stopping = threading.Event()

    def run(self) -> None:
        while not self.is_stopping.is_set():
            with (
                suppress(OSError, ReplyError),
                closing(Connection(self._port, timeout=20)) as client,
            ):
                client.call(f"SELECT {DATABASE}")
                for tag in itertools.cycle(self._acknowledged):
                    if self.is_stopping.wait(0.002):
                        return
                    self._write(client, tag)
            time.sleep(0.1)

    def _write(self, client: Connection, tag: str) -> None:
        now, key = time.time_ns() // 1000, f"{{{tag}}}"
        lines = (
            f"MULTI;SET {key}string {now};HSET {key}hash at {now};DEL {key}set;SADD {key}set {now};"
            f"LPUSH {key}list {now};LTRIM {key}list 0 4;EXEC"
        )
        reply = client.pipeline([words(line) for line in lines.split(";")])[-1]
        if reply.kind == "*":
            self._acknowledged[tag].append((now, time.time_ns() // 1000))

    def has_begun(self) -> bool:
        return all(self._acknowledged.values())

    def judge(self, copy: Connection, moment: float) -> float:
        """Fails if a transaction is cut or from after `moment`.

        Returns for how many seconds the oldest one that is missing had been acknowledged by then.
        """
        copy.call(f"SELECT {DATABASE}")
        until, behind = int(moment * 1e6), 0
        for tag, acknowledged in self._acknowledged.items():
            reads = "GET {0}string;HGET {0}hash at;SMEMBERS {0}set;LINDEX {0}list 0"
            replies = copy.pipeline([words(it) for it in reads.format(f"{{{tag}}}").split(";")])
            times = {only(reply) for reply in replies}
            if len(times) != 1 or None in times:
                raise ValueError(f"account {tag} is torn or missing: {list(map(str, replies))}")
            written = int(times.pop() or b"")
            if written > until:
                raise ValueError(f"account {tag} has a write from after the moment")
            missing = (answered for sent, answered in acknowledged if sent > written)
            behind = max(behind, until - next(missing, until))
        copy.call("SELECT 0")
        return behind / 1e6


def only(reply: Reply) -> bytes | None:
    if reply.kind == "*":
        return reply.items[0].text if len(reply.items) == 1 else None
    return reply.text if reply.kind == "$" else None
