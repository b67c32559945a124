"""Runs a command as a container engine would run it from the image of deploy/Dockerfile.

The image is not built. Its root is made of the given binary and this machine's libraries.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..harness.servers import wait_until
from .network import Interface, Network
from .session import DEPLOY, require, spawn


def instruction(name: str) -> str:
    """The argument of the last such instruction in the Dockerfile."""
    return str(re.findall(rf"(?m)^{name} (.*)", (DEPLOY / "Dockerfile").read_text())[-1])


ENTRYPOINT: list[str] = json.loads(instruction("ENTRYPOINT"))
DEFAULT_COMMAND: list[str] = json.loads(instruction("CMD"))
REDIS_CLI = Path(shutil.which("redis-cli") or "redis-cli").resolve()
BORROWED = ["/lib", "/lib64", "/usr/lib", "/bin/sh", "/usr/bin/head", "/usr/bin/tr"]
BASE = {
    **{it: Path(it) for it in BORROWED if Path(it).exists()},
    **{str(it): it for it in (REDIS_CLI, REDIS_CLI.parents[1] / "lib")},
    "/usr/local/bin/redis-cli": DEPLOY / "redis-cli",
}


@dataclass
class Container:
    """It is process 1 and has no capabilities. It can write only to its volumes."""

    binary: Path
    network: Network
    interface: Interface
    environment: Mapping[str, str]
    # Each by the path that it has inside.
    volumes: Mapping[str, Path]
    read_only: Mapping[str, Path] = field(default_factory=dict)
    user: str = instruction("USER")

    def start(self, command: Sequence[str], log: Path) -> "Process":
        return Process(spawn(log, *self.launcher(), *command))

    def execute(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Stands for `docker exec` and `kubectl exec`."""
        words = [*self.launcher(), *command]
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def launcher(self) -> list[str]:
        uid, gid = self.user.split(":")
        require(int(uid) != 0, "a container would run as root")
        directory = instruction("WORKDIR")
        words = f"""bwrap --unshare-user --uid {uid} --gid {gid} --cap-drop ALL
            --unshare-pid --as-pid-1 --proc /proc --dev /dev --dir {directory} --chdir {directory}
            --clearenv --setenv PATH /usr/local/bin:/usr/bin""".split()
        # redis-cli finds its libraries relative to its real path.
        words += ["--symlink", str(REDIS_CLI), "/usr/bin/redis-cli"]
        image = {"/usr/local/bin/slotwise": self.binary, "/etc": self.network.etc}
        for inside, outside in {**BASE, **image, **self.read_only}.items():
            words += ["--ro-bind", str(outside), inside]
        for inside, outside in self.volumes.items():
            words += ["--bind", str(outside), inside]
        for name, value in self.environment.items():
            words += ["--setenv", name, value]
        return [*self.interface.launcher(), *words, "--remount-ro", "/"]


class Process:
    def __init__(self, launcher: subprocess.Popen[bytes]) -> None:
        self._launcher = launcher
        self._children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")

    def status(self) -> int | None:
        return self._launcher.poll()

    def stop(self, grace_seconds: float) -> int:
        self._signal(signal.SIGTERM)
        try:
            return self._launcher.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self._signal(signal.SIGKILL)
        return self._launcher.wait()

    def _signal(self, number: int) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            wait_until(
                lambda: self.status() is not None or bool(self._children.read_text()),
                "the container to start",
            )
            for child in self._children.read_text().split():
                os.kill(int(child), number)
