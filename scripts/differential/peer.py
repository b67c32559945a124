"""Run as `python3 -m scripts.differential.peer SLOTWISE SERVER [--seed N] [--count N]`.

SERVER is redis-server or valkey-server. It is given random commands while a Slotwise node and a
server of its own kind are its replicas, and after each round the two replicas must hold the same.
A primary is not the measure, since it keeps some counts of a stream to itself.

With Valkey, each round first compares replies, notifications and data for the commands and options
that Redis lacks. With either, it compares the replies to some commands about the server itself.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from random import Random

from ..harness.resp import Argv, Reply
from ..harness.servers import running, wait_until
from . import administration, contents, modules, rounds, transcript, workload
from .compare import agree
from .contents import Difference
from .report import report_all

#: The share of commands whose outcome only the primary can decide.
REPORTED_SHARE = 0.02
#: The fields of XINFO STREAM that Valkey lacks, or estimates otherwise than Redis, begin so.
FIELDS_OF_REDIS = (b"idmp-", b"pids-", b"iids-", b"nacked-", b"entries-read", b"lag")
#: Of a field, in Redis and Slotwise.
LATEST_DEADLINE = 2**46 - 1


def common_fields(reply: Reply) -> Reply:
    items = list(map(common_fields, reply.items))
    for at in reversed(range(0, len(items), 2)):
        if items[at].text.startswith(FIELDS_OF_REDIS):
            del items[at : at + 2]
    return reply._replace(items=tuple(items))


def is_open_on_valkey(argv: Argv) -> bool:
    """What Valkey stores for a negative offset depends on the encoding."""
    is_negative = (it.upper() == b"LIMIT" and at.startswith(b"-") for it, at in pairwise(argv))
    return argv[0].upper() == b"ZRANGESTORE" and any(is_negative)


def capped_deadlines(reply: Reply) -> Reply:
    text = b"%d" % min(int(reply.text), LATEST_DEADLINE) if reply.kind == ":" else reply.text
    return Reply(reply.kind, text, tuple(map(capped_deadlines, reply.items)))


def read_counts(reply: Reply) -> list[Reply]:
    own = [value for name, value in pairwise(reply.items) if name.text == b"entries-read"]
    return own + [count for item in reply.items for count in read_counts(item)]


def without_counts(reply: Reply) -> Reply:
    named = zip((reply, *reply.items), reply.items, strict=False)
    kept = (item for name, item in named if name.text not in (b"entries-read", b"lag"))
    return reply._replace(items=tuple(map(without_counts, kept)))


class Bench:
    def __init__(self, stack: ExitStack, slotwise: Path, peer: list[str]) -> None:
        ours, theirs = [str(slotwise), "node"], [*peer, "--repl-diskless-sync-delay", "0"]
        self.ours, self.our_replica, self.theirs, self.their_replica = (
            stack.enter_context(running(program)) for program in (ours, ours, theirs, theirs)
        )
        self.is_valkey = "valkey_version" in self.theirs.connection.info("server")
        self.modules = modules.loaded(self.theirs.connection)
        for replica in (self.our_replica, self.their_replica):
            replica.connection.call(f"REPLICAOF 127.0.0.1 {self.theirs.port}")
        wait_until(self.are_replicas_level, "the replicas")

    def are_replicas_level(self) -> bool:
        self.theirs.connection.call("SET last-write 1")
        return self.theirs.connection.call("WAIT 2 1000").text == b"2"

    def compare_replicas(self) -> list[Difference]:
        wait_until(self.are_replicas_level, "the replicas")
        found = contents.differences(self.our_replica.connection, self.their_replica.connection)
        if self.is_valkey:
            found = [Difference(argv, *map(common_fields, replies)) for argv, *replies in found]
            found = [
                it._replace(theirs=capped_deadlines(it.theirs))
                if it.argv[0] == b"HPEXPIRETIME"
                else it
                for it in found
            ]
        return [it for it in found if not agree(*it) and not self.is_as_on_primary(it)]

    def is_as_on_primary(self, difference: Difference) -> bool:
        """Redis's replica lowers a group's count that a client has set too high. Ours keeps it."""
        argv, ours, theirs = difference
        if argv[0] != b"XINFO" or not agree(argv, without_counts(ours), without_counts(theirs)):
            return False
        return read_counts(ours) == read_counts(self.theirs.connection.pipeline([argv])[0])

    def play(self, seed: int, length: int) -> Iterator[tuple[str, list[Difference]]]:
        random = Random(seed)
        commands = administration.commands(random, length // 10, self.is_valkey)
        replies = (server.connection.pipeline(commands) for server in (self.ours, self.theirs))
        compared = map(Difference, commands, *replies)
        yield "administration", [it for it in compared if not agree(*it)]
        if self.is_valkey:
            commands = workload.valkey_commands(random, length)
            ours, theirs = (
                transcript.record(server.port, commands, 2 + seed % 2, classes="EA")
                for server in (self.ours, self.theirs)
            )
            yield "reply", transcript.differences(commands, ours, theirs)
            yield "data", contents.differences(self.ours.connection, self.theirs.connection)
            yield "replica of Valkey's own", self.compare_replicas()
        mixed: list[Argv] = []
        for argv in workload.commands(random, length, self.modules):
            mixed += [] if self.is_valkey and is_open_on_valkey(argv) else [argv]
            if random.random() < REPORTED_SHARE:
                mixed.append(workload.command(random, workload.REPORTED))
        self.theirs.connection.pipeline(mixed)
        yield "replica", self.compare_replicas()

    def full_syncs(self) -> int:
        return int(self.theirs.connection.info("stats")["sync_full"])


def main() -> int:
    parser = rounds.parser_for(__doc__, "Redis 8.8 or Valkey 9.1")
    modules.add_option(parser)
    options = parser.parse_args()
    server = modules.loading(options.server.resolve(), options.module)
    total = 0
    with ExitStack() as stack:
        bench = Bench(stack, options.slotwise.resolve(), server)
        syncs = bench.full_syncs()
        for seed, length in rounds.of(options):
            total += report_all(seed, bench.play(seed, length))
            # A new snapshot would hide a difference.
            if bench.full_syncs() > syncs:
                syncs, total = bench.full_syncs(), total + 1
                log = (bench.our_replica.directory / "log").read_text().splitlines()
                warnings = [line for line in log if "WARN" in line]
                print(f"seed {seed}: a replica took a new snapshot", *warnings[-1:], flush=True)
    print(f"{total} differences in {options.count} commands from seed {options.seed}")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
