"""Run as `python3 -m scripts.differential.routed SLOTWISE REDIS_SERVER [--seed N] [--count N]`.

The commands go in rounds, each in a whole database and with its own seed. Several connections take
turns, while shards switch over and the database's slot moves. Replies, messages, keyspace
notifications, invalidations and the data at the end must agree, except as docs/router.md says.
"""

import sys
from contextlib import ExitStack

from ...harness.servers import running
from .. import rounds
from ..report import report
from .cluster import running_cluster
from .round import Round


def main() -> int:
    parser = rounds.parser_for(__doc__, "Redis 8.8")
    parser.add_argument("--port", type=int, help="the first of 10 to use, instead of any free ones")
    options = parser.parse_args()
    seed, sent, total, excused = options.seed, 0, 0, 0
    with (
        running([str(options.server.resolve())]) as redis,
        running_cluster(options.slotwise, options.port) as cluster,
    ):
        # However short the run, it meets every kind of change.
        while sent < options.count or not cluster.has_made_every_change():
            with ExitStack() as stack:
                played = Round(stack, seed, cluster, redis.port)
                for stage, difference in played.play(rounds.LENGTH):
                    report(seed, stage, difference)
                    total += 1
            seed, sent, excused = seed + 1, sent + played.sent, excused + played.broken_watches
    changes = ", ".join(f"{count} x {name}" for name, count in cluster.changes.items())
    print(f"{total} differences in {sent} commands from seed {options.seed}")
    print(f"Meanwhile: {changes}. These ended {excused} watches.")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
