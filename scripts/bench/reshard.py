"""Measures `redis-cli --cluster reshard`, which moves one slot at a time, key by key. Linux only.

Each run gets a fresh cluster of three shards with a replica each, and the systems take turns. A
client increments counters throughout, one request at a time. Nobody saves to disk.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

from ..harness.fleet import address
from ..harness.slots import SLOTS
from .clusters import owner
from .elastic import MOVED_SLOTS, Client, Tally, counting, filled, header, row

SYSTEMS = ["Slotwise", "Redis"]


def one_run(name: str, options: argparse.Namespace) -> Tally:
    with filled(name, options, options.keys) as client:
        seed = options.port
        source, target = client.owners[0], client.owners[SLOTS // 2]
        command = [options.redis.with_name("redis-cli"), "--cluster", "reshard", address(seed)]
        for option, port in [("--cluster-from", source), ("--cluster-to", target)]:
            command += [option, client.node(port).call("CLUSTER MYID").text.decode()]
        command += ["--cluster-slots", str(options.slots), "--cluster-yes"]
        with counting(seed) as tally:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        if owner(client.node(source), options.slots - 1) != target:
            raise RuntimeError(f"{name} has not moved the slots")
        tally.lost += Client(source).missing(options.keys)
        return tally


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench.reshard", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--redis", type=Path, required=True, help="with redis-cli beside it")
    parser.add_argument("--slots", type=int, default=MOVED_SLOTS, help="how many move")
    parser.add_argument("--keys", type=int, default=200_000, help="in the whole cluster")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--port", type=int, default=7001)
    options = parser.parse_args()
    if not 0 < options.slots < SLOTS // 3:
        parser.error(f"--slots must be between 1 and {SLOTS // 3 - 1}")

    turns = [[one_run(name, options) for name in SYSTEMS] for _ in range(options.rounds)]
    header(f"{options.slots:,} slots", "Time", "Writes a second", "Longest wait", "Errors", "Lost")
    for name, runs in zip(SYSTEMS, zip(*turns, strict=True), strict=True):
        row(
            name,
            f"{statistics.median(run.seconds for run in runs):.2f} s",
            f"{statistics.median(run.counts.total() / run.seconds for run in runs):,.0f}",
            f"{statistics.median(run.longest_ms for run in runs):.1f} ms",
            sum(run.errors for run in runs),
            sum(run.lost + run.doubled for run in runs),
        )


if __name__ == "__main__":
    main()
