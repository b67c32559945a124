"""Starts and stops the servers under test."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .resp import TIMEOUT_SECONDS, Connection


@dataclass
class Server:
    port: int
    directory: Path
    connection: Connection
    pid: int

    def save(self) -> Path:
        self.connection.call("SAVE")
        return self.directory / "dump.rdb"

    def append_only_files(self, rewritten: bool) -> Path:
        files = self.directory / "appendonlydir"

        def is_idle() -> bool:
            state = self.connection.info("persistence")
            has_ended = state["aof_rewrite_in_progress"] == state["aof_rewrite_scheduled"] == "0"
            # A manifest, a base and an increment; older files are removed in the background.
            return has_ended and len(list(files.iterdir())) == 3

        wait_until(is_idle, "an earlier rewrite")
        if rewritten:
            self.connection.call("BGREWRITEAOF")
            wait_until(is_idle, "the rewrite")
        return files


def wait_until(
    condition: Callable[[], bool],
    what: str,
    pause: float = 0.005,
    patience: float = TIMEOUT_SECONDS,
) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


def cpu_seconds(pid: int) -> float:
    """Of all threads, in user space and in the kernel."""
    # The clock that clock_getcpuclockid(3) names on Linux.
    return time.clock_gettime(~pid << 3 | 2)


def free_port() -> int:
    """One that leaves room for a cluster's port, 10,000 above."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            if (port := int(probe.getsockname()[1])) < 55_000:
                return port


def free_ports(count: int) -> int:
    """The first of so many in a row, which are free with the gRPC ports 10,000 above them."""

    def is_free(port: int) -> bool:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return True
        return False

    # Neither these nor their gRPC ports are handed to outgoing connections or to `cargo test`.
    for first in range(13_000, 19_000 - count, count):
        if all(is_free(port) and is_free(port + 10_000) for port in range(first, first + count)):
            return first
    raise OSError(f"no {count} ports in a row are free")


@contextmanager
def running(program: Sequence[str], data: Path | None = None) -> Iterator[Server]:
    """A server in a directory of its own, which starts from a copy of `data` if given."""
    with tempfile.TemporaryDirectory(prefix="slotwise-") as name:
        directory, port = Path(name), free_port()
        if data and data.is_dir():
            shutil.copytree(data, directory / data.name)
        elif data:
            shutil.copy(data, directory)
        options = ["--port", str(port), "--bind", "127.0.0.1", "--save", ""]
        with (directory / "log").open("wb") as log:
            process = subprocess.Popen([*program, *options], cwd=directory, stdout=log, stderr=log)

        def answers() -> bool:
            if process.poll() is not None:
                raise ConnectionError(f"{program[0]} did not start")
            try:
                with closing(Connection(port)) as connection:
                    return connection.pipeline([[b"DBSIZE"]])[0].kind == ":"
            except ConnectionError:
                return False

        try:
            wait_until(answers, f"{program[0]} to start")
            with closing(Connection(port)) as connection:
                yield Server(port, directory, connection, process.pid)
        finally:
            if process.poll() is not None:
                print((directory / "log").read_text(errors="replace")[-2000:])
            process.kill()
            process.wait()
