"""The servers under test, and what the system knows about their processes."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..harness.resp import Argv
from ..harness.servers import Server, running, wait_until


@dataclass(frozen=True)
class System:
    name: str
    program: tuple[str, ...]


@contextmanager
def node(system: System, *options: str, cpu: int | None = None) -> Iterator[Server]:
    """A cluster-enabled node that owns every slot, without persistence."""
    pin = [] if cpu is None else ["taskset", "-c", str(cpu)]
    with running([*pin, *system.program, "--cluster-enabled", "yes", *options]) as server:
        call = server.connection.call
        call("CLUSTER ADDSLOTSRANGE 0 16383")
        wait_until(lambda: b"cluster_state:ok" in call("CLUSTER INFO").text, "the cluster")
        yield server


def load(server: Server, commands: Iterable[Argv]) -> None:
    remaining = iter(commands)
    while batch := list(itertools.islice(remaining, 500)):
        for reply in server.connection.pipeline(batch):
            if reply.kind == "-":
                raise RuntimeError(str(reply))


def cpu_seconds(server: Server) -> float:
    """Of all threads, in user space and in the kernel."""
    fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_bytes(server: Server, measure: str = "Pss") -> int:
    """Of the server and any child that it has forked."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    total = 0
    for pid in [server.pid, *children]:
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except OSError:
            continue  # The child has just ended.
        total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{measure}:"))
    return total * 1024


def header(*titles: str) -> None:
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
