"""Runs the benchmarks and prints their results as Markdown tables. Linux only; needs two cores."""

import argparse
from pathlib import Path

from . import eviction, memory, snapshot, speed
from .systems import System

SUITES = {
    "speed": speed.run,
    "memory": memory.run,
    "snapshot": snapshot.run,
    "eviction": eviction.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, help="redis-server")
    parser.add_argument("--valkey", type=Path, help="valkey-server")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--only", default="", help="only the rows whose names contain this")
    arguments = parser.parse_args()

    systems = [System("Slotwise", (str(arguments.slotwise.absolute()), "node"))]
    for name, binary in [("Redis", arguments.redis), ("Valkey", arguments.valkey)]:
        if binary:
            systems.append(System(name, (str(binary.absolute()),)))
    for suite in arguments.suites:
        SUITES[suite](systems, arguments.rounds, arguments.only)
        print()


main()
