"""Starts a cluster on the released commit, and replaces one process at a time under load.

Slots move both ways, in each mode, while the versions are mixed. It fails if any acknowledged
write is missing at the end.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from ..harness import release
from ..harness.fleet import COORDINATORS, Fleet, address, running_fleet
from ..harness.resp import Connection
from ..harness.servers import free_ports, wait_until
from ..harness.slots import SLOTS
from ..harness.writer import Writer
from .load import Client, keys_in

NODES = 6
MOVED = range(100)
# Large enough to travel in pieces.
LARGE = keys_in(MOVED, "large", 1)[0]
LARGE_MEMBERS = [b"member %d" % number for number in range(5000)]
# The released commit could replay none of these.
NEW_WRITES = ["JSON.SET %s $ 1", "BF.ADD %s a", "ARSET %s 0 a", "XADD %s IDMP p m * a b"]


class Upgrade:
    def __init__(self, fleet: Fleet, writers: Sequence[Writer]) -> None:
        self._fleet, self._writers = fleet, writers
        self._replaced: set[int] = set()
        self._excused = 0

    def members(self, shard: int) -> list[int]:
        """The primary first."""
        [nodes] = [it["nodes"] for it in self._status()["shards"] if it["id"] == shard]
        return [int(node["address"].rpartition(":")[2]) for node in nodes]

    def replace(self, port: int, role: str) -> None:
        errors = self.routed_errors()
        self._fleet.restart(port)
        self._replaced.add(port)
        self.settle(f"Replaced the {role} on port {port}")
        if role == "router":
            self._excused += self.routed_errors() - errors

    def routed_errors(self) -> int:
        """Those of the router's client, apart from while that router was replaced."""
        [outcomes] = [dict(it.outcomes) for it in self._writers if it.name == "routed"]
        return sum(outcomes.values()) - outcomes["acknowledged"] - self._excused

    def move(self, mode: str, shard: int) -> None:
        target = self.members(shard)[0]
        slots = f"{MOVED[0]}-{MOVED[-1]}"
        self._fleet.operate(f"reshard --slots {slots} --to {address(target)} --mode {mode}")
        with closing(Connection(target)) as connection:
            # A node that did not own the slot would redirect.
            connection.call("EXISTS", LARGE)
        version = "new" if target in self._replaced else "old"
        self.settle(f"Moved slots {slots} to the {version} primary of shard {shard} ({mode})")

    def new_writes_taken(self) -> int:
        """By the primary that has the slots that are moved."""
        keys = keys_in(MOVED, "new", len(NEW_WRITES))
        with closing(Client(self._fleet.nodes)) as client:
            replies = [
                client.call((write.encode() % key).split())
                for write, key in zip(NEW_WRITES, keys, strict=True)
            ]
        return sum(reply is not None and reply.kind != "-" for reply in replies)

    def settle(self, step: str) -> None:
        """Waits for every member, and then until every key has been written to again."""
        wait_until(self._is_settled, "every member to serve, be in sync or follow")
        before = [(writer, writer.rounds) for writer in self._writers]
        wait_until(lambda: all(it.rounds > rounds + 1 for it, rounds in before), "more writes")
        total = sum(writer.outcomes["acknowledged"] for writer in self._writers)
        print(f"{step}; {total} writes so far", flush=True)

    def _status(self) -> Any:
        return self._fleet.operate("status")

    def _is_settled(self) -> bool:
        status = self._status()
        nodes = [node for shard in status["shards"] for node in shard["nodes"]]
        states = {member["state"] for member in [*nodes, *status["coordinators"]]}
        return states == {"serving", "in sync", "leading", "following"}


def replace_all(fleet: Fleet, upgrade: Upgrade, router: int) -> None:
    """In an order that lets each role meet both versions of the others."""
    first, *later = fleet.coordinators
    upgrade.replace(first, "coordinator")
    primary, replica = upgrade.members(1)
    upgrade.replace(replica, "replica")
    upgrade.replace(primary, "primary")
    # Shard 2 stays mixed. Its primary is old in the first round of moves, and new in the second.
    primary, replica = upgrade.members(2)
    upgrade.replace(primary, "primary")
    for coordinator in later:
        for mode in ["atomic", "keys"]:
            upgrade.move(mode, 2)
            upgrade.move(mode, 1)
        fleet.operate("failover --shard 2")
        upgrade.replace(coordinator, "coordinator")
    upgrade.replace(replica, "primary")
    upgrade.replace(router, "router")
    primary, replica = upgrade.members(3)
    upgrade.replace(replica, "replica")
    if upgrade.new_writes_taken():
        raise RuntimeError("a write was taken that the last old member could not replay")
    upgrade.replace(primary, "primary")
    wait_until(lambda: upgrade.new_writes_taken() == len(NEW_WRITES), "new writes to be taken")


def run(fleet: Fleet, new: Path, durability: str) -> list[str]:
    """Returns what went wrong."""
    fleet.operate(f"create {' '.join(map(address, fleet.nodes))} --durability {durability}")
    router, peers = fleet.nodes[-1] + 1, ",".join(map(address, fleet.coordinators))
    fleet.spawn(router, *f"router --port {router} --coordinators {peers}".split())
    with closing(Client(fleet.nodes)) as client:
        client.call([b"SADD", LARGE, *LARGE_MEMBERS])
    writers = [
        Writer(
            name,
            partial(Client, seeds),
            keys_in(range(SLOTS), name, 24) + keys_in(MOVED, f"{name}:moved", 8),
        )
        for name, seeds in [("direct", fleet.nodes), ("routed", [router])]
    ]
    for writer in writers:
        writer.start()
    upgrade = Upgrade(fleet, writers)
    upgrade.settle(f"Started {release.COMMIT}")
    fleet.binary = new.absolute()
    replace_all(fleet, upgrade, router)

    faults = []
    for writer in writers:
        writer.stop()
        print(f"{writer.name}:", ", ".join(f"{n} {what}" for what, n in writer.outcomes.items()))
        faults += writer.faults()
    # With `replicated`, a shard refuses writes while its only replica restarts.
    if durability == "async" and upgrade.routed_errors():
        faults.append("the router's client has had errors")
    with closing(Connection(router)) as connection:
        [members] = connection.pipeline([[b"SMEMBERS", LARGE]])
    if {member.text for member in members.items} != set(LARGE_MEMBERS):
        faults.append("the large set has changed")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("new", type=Path, help="the binary to upgrade to")
    parser.add_argument("--old", type=Path, help=f"a binary of {release.COMMIT} [default: built]")
    parser.add_argument("--durability", choices=["async", "replicated"], default="async")
    arguments = parser.parse_args()
    old, port = arguments.old or release.build(), free_ports(COORDINATORS + NODES + 1)
    with running_fleet(old, port, NODES, ["--appendonly", "yes"]) as fleet:
        try:
            faults = run(fleet, arguments.new, arguments.durability)
        except (OSError, RuntimeError, subprocess.SubprocessError):
            for log in sorted(fleet.home.glob("*/log")):
                print(f"Port {log.parent.name}:", *log.read_text().splitlines()[-15:], sep="\n  ")
            raise
    print("\n".join(faults) or "No acknowledged write was lost.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
