"""Coordinators and nodes that are started by hand, as on real hosts."""

import json
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from .resp import TIMEOUT_SECONDS, Connection
from .servers import wait_until

COORDINATORS = 3


def address(port: int) -> str:
    return f"127.0.0.1:{port}"


def are_settled(shards: Any) -> bool:
    """Takes the shards of `status --json`."""
    return all(it["state"] in ("serving", "in sync") for shard in shards for it in shard["nodes"])


class Fleet:
    """The coordinators take the first ports, and `nodes` those after them. Nothing has joined."""

    def __init__(self, binary: Path, port: int, nodes: int, home: Path) -> None:
        self.binary, self.home = binary.absolute(), home
        self.coordinators = list(range(port, port + COORDINATORS))
        self.nodes = list(range(port + COORDINATORS, port + COORDINATORS + nodes))
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._arguments: dict[int, Sequence[str]] = {}
        self.environment = {**os.environ, "SLOTWISE_SECRET": secrets.token_hex(16)}

    def start(self, node_options: Sequence[str]) -> None:
        peers = ",".join(map(address, self.coordinators))
        for member, port in enumerate(self.coordinators, 1):
            self.spawn(port, *f"coordinator --peers {peers} --member {member}".split())
        for port in self.nodes:
            options = f"node --port {port} --cluster-enabled yes --coordinators {peers}".split()
            self.spawn(port, *options, *node_options)
        wait_until(lambda: all(map(self._answers, self.processes)), "the processes to start")

    def operate(self, command: str) -> Any:
        """Runs an operator command, and returns its JSON."""
        words = [str(self.binary), *command.split(), "--json"]
        if words[1] != "create":
            words += ["--cluster", address(self.nodes[0])]
        done = subprocess.run(words, env=self.environment, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    def create(self, nodes: list[int]) -> None:
        """With a replica for each primary."""
        self.operate(f"create {' '.join(map(address, nodes))}")

    def restart(self, port: int) -> None:
        """Stops a process as a supervisor does, and starts `binary` with the same command line."""
        self.processes[port].terminate()
        if status := self.processes[port].wait(TIMEOUT_SECONDS):
            raise RuntimeError(f"the process on port {port} stopped with status {status}")
        self.revive(port)

    def revive(self, port: int) -> None:
        """Starts a process that has ended, with the same command line."""
        self.spawn(port, *self._arguments[port])
        self.await_start(port)

    def await_start(self, port: int) -> None:
        wait_until(lambda: self._answers(port), "the process to start")

    def spawn(self, port: int, *arguments: str) -> None:
        self._arguments[port] = arguments
        directory = self.home / str(port)
        directory.mkdir(exist_ok=True)
        with (directory / "log").open("ab") as log:
            self.processes[port] = subprocess.Popen(
                [self.binary, *arguments],
                cwd=directory,
                env=self.environment,
                stdout=log,
                stderr=log,
            )

    def _answers(self, port: int) -> bool:
        if self.processes[port].poll() is not None:
            raise RuntimeError((self.home / str(port) / "log").read_text())
        with suppress(ConnectionError), closing(Connection(port)) as connection:
            return connection.pipeline([[b"PING"]])[0].kind == "+"
        return False


@contextmanager
def running_fleet(
    binary: Path, port: int, nodes: int, node_options: Sequence[str] = ("--save", "")
) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory(prefix="slotwise-") as home:
        fleet = Fleet(binary, port, nodes, Path(home))
        try:
            fleet.start(node_options)
            yield fleet
        finally:
            for process in fleet.processes.values():
                process.kill()
                process.wait()
