"""The binary under test, as an operator runs it."""

import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from ..harness.servers import free_ports, wait_until

CATCH_UP_SECONDS = 120


class Tool:
    def __init__(self, binary: Path, home: Path) -> None:
        self.binary, self.home = binary.absolute(), home
        os.environ.update(SLOTWISE_SECRET=secrets.token_hex(16), XDG_STATE_HOME=str(home))

    def attempt(self, line: str) -> subprocess.CompletedProcess[str]:
        words = [str(self.binary), *line.split(), "--json"]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    def operate(self, line: str) -> Any:
        done = self.attempt(line)
        if done.returncode:
            sys.exit(f"slotwise {line} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def spawn(self, name: str, line: str) -> subprocess.Popen[bytes]:
        with (self.home / f"{name}.log").open("ab") as log:
            return subprocess.Popen([str(self.binary), *line.split()], stdout=log, stderr=log)

    def log(self, name: str) -> str:
        return (self.home / f"{name}.log").read_text(errors="replace")


class Follower:
    """A running `import --follow` or `archive`."""

    def __init__(self, tool: Tool, name: str, line: str, port: int) -> None:
        self._tool, self._name, self._port = tool, name, port
        self._line = f"{line} --http-port {port}"
        self.process = tool.spawn(name, self._line)

    def require_running(self) -> None:
        if self.process.poll() is not None:
            sys.exit(f"the {self._name} has ended:\n{self._tool.log(self._name)[-3000:]}")

    def restart(self) -> None:
        self.require_running()
        self.process.kill()
        self.process.wait()
        self.process = self._tool.spawn(self._name, self._line)

    def metric(self, name: str) -> float | None:
        self.require_running()
        address = f"http://127.0.0.1:{self._port}/metrics"
        with suppress(OSError), build_opener(ProxyHandler({})).open(address, timeout=5) as page:
            for line in page.read().decode().splitlines():
                if line.startswith(f"slotwise_follower_{name} "):
                    return float(line.split()[1])
        return None

    def lag(self) -> float:
        lag = self.metric("lag_seconds")
        return float("inf") if lag is None else lag

    def await_sync(self, patience: float = CATCH_UP_SECONDS) -> None:
        wait_until(lambda: self.lag() < 1, f"the {self._name} to catch up", 0.1, patience)

    def finish(self) -> None:
        self.process.send_signal(signal.SIGINT)
        if self.process.wait(CATCH_UP_SECONDS):
            sys.exit(f"the {self._name} has failed:\n{self._tool.log(self._name)[-3000:]}")


@contextmanager
def following(tool: Tool, name: str, line: str) -> Iterator[Follower]:
    """Yields once it has caught up."""
    follower = Follower(tool, name, line, free_ports(1))
    try:
        follower.await_sync()
        yield follower
    finally:
        follower.process.kill()
        follower.process.wait()
