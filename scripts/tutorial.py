"""Runs the commands of the README and the tutorial as if pasted, and compares their output.

Usage: python3 -m scripts.tutorial SLOTWISE

It needs `unshare`, iproute2 and `redis-cli`. Each page gets an empty directory, and a loopback
that is not the machine's. `cargo run --release` runs SLOTWISE instead of building it.
"""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .harness import sandbox

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", "docs/tutorial.md", "docs/keys.md", "docs/bloom.md"]
BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
STARTS_CLUSTER = re.compile(r"(slotwise|cargo run --release --) up")
LAST_LINE_OF_UP = "the same command resumes."
# A reader is slower than this script, and so finds a failover finished.
ONLY_READS = re.compile(r"redis-cli .* (get|zrank) |\S*slotwise (status|events)")
PATIENCE_SECONDS = 30
END = "end of the command, with status"


class Terminal:
    """A shell whose commands print to a terminal, as those of a reader do."""

    def __init__(self, directory: str) -> None:
        screen, line = pty.openpty()
        self._screen = open(screen, errors="replace", newline="")  # noqa: SIM115
        self._shell = subprocess.Popen(
            ["bash"], stdin=subprocess.PIPE, stdout=line, stderr=line, text=True, cwd=directory
        )
        os.close(line)
        self._type('cargo() { [ "$1 $2 $3" = "run --release --" ] && exec slotwise "${@:4}"; }')

    def _type(self, line: str) -> None:
        print(line, file=self._shell.stdin, flush=True)

    def _read(self, last: str) -> list[str]:
        """A carriage return starts a line of progress over."""
        lines = []
        for piece in self._screen:
            if piece.endswith("\n"):
                lines.append(re.sub(r"\x1b\[[0-9;]*[Km]", "", piece).rstrip())
                if last in piece:
                    return lines
        raise RuntimeError(f"the shell has ended: {lines}")

    def run(self, command: str) -> tuple[bool, list[str]]:
        self._type(f"{{ {command}\n}} </dev/null; echo {END} $?")
        *output, status = self._read(END)
        return status.endswith(" 0"), output

    def start(self, command: str) -> list[str]:
        self._type(command if command.startswith("cargo") else f"exec {command}")
        return self._read(LAST_LINE_OF_UP)

    def close(self) -> None:
        """Presses Ctrl-C, if it runs a cluster."""
        if self._shell.stdin:
            self._shell.stdin.close()
        self._shell.send_signal(signal.SIGINT)
        self._shell.wait()
        self._screen.close()


def matches(shown: str, output: list[str]) -> bool:
    """`…` stands for any text within a line, and alone on a line for any lines."""

    def pattern(line: str) -> str:
        return r"(.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"

    whole = "".join(map(pattern, shown.splitlines()))
    return re.fullmatch(whole, "".join(f"{line}\n" for line in output)) is not None


def follow(page: str, binary: Path) -> None:
    steps = [it for block in BLOCK.findall((ROOT / page).read_text()) for it in STEP.findall(block)]
    if not steps:
        sys.exit(f"{page} has no commands")
    with tempfile.TemporaryDirectory() as directory:
        programs = Path(directory, "target/release")
        programs.mkdir(parents=True)
        (programs / "slotwise").symlink_to(binary)
        os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
        first, second = Terminal(directory), Terminal(directory)
        # A page that starts no cluster supposes that one runs.
        if not STARTS_CLUSTER.match(steps[0][0]):
            first.start("slotwise up")
        for command, shown in steps:
            print(f"{page}$ {command}", flush=True)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while True:
                is_up = STARTS_CLUSTER.match(command)
                succeeded, output = (True, first.start(command)) if is_up else second.run(command)
                if succeeded and matches(shown, output):
                    break
                if not ONLY_READS.match(command) or time.monotonic() > deadline:
                    sys.exit("\n".join([*output, "That failed, or is not what the page shows."]))
                time.sleep(0.2)
        first.close()
        second.close()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sandbox.enter()
    for page in PAGES:
        follow(page, Path(sys.argv[1]).resolve())


if __name__ == "__main__":
    main()
