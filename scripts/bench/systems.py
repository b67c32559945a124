"""The servers under test, and what the system knows about their processes."""

import csv
import gc
import itertools
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..harness.resp import Argv
from ..harness.servers import Server, running, wait_until

VALUE = "v" * 32
# redis-benchmark puts twelve random digits in its place.
RANDOM = "__rand_int__"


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


def benchmark(server: Server, options: str, *command: str) -> dict[str, str]:
    """Runs one test of redis-benchmark on CPU 1, which must meet no error, and returns its row."""
    client = f"taskset -c 1 redis-benchmark --csv -p {server.port} {options}".split()
    errors = server.connection.info("stats")["total_error_replies"]
    output = subprocess.run([*client, *command], check=True, capture_output=True, text=True).stdout
    if server.connection.info("stats")["total_error_replies"] != errors:
        raise RuntimeError(f"{options} {command} was answered with errors")
    [row] = csv.DictReader(output.splitlines())
    return row


def load_strings(server: Server, numbers: range) -> None:
    """The keys that `key:__rand_int__` stands for in redis-benchmark."""
    load(server, ([b"SET", b"key:%012d" % n, VALUE.encode()] for n in numbers))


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


@contextmanager
def without_collector() -> Iterator[None]:
    """Python's pauses would count as the server's."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
