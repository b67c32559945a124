"""What one request costs without a pipeline: with an I/O thread, and beside Pogocache."""

import argparse
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from ..harness.resp import Connection
from ..harness.servers import Server, cpu_seconds, free_port
from .clusters import wait_for
from .everyday.traffic import Traffic, Workload
from .figures import medians
from .systems import VALUE, System, node

KEYS = 1_000_000
FILL = {f"SET key:<serial> {VALUE}": KEYS}
GET = Workload("GET", {f"GET key:<any:{KEYS}>": 1}, FILL)
SET = Workload("SET", {f"SET key:<any:{KEYS}> {VALUE}": 1})


def engine_seconds(server: Server) -> float:
    return int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0]) / 1e9


def microseconds(server: Server, workload: Workload) -> tuple[float, float]:
    """For each command, of the first thread and of all."""
    before = engine_seconds(server), cpu_seconds(server.pid)
    millions = Traffic(server, workload).run(pipeline=1, seconds=0.5) / 1e6
    engine, whole = engine_seconds(server) - before[0], cpu_seconds(server.pid) - before[1]
    return engine / millions, whole / millions


@contextmanager
def slotwise(binary: Path, io_threads: int) -> Iterator[Server]:
    """The engine has CPU 0 to itself, and an I/O thread shares the client's."""
    with node(System("", (str(binary), "node")), "--io-threads", str(io_threads), cpu=0) as server:
        for thread in Path(f"/proc/{server.pid}/task").iterdir():
            if (thread / "comm").read_text().startswith("io-"):
                os.sched_setaffinity(int(thread.name), {1})
        yield server


@contextmanager
def pogocache(binary: Path) -> Iterator[Server]:
    port = free_port()
    command = ["taskset", "-c", "0", str(binary), "--threads", "1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for("Pogocache", lambda: bool(Connection(port).call("PING")))
            with closing(Connection(port)) as connection:
                yield Server(port, Path(), connection, process.pid)
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.bench.unpipelined", description=__doc__
    )
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--pogocache", type=Path, help="its binary")
    parser.add_argument("--rounds", type=int, default=9, help="each figure is their median")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        servers = {
            f"io-threads {count}": stack.enter_context(
                slotwise(arguments.slotwise.resolve(), count)
            )
            for count in (1, 2)
        }
        if arguments.pogocache:
            servers["Pogocache"] = stack.enter_context(pogocache(arguments.pogocache.resolve()))
        for server in servers.values():
            Traffic(server, GET).fill()
        for workload in (GET, SET):
            measure = partial(microseconds, workload=workload)
            engines, wholes = medians(list(servers.values()), measure, arguments.rounds)
            for name, engine, whole in zip(servers, engines, wholes, strict=True):
                print(f"{workload.name}, {name}: {whole:.2f} µs, {engine:.2f} on the first thread")


if __name__ == "__main__":
    main()
