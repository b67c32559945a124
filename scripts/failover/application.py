"""Runs an application, and speaks the line protocol that all of them share.

An application takes the port of one node and its settings as JSON, makes one client, and prints
`ready`. It starts each request that it reads at once, without waiting for earlier ones, and exits
at the end of its input. A request is `NUMBER OPERATION KEY...`, with one command for each key,
numbered upwards from NUMBER:

    incr      INCR. With several keys, all are started before any is awaited (Node.js only).
    push      the same with RPUSH of the command's number, which the following send too
    script    in a script
    pipeline  in a pipeline
    multi     between MULTI and EXEC
    watch     in a WATCH loop, which answers 0 if it gives up after conflicts

For each command it prints `NUMBER UNIX-TIME RESULT`, where the result is the integer reply or an
error. An error that belongs to no command has `error-event` or `unhandled-rejection` as its number.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..harness.servers import wait_until
from .libraries import Client

NODE_MODULES = Path(__file__).parents[1] / "interop/node_modules"


@dataclass(slots=True)
class Command:
    number: int
    key: str
    started: float
    ended: float | None = None
    reply: int | None = None
    error: str = "no answer"


class Application:
    def __init__(self, client: Client, port: int) -> None:
        self.client = client
        self.stray_errors: list[tuple[str, str]] = []
        self._unanswered: dict[int, Command] = {}
        self._sent = 0
        self._is_ready = False
        self._process = subprocess.Popen(
            client.command(port),
            env={**os.environ, "NODE_PATH": str(NODE_MODULES)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def is_ready(self) -> bool:
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"the application of {self.client} exited with status {status}")
        return self._is_ready

    def request(self, operation: str, keys: Sequence[str]) -> list[Command]:
        """The commands are filled in as their answers arrive."""
        assert self.is_ready() and self._process.stdin
        commands = [Command(self._sent + index, key, time.time()) for index, key in enumerate(keys)]
        self._unanswered.update((command.number, command) for command in commands)
        self._process.stdin.write(f"{self._sent} {operation} {' '.join(keys)}\n".encode())
        self._process.stdin.flush()
        self._sent += len(keys)
        return commands

    def stop(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout
        self._is_ready = self._process.stdout.readline() == b"ready\n"
        for line in self._process.stdout:
            number, ended, result = line.decode().strip().split(" ", 2)
            if not number.isdigit():
                self.stray_errors.append((number, result))
                continue
            command = self._unanswered.pop(int(number))
            if result.isdigit():
                command.reply = int(result)
            else:
                command.error = result
            command.ended = float(ended)


@contextmanager
def running_applications(clients: Sequence[Client], port: int) -> Iterator[list[Application]]:
    with ExitStack() as stack:
        applications = []
        for client in clients:
            applications.append(Application(client, port))
            stack.callback(applications[-1].stop)
            # One at a time, since some give their first connection only a fraction of a second.
            wait_until(applications[-1].is_ready, f"{client} to connect")
        yield applications
