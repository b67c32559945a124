"""What every check here does first, and how it runs tools and reports."""

import os
import shutil
import subprocess
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..harness import sandbox

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "chart"
# In the sandbox's memory, and gone when it ends.
SCRATCH = Path("/run/scratch")


class Failure(Exception):
    """What was checked does not hold."""


def begin(name: str) -> Path:
    """Enters the sandbox, and returns an empty directory for logs, which outlasts it."""
    sandbox.enter()
    threading.excepthook = abort
    SCRATCH.mkdir()
    logs = ROOT / "target" / "deploy" / name
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    print(f"The logs are in {logs}.", flush=True)
    return logs


def abort(failure: threading.ExceptHookArgs) -> None:
    """Nothing that follows could be trusted without that thread."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Failure(complaint)


def run(*words: str | Path, text: str | None = None) -> str:
    """Returns the output of a command that must succeed. `text` is its input."""
    done = subprocess.run(words, input=text, capture_output=True, text=True)
    require(done.returncode == 0, f"{' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def spawn(log: Path, *words: str | Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def note(text: str) -> None:
    print(f"    {text}", flush=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    print(f"{time.strftime('%T')} {title}", flush=True)
    start = time.monotonic()
    yield
    note(f"passed in {time.monotonic() - start:.0f} s")
