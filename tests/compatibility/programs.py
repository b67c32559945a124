"""Runs one build of Slotwise, old or new."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripts.harness.fleet import address, are_settled
from scripts.harness.resp import TIMEOUT_SECONDS, Connection
from scripts.harness.servers import free_ports, wait_until

SAVED = Path(__file__).with_name("saved")
SECRET = "the-secret-of-the-saved-clusters"
ENVIRONMENT = {**os.environ, "SLOTWISE_SECRET": SECRET}

# Offsets from a cluster's first port.
HTTP, DASHBOARD, ROUTER, COORDINATORS, PORTS = 50, 98, 99, 100, 103


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="slotwise-") as name:
        yield Path(name)


def run(binary: Path, command: str) -> subprocess.CompletedProcess[str]:
    words = [str(binary), *command.split()]
    return subprocess.run(
        words, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def output(binary: Path, command: str) -> str:
    done = run(binary, command)
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr}")
    return done.stdout


@contextmanager
def serving(binary: Path, command: str, directory: Path) -> Iterator[None]:
    """Runs a server in `directory`, from when it is ready until it has stopped cleanly."""
    log = directory / "log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            [binary, *command.split()], cwd=directory, env=ENVIRONMENT, stdout=file, stderr=file
        )

    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command} did not start: {log.read_text()}")
        return "Ready" in log.read_text()

    try:
        wait_until(is_ready, command)
        yield
    finally:
        process.terminate()
        status = process.wait(TIMEOUT_SECONDS)
    if status:
        raise RuntimeError(f"{command} ended with {status}: {log.read_text()}")


@contextmanager
def node(binary: Path, directory: Path, options: str = "") -> Iterator[Connection]:
    port = free_ports(1)
    with (
        serving(binary, f"node --port {port} {options}", directory),
        closing(Connection(port)) as connection,
    ):
        yield connection


@dataclass
class Cluster:
    binary: Path
    port: int

    def operate(self, command: str) -> Any:
        return json.loads(output(self.binary, self.addressed(f"{command} --json")))

    def addressed(self, command: str) -> str:
        return f"{command} --cluster {address(self.port)}"

    def members(self) -> list[list[int]]:
        """The ports of each shard's nodes, the primary first."""
        shards = self.operate("status")["shards"]
        return [[int(node["address"].split(":")[1]) for node in it["nodes"]] for it in shards]

    def router(self) -> closing[Connection]:
        return closing(Connection(self.port + ROUTER))

    def settle(self) -> None:
        wait_until(lambda: are_settled(self.operate("status")["shards"]), "replicas to be in sync")


@contextmanager
def cluster(binary: Path, directory: Path, options: str = "") -> Iterator[Cluster]:
    port = free_ports(PORTS)
    ports = f"--port {port} --http-port {port + HTTP} --dashboard-port {port + DASHBOARD}"
    with serving(binary, f"up --dir . {ports} {options}", directory):
        running = Cluster(binary, port)
        running.settle()
        yield running
