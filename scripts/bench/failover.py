"""Measures how long writes stop when a primary is killed or frozen, and how many are lost.

Each run gets a fresh cluster of three shards with a replica each. A client pipelines unique SADDs
to one primary, which is then sent SIGKILL or SIGSTOP. The client asks another node for the owner
every 5 ms. The outage lasts from the signal to the first write that the new primary acknowledges.
A frozen primary is then thawed, with a write waiting for it that it must not accept.
"""

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..harness.resp import TIMEOUT_SECONDS, Connection, Reply, ReplyError, words
from ..harness.servers import wait_until

KEY = "failover"
NODES = 6
PIPELINE = 32
LOAD_SECONDS = 1.0
ADDED = Reply(":", b"1")
FAULTS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}


@dataclass(frozen=True)
class System:
    name: str
    binary: Path
    # None leaves the system's default.
    timeout_ms: int | None


@dataclass(frozen=True)
class Run:
    outage_ms: float
    acknowledged: int
    lost: int
    accepted_after_thaw: bool


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    """A node that is down or not ready is a reason to go on waiting."""

    def holds() -> bool:
        with contextlib.suppress(OSError, ReplyError):
            return condition()
        return False

    wait_until(holds, what)


def owner(node: Connection, slot: int) -> int | None:
    for first, last, primary, *_ in (run.items for run in node.call("CLUSTER SLOTS").items):
        if int(first.text) <= slot <= int(last.text):
            return int(primary.items[1].text)
    return None


@contextlib.contextmanager
def slotwise_cluster(system: System, port: int, directory: str) -> Iterator[None]:
    options = f"up --port {port} --restart-after never".split()
    if system.timeout_ms is not None:
        options += ["--failure-timeout", f"{system.timeout_ms}ms"]
    command = [str(system.binary), *options]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as up:
        try:
            if not any(line.startswith("Ready") for line in up.stdout or []):
                raise RuntimeError("slotwise up failed")
            yield
        finally:
            up.terminate()
            up.communicate()


@contextlib.contextmanager
def peer_cluster(system: System, port: int, directory: str) -> Iterator[None]:
    ports = range(port, port + NODES)
    with contextlib.ExitStack() as servers:
        for number in ports:
            options = f"--port {number} --bind 127.0.0.1 --cluster-enabled yes".split()
            if system.timeout_ms is not None:
                options += ["--cluster-node-timeout", str(system.timeout_ms)]
            home = tempfile.mkdtemp(dir=directory)
            server = subprocess.Popen(
                [system.binary, *options], cwd=home, stdout=subprocess.DEVNULL
            )
            servers.enter_context(server)
            servers.callback(server.kill)
        wait_for("the servers", lambda: all(Connection(p).call("PING") for p in ports))
        cli = system.binary.with_name(system.binary.name.replace("-server", "-cli"))
        create = ["--cluster", "create", *(f"127.0.0.1:{number}" for number in ports)]
        create += ["--cluster-replicas", "1", "--cluster-yes"]
        subprocess.run([cli, *create], check=True, stdout=subprocess.DEVNULL)
        wait_for("the replicas", lambda: all(is_settled(Connection(p)) for p in ports))
        yield


def is_settled(node: Connection) -> bool:
    return (
        node.info().get("master_link_status", "up") == "up"
        and b"cluster_state:ok" in node.call("CLUSTER INFO").text
        and node.call("CLUSTER NODES").text.count(b"slave") == NODES // 2
    )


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


def row(system: System, fault: str, runs: list[Run]) -> str:
    outages = [run.outage_ms for run in runs]
    cells = [
        system.name,
        fault,
        "default" if system.timeout_ms is None else f"{system.timeout_ms} ms",
        str(len(runs)),
        f"{statistics.median(outages):,.0f} ms",
        f"{max(outages):,.0f} ms",
        f"{sum(run.lost for run in runs):,} of {sum(run.acknowledged for run in runs):,}",
        f"{sum(run.accepted_after_thaw for run in runs)} runs" if fault == "freeze" else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, help="redis-server, with redis-cli beside it")
    parser.add_argument("--valkey", type=Path, help="valkey-server, with valkey-cli beside it")
    parser.add_argument("--runs", type=int, default=20, help="runs of Slotwise per fault")
    parser.add_argument("--peer-runs", type=int, default=3, help="runs of each peer per fault")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--timeout-ms", type=int, default=1000, help="everyone's failure timeout")
    parser.add_argument("--peer-defaults", action="store_true", help="also kill peers at 15 s")
    parser.add_argument("--port", type=int, default=7001)
    arguments = parser.parse_args()

    ours = System("Slotwise", arguments.slotwise.resolve(), arguments.timeout_ms)
    cases = [(ours, fault, arguments.runs) for fault in arguments.faults]
    for name, binary in [("Redis", arguments.redis), ("Valkey", arguments.valkey)]:
        if binary is not None:
            peer = System(name, binary.absolute(), arguments.timeout_ms)
            cases += [(peer, fault, arguments.peer_runs) for fault in arguments.faults]
            if arguments.peer_defaults:
                cases.append((System(name, peer.binary, None), "kill", arguments.peer_runs))

    results: dict[tuple[System, str], list[Run]] = {case[:2]: [] for case in cases}
    for turn in range(max(count for *_, count in cases)):
        for system, fault, _ in (case for case in cases if turn < case[2]):
            cluster = slotwise_cluster if system is ours else peer_cluster
            with tempfile.TemporaryDirectory() as home, cluster(system, arguments.port, home):
                results[system, fault].append(measure(fault, arguments.port))
            print(system.name, fault, results[system, fault][-1], file=sys.stderr)

    print("| System | Fault | Timeout | Runs | Median outage | Longest | Lost | Wrote after thaw |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for (system, fault), runs in results.items():
        if runs:
            print(row(system, fault, runs))


if __name__ == "__main__":
    main()
