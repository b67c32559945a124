"""Run as `python3 -m scripts.differential SLOTWISE REDIS_SERVER [--seed N] [--count N]`.

The commands go in rounds, each from an empty keyspace with its own seed, protocol and encoding
limits. Replies and keyspace notifications must agree. After a round, the data must be the same on
Redis, on Slotwise and on Slotwise's replica, and must survive DUMP and RESTORE in both directions;
after some rounds, an RDB file and the append-only files too.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

from ..harness.servers import running
from . import contents, modules, rounds, transcript, workload
from .contents import Difference
from .report import report_all
from .values import UNPREDICTABLE_KEY

ROUNDS_PER_FILE_EXCHANGE = 20
APPEND_ONLY = ["--appendonly", "yes"]


class Bench:
    """Slotwise with a replica, Redis, and a spare of each for payloads to be restored into."""

    def __init__(self, stack: ExitStack, slotwise: Path, redis: list[str], io_threads: int) -> None:
        self.our_program = [str(slotwise), "node", "--io-threads", str(io_threads)]
        self.their_program = redis
        self.ours, self.replica, self.our_spare = (
            stack.enter_context(running(self.our_program + more)) for more in (APPEND_ONLY, [], [])
        )
        self.theirs, self.their_spare = (
            stack.enter_context(running(self.their_program + more)) for more in (APPEND_ONLY, [])
        )
        self.replica.connection.call(f"REPLICAOF 127.0.0.1 {self.ours.port}")
        self.modules = modules.loaded(self.theirs.connection)

    def play(self, seed: int, length: int) -> list[Difference]:
        random = Random(seed)
        settings = workload.settings(random)
        self.replica.connection.pipeline(settings)
        commands = settings + workload.commands(random, length, self.modules)
        ours, theirs = (
            transcript.record(server.port, commands, protocol=2 + seed % 2)
            for server in (self.ours, self.theirs)
        )
        return transcript.differences(commands, ours, theirs)

    def check_data(self, exchange_files: bool) -> Iterator[tuple[str, list[Difference]]]:
        ours, theirs = self.ours.connection, self.theirs.connection
        yield "data", contents.differences(ours, theirs, UNPREDICTABLE_KEY)
        # WAIT covers this connection's writes, and so all that came before them.
        ours.call("SET last-write 1")
        if ours.call("WAIT 1 30000").text != b"1":
            raise TimeoutError("the replica did not catch up")
        yield "replica", contents.differences(self.replica.connection, ours)
        contents.copy_by_dump(ours, self.their_spare.connection)
        yield "our DUMP", contents.differences(ours, self.their_spare.connection)
        contents.copy_by_dump(theirs, self.our_spare.connection)
        yield "their DUMP", contents.differences(self.our_spare.connection, theirs)
        if exchange_files:
            with running(self.their_program, self.ours.save()) as loaded:
                yield "our RDB", contents.differences(ours, loaded.connection)
            with running(self.our_program, self.theirs.save()) as loaded:
                yield "their RDB", contents.differences(loaded.connection, theirs)
            # A replay makes a HyperLogLog dense at the limit of the server that replays it.
            limit = ours.call("CONFIG GET hll-sparse-max-bytes").items[1].text.decode()
            replaying = [*APPEND_ONLY, "--hll-sparse-max-bytes", limit]
            for rewritten in (False, True):
                files = self.ours.append_only_files(rewritten)
                with running(self.their_program + replaying, files) as loaded:
                    yield "our AOF", contents.differences(ours, loaded.connection)
                files = self.theirs.append_only_files(rewritten)
                # Redis logs no consumer that has read nothing, so it is compared after a restart.
                with (
                    running(self.our_program + replaying, files) as loaded,
                    running(self.their_program + replaying, files) as again,
                ):
                    yield "their AOF", contents.differences(loaded.connection, again.connection)


def main() -> int:
    parser = rounds.parser_for(__doc__, "Redis 8.8")
    parser.add_argument("--io-threads", type=int, default=1, help="for Slotwise")
    modules.add_option(parser)
    options = parser.parse_args()
    redis = modules.loading(options.server.resolve(), options.module)
    total = 0
    with ExitStack() as stack:
        bench = Bench(stack, options.slotwise.resolve(), redis, options.io_threads)
        for number, (seed, length) in enumerate(rounds.of(options)):
            stages = [("reply", bench.play(seed, length))]
            if not stages[0][1]:
                stages += bench.check_data(number % ROUNDS_PER_FILE_EXCHANGE == 0)
            total += report_all(seed, stages)
    print(f"{total} differences in {options.count} commands from seed {options.seed}")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
