"""A cluster of one primary on CPU 0 and its replica, which shares CPU 1 with the client."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...harness.fleet import COORDINATORS, running_fleet
from ...harness.resp import Connection
from ...harness.servers import Server, free_ports, running, wait_until
from ..systems import System, node


def pin(pid: int, cpu: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {cpu})


@contextmanager
def slotwise_shard(system: System) -> Iterator[Server]:
    binary, port = Path(system.program[0]), free_ports(COORDINATORS + 2)
    with running_fleet(binary, port, 2, ("--save", "", *system.program[2:])) as fleet:
        fleet.create(fleet.nodes)
        primary = fleet.nodes[0]
        for port, process in fleet.processes.items():
            pin(process.pid, 0 if port == primary else 1)
        with closing(Connection(primary)) as connection:
            yield Server(primary, fleet.home, connection, fleet.processes[primary].pid)


@contextmanager
def peer_shard(system: System) -> Iterator[Server]:
    with (
        node(system, "--repl-diskless-sync-delay", "0", cpu=0) as primary,
        running(["taskset", "-c", "1", *system.program, "--cluster-enabled", "yes"]) as replica,
    ):
        name = primary.connection.call("CLUSTER MYID").text
        replica.connection.call(f"CLUSTER MEET 127.0.0.1 {primary.port}")
        wait_until(lambda: name in replica.connection.call("CLUSTER NODES").text, "a meeting")
        replica.connection.call("CLUSTER REPLICATE", name)
        yield primary


@contextmanager
def shard(system: System) -> Iterator[Server]:
    """Fails if the replica had to start again, since the primary then had less to do."""
    with (slotwise_shard if "node" in system.program else peer_shard)(system) as primary:
        wait_until(lambda: is_replicated(primary), "the replica")
        syncs = primary.connection.info("stats")["sync_full"]
        yield primary
        if primary.connection.info("stats")["sync_full"] != syncs:
            raise RuntimeError(f"{system.name} lost its replica")


def is_replicated(primary: Server) -> bool:
    return primary.connection.call("WAIT 1 1000").text == b"1"


def await_replica(primary: Server) -> None:
    """WAIT is about the connection's own writes."""
    primary.connection.call("SET marker 1")
    wait_until(lambda: is_replicated(primary), "the replica")
