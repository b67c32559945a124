"""Measures how long writes stop when a primary is killed or frozen, and how many are lost.

Each run gets a fresh cluster of three shards with a replica each. A client pipelines unique SADDs
to one primary, which is then sent SIGKILL or SIGSTOP. The client asks another node for the owner
every 5 ms. The outage lasts from the signal to the first write that the new primary acknowledges.
A frozen primary is then thawed, with a write waiting for it that it must not accept.
"""

import contextlib
import os
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..harness.resp import TIMEOUT_SECONDS, Connection, Reply, words
from .clusters import PORT, owner, peer_cluster, slotwise_cluster, wait_for
from .figures import Figure, Plan
from .systems import System

KEY = "failover"
# Enough to catch a rare loss. The peers, which take seconds, get one run per round.
OUR_RUNS = 20
CASES = [
    ("Killed, default settings", "kill", None),
    ("Killed, timeout 1 s", "kill", 1000),
    ("Frozen, timeout 1 s", "freeze", 1000),
]
PIPELINE = 32
LOAD_SECONDS = 1.0
ADDED = Reply(":", b"1")
FAULTS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}


@dataclass(frozen=True)
class Run:
    outage_ms: float
    acknowledged: int
    lost: int
    accepted_after_thaw: bool


def write_until_cut_off(primary: Connection, acknowledged: list[int]) -> None:
    with contextlib.suppress(OSError):
        while True:
            members = range(len(acknowledged), len(acknowledged) + PIPELINE)
            primary.send([words(f"SADD {KEY} {member}") for member in members])
            for member in members:
                if primary.receive() != ADDED:
                    return
                acknowledged.append(member)


def measure(fault: str, port: int) -> Run:
    slot = int(Connection(port).call(f"CLUSTER KEYSLOT {KEY}").text)
    victim = owner(Connection(port), slot)
    if victim is None:
        raise RuntimeError("the slot has no owner")
    witness = Connection(port + 1 if victim == port else port)
    primary, latecomer = Connection(victim), Connection(victim)
    pid = int(latecomer.info()["process_id"])
    acknowledged: list[int] = []
    writer = threading.Thread(target=write_until_cut_off, args=(primary, acknowledged), daemon=True)
    writer.start()
    time.sleep(LOAD_SECONDS)

    def successor_writes() -> bool:
        successor = owner(witness, slot) or victim
        return successor != victim and Connection(successor).call(f"SADD {KEY} first") == ADDED

    start = time.perf_counter()
    os.kill(pid, FAULTS[fault])
    wait_for("a new primary", successor_writes)
    outage_ms = (time.perf_counter() - start) * 1000

    accepted_after_thaw = False
    if fault == "freeze":
        latecomer.send([words(f"SADD {KEY} late")])
        os.kill(pid, signal.SIGCONT)
        with contextlib.suppress(OSError):
            accepted_after_thaw = latecomer.receive() == ADDED
    writer.join(TIMEOUT_SECONDS)
    members = Connection(owner(witness, slot) or victim).call(f"SMEMBERS {KEY}").items
    stored = {member.text for member in members}
    lost = sum(b"%d" % member not in stored for member in acknowledged)
    return Run(outage_ms, len(acknowledged), lost, accepted_after_thaw)


def one_run(system: System, fault: str, timeout_ms: int | None) -> Run:
    cluster = slotwise_cluster if system.name == "Slotwise" else peer_cluster
    with cluster(Path(system.program[0]), PORT, timeout_ms):
        return measure(fault, PORT)


def run(plan: Plan) -> Iterator[Figure]:
    for name, fault, timeout_ms in (case for case in CASES if plan.wants(case[0])):
        systems = plan.systems
        results: list[list[Run]] = [[] for _ in systems]
        for turn in range(OUR_RUNS):
            taking_part = systems if turn < plan.rounds else systems[:1]
            for system, runs in zip(taking_part, results, strict=False):
                runs.append(one_run(system, fault, timeout_ms))
        for system, runs in zip(systems, results, strict=True):
            longest, written = max(it.outage_ms for it in runs), sum(it.acknowledged for it in runs)
            print(f"{system.name}: longest outage {longest:.0f} ms, {written:,} writes")
        outages = [statistics.median(it.outage_ms for it in runs) for runs in results]
        yield Figure("Failover", f"{name}: outage", "{:,.0f} ms", outages)
        lost = [float(sum(it.lost + it.accepted_after_thaw for it in runs)) for runs in results]
        yield Figure("Failover", f"{name}: writes lost", "{:,.0f}", lost)
