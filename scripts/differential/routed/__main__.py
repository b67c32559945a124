"""Run as `python3 -m scripts.differential.routed SLOTWISE REDIS_SERVER [--seed N] [--count N]`.

The commands go in rounds, each in a whole database and with its own seed. Several connections take
turns, while shards switch over and the database's slot moves. Replies, messages, keyspace
notifications, invalidations and the data at the end must agree, except as docs/router.md says.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from ...harness.servers import running
from ..report import report
from .cluster import running_cluster
from .round import Round

ROUND_LENGTH = 2500


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path, help="the slotwise binary")
    parser.add_argument("redis", type=Path, help="the redis-server binary of Redis 8.8")
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--count", type=int, default=100_000, help="commands to send at least")
    parser.add_argument("--port", type=int, help="the first of 10 to use, instead of any free ones")
    options = parser.parse_args()
    seed, sent, total, excused = options.seed, 0, 0, 0
    with (
        running([str(options.redis.resolve())]) as redis,
        running_cluster(options.slotwise, options.port) as cluster,
    ):
        # However short the run, it meets every kind of change.
        while sent < options.count or not cluster.has_made_every_change():
            with ExitStack() as stack:
                played = Round(stack, seed, cluster, redis.port)
                for stage, difference in played.play(ROUND_LENGTH):
                    report(seed, stage, difference)
                    total += 1
            seed, sent, excused = seed + 1, sent + played.sent, excused + played.broken_watches
    changes = ", ".join(f"{count} x {name}" for name, count in cluster.changes.items())
    print(f"{total} differences in {sent} commands from seed {options.seed}")
    print(f"Meanwhile: {changes}. These ended {excused} watches.")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
