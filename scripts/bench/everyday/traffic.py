"""Runs the client in scripts/traffic, whose placeholder.rs explains the templates."""

import json
import subprocess
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ...harness.servers import Server

CONNECTIONS = 50
#: Serial numbers serve as times, so they look like Unix milliseconds.
FIRST_SERIAL = 1_700_000_000_000
HOUR = 3600


@dataclass(frozen=True)
class Workload:
    name: str
    #: Steps with their weights. A step is commands with semicolons between them.
    steps: dict[str, int]
    #: Steps that make the data, and how often each is taken.
    fill: dict[str, int] = field(default_factory=dict)
    scripts: tuple[str, ...] = ()
    subscriptions: tuple[str, ...] = ()
    #: What the data is called among the figures for memory, unless another workload has the same.
    shape: str = ""


@cache
def client() -> str:
    build = "cargo build --release --locked --package slotwise-traffic --message-format json"
    lines = subprocess.check_output(build.split()).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def requests(step: str) -> list[list[list[str]]]:
    """As in client libraries, a transaction is sent in one piece."""
    grouped: list[list[list[str]]] = []
    for command in map(str.split, step.split(";")):
        if grouped and grouped[-1][0] == ["MULTI"] and grouped[-1][-1] != ["EXEC"]:
            grouped[-1].append(command)
        else:
            grouped.append([command])
    return grouped


class Traffic:
    """One workload on one server."""

    def __init__(self, server: Server, workload: Workload) -> None:
        self.server, self._workload, self._serial = server, workload, FIRST_SERIAL

    def fill(self) -> None:
        for script in self._workload.scripts:
            self.server.connection.call("SCRIPT LOAD", script.encode())
        for step, count in self._workload.fill.items():
            self._send({step: 1}, connections=1, pipeline=256, seconds=HOUR, serials=(0, count))

    def run(self, pipeline: int, seconds: float = HOUR, steps: int = 1 << 40) -> int:
        """Returns how many commands were answered."""
        outcome = self._send(
            self._workload.steps,
            connections=CONNECTIONS,
            pipeline=pipeline,
            seconds=seconds,
            serials=(self._serial, self._serial + steps),
            subscriptions=[line.split() for line in self._workload.subscriptions],
        )
        self._serial = outcome["next_serial"]
        return int(outcome["commands"])

    def _send(self, steps: dict[str, int], **settings: Any) -> Any:
        mix = [{"weight": weight, "requests": requests(step)} for step, weight in steps.items()]
        job = json.dumps({"port": self.server.port, "steps": mix, "subscriptions": [], **settings})
        return json.loads(
            subprocess.check_output(["taskset", "-c", "1", client()], input=job.encode())
        )
