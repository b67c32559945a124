"""Measures Slotwise beside Redis and Valkey. Linux only; needs two cores and redis-benchmark."""

import argparse
from pathlib import Path

from . import eviction, failover, figures, growth, loading, memory, report, snapshot, speed
from .everyday import memory as everyday_memory
from .everyday import speed as everyday_speed
from .systems import System

SUITES = {
    "everyday": everyday_speed.run,
    "everyday-memory": everyday_memory.run,
    "speed": speed.run,
    "memory": memory.run,
    "failover": failover.run,
    "snapshot": snapshot.run,
    "loading": loading.run,
    "growth": growth.run,
    "eviction": eviction.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, help="redis-server, with redis-cli beside it")
    parser.add_argument("--valkey", type=Path, help="valkey-server, with valkey-cli beside it")
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=list(SUITES))
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--only", default="", help="only the rows whose names contain this")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("target/figures.json"),
        help="collects the figures, so that suites can be run one at a time",
    )
    parser.add_argument(
        "--publish", type=Path, metavar="PAGE", help="rewrite its table and chart from --results"
    )
    arguments = parser.parse_args()

    systems = [System("Slotwise", (str(arguments.slotwise.absolute()), "node"))]
    for name, binary in [("Redis", arguments.redis), ("Valkey", arguments.valkey)]:
        if binary:
            systems.append(System(name, (str(binary.absolute()),)))
    plan = figures.Plan(systems, arguments.rounds, arguments.only)
    for suite in arguments.suites:
        measured = []
        for figure in SUITES[suite](plan):
            print(f"{figure.group}: {report.row(figure)}", flush=True)
            figures.update(arguments.results, [figure])
            measured.append(figure)
        for title, members in report.grouped(measured).items():
            for line in report.mean_row(members):
                print(f"{title}: {line}", flush=True)
    if arguments.publish:
        names, measured = [system.name for system in systems], figures.read(arguments.results)
        if any(len(figure.values) != len(names) for figure in measured):
            parser.error(f"{arguments.results} has figures for other systems than {names}")
        report.publish(arguments.publish, names, measured)


main()
