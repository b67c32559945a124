"""Runs one application under steady load, and keeps count of what it does.

An application is a client and perhaps a worker. The client reads a number from each line of its
input, does one step of work, and answers "ok", or "interrupted" if it lost its connection. A step
checks what it reads, and queues jobs. Each job adds the line "STEP PART" to the file that $LEDGER
names, so that the count does not depend on the server under test.
"""

import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

TIMEOUT_SECONDS = 180
# The client waits while the worker is this many steps behind.
BACKLOG = 40
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Application:
    client: Sequence[str]
    worker: Sequence[str] = ()
    # The jobs of each step.
    parts: Sequence[str] = ()
    # Matches the lines of output that are no complaint.
    chatter: str = ""


class Load:
    def __init__(self, application: Application, home: Path) -> None:
        self.application, self.ledger, self.log = application, home / "ledger", home / "log"
        self.ledger.touch()
        self.processes: list[subprocess.Popen[str]] = []
        self.completed: list[int] = []
        self.interrupted = 0
        self.is_ending = False

    def jobs(self) -> Counter[str]:
        return Counter(self.ledger.read_text().splitlines())

    def advance(self, steps: int) -> None:
        """Waits until so many more steps have succeeded, and as many steps' jobs have run."""
        jobs = self.jobs().total() + steps * len(self.application.parts)
        steps += len(self.completed)
        self._await(lambda: len(self.completed) >= steps and self.jobs().total() >= jobs)

    def await_jobs(self) -> None:
        """Waits for each job of the steps that have succeeded so far."""
        expected = set(self.expected_jobs())
        self._await(lambda: expected <= set(self.jobs()))

    def expected_jobs(self) -> Counter[str]:
        return Counter(f"{step} {it}" for step in self.completed for it in self.application.parts)

    def complaints(self) -> list[str]:
        lines = self.log.read_text().splitlines()
        return [it for it in lines if it.strip() and not re.fullmatch(self.application.chatter, it)]

    def feed(self, requests: IO[str], answers: IO[str]) -> None:
        step, parts = 0, len(self.application.parts)
        while not self.is_ending:
            if self.jobs().total() < (len(self.completed) - BACKLOG) * parts:
                time.sleep(POLL_SECONDS)
                continue
            with suppress(BrokenPipeError):
                print(step, file=requests, flush=True)
            match answers.readline().strip():
                case "ok":
                    self.completed.append(step)
                case "interrupted":
                    self.interrupted += 1
                    time.sleep(POLL_SECONDS)
                case _:
                    return
            step += 1

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if ended := [it.args for it in self.processes if it.poll() is not None]:
                raise AssertionError(f"{ended[0]!r} has ended")
            if time.monotonic() > deadline:
                missing = list(self.expected_jobs() - self.jobs())
                done = f"{len(self.completed)} steps and {self.jobs().total()} jobs"
                raise TimeoutError(f"stuck after {done}; these have not run: {missing[:20]}")
            time.sleep(POLL_SECONDS)


@contextmanager
def loaded(application: Application, settings: Mapping[str, str], home: Path) -> Iterator[Load]:
    """Afterwards the jobs of every completed step have run, and the processes are gone."""
    load = Load(application, Path(tempfile.mkdtemp(dir=home)))
    environment = {**os.environ, **settings, "LEDGER": str(load.ledger)}

    with load.log.open("a") as log, ExitStack() as stack:

        def start(command: Sequence[str], output: IO[str] | int) -> subprocess.Popen[str]:
            process = subprocess.Popen(
                command,
                cwd=load.log.parent,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=log,
                text=True,
                process_group=0,
            )
            stack.callback(kill, process)
            load.processes.append(process)
            return process

        if application.worker:
            start(application.worker, log)
        client = start(application.client, subprocess.PIPE)
        feeder = threading.Thread(target=load.feed, args=(client.stdin, client.stdout), daemon=True)
        feeder.start()
        try:
            yield load
            load.is_ending = True
            feeder.join(TIMEOUT_SECONDS)
            if feeder.is_alive():
                raise TimeoutError("the client does not finish its last step")
            load.await_jobs()
        except Exception as error:
            error.add_note("\n".join(load.complaints()[-40:]))
            raise
        finally:
            load.is_ending = True


def kill(process: subprocess.Popen[str]) -> None:
    """With its children, since workers fork."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
