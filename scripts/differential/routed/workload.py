"""What the workers send besides the commands for a single node."""

from hashlib import sha1
from itertools import pairwise
from random import Random

from ...harness.resp import Argv, words
from .. import workload
from ..values import WRONG_TYPE_KEY, any_key

CHANNELS = (b"news", b"sport")
LARGEST_BITS = 21
#: These let a group have read more than its stream has had. A move caps that (docs/commands.md).
STREAM_COUNTERS = (b"ENTRIESADDED", b"ENTRIESREAD")

#: A command that waits, and one that lets it go on. Nothing else uses these keys.
WAITS = [
    ("BLPOP queue:a queue:b 0", "RPUSH queue:b job"),
    ("BLMOVE queue:c queue:done LEFT RIGHT 100", "LPUSH queue:c job"),
    ("BZPOPMIN queue:z 0", "ZADD queue:z 1.5 job"),
    ("BLMPOP 0 2 queue:d queue:e RIGHT COUNT 2", "RPUSH queue:d one two"),
    ("XREAD BLOCK 0 STREAMS queue:@ 0", "XADD queue:@ 1-1 job 1"),
]
SCRIPTS = [
    b"return redis.call('TYPE', KEYS[1])",
    b"return redis.call('INCR', 'made-up:' .. KEYS[1])",
    b"local keys = redis.call('KEYS', 's*') table.sort(keys) return keys",
    b"return {redis.call('DBSIZE'), #redis.call('SCAN', 0, 'COUNT', 100000)[2]}",
]


def payload(random: Random) -> bytes:
    """Each power of two is as likely a size as any other."""
    return random.randbytes(int(2 ** random.uniform(0, LARGEST_BITS)))


def is_changed_by_moves(argv: Argv) -> bool:
    """A move also puts the deliveries of one millisecond in the order of their ids."""
    claims_by_age = (b"CLAIM", b"0") in pairwise(argv)
    return claims_by_age or any(word.upper() in STREAM_COUNTERS for word in argv[3:])


class Workload:
    def __init__(self, random: Random, database: int) -> None:
        self._random, self._database = random, database
        self._shas = [b"0" * 40]

    def unit(self) -> list[Argv]:
        """Commands that leave no transaction open and the same database selected."""
        random = self._random
        kinds = {
            self._ordinary: 900,
            self._transaction: 30,
            self._watch: 10,
            self._script: 25,
            self._message: 15,
            self._sizes: 8,
            self._elsewhere: 4,
            self._flush: 1,
        }
        while True:
            unit = random.choices(list(kinds), list(kinds.values()))[0]()
            if not any(map(is_changed_by_moves, unit)):
                return unit

    def _ordinary(self) -> list[Argv]:
        return [workload.command(self._random, workload.ANYWHERE)]

    def _transaction(self) -> list[Argv]:
        return workload.transaction(self._random)

    def _watch(self) -> list[Argv]:
        return [[b"WATCH", any_key(self._random)]]

    def _script(self) -> list[Argv]:
        random = self._random
        arguments = [b"1", any_key(random)] if random.random() < 0.8 else [b"0"]
        if random.random() < 0.15:
            source = b"%b -- %d" % (random.choice(SCRIPTS), random.getrandbits(64))
            self._shas.append(sha1(source).hexdigest().encode())
            return [[b"EVAL", source, *arguments]]
        run = [b"EVALSHA", random.choice(self._shas), *arguments]
        units: list[list[Argv]] = [
            [run],
            [[b"MULTI"], run, [b"INCR", b"runs"], [b"EXEC"]],
            [[b"SCRIPT", b"EXISTS", *random.choices(self._shas, k=2)]],
        ]
        return random.choice(units)

    def _message(self) -> list[Argv]:
        return [[b"PUBLISH", self._random.choice(CHANNELS), payload(self._random)[:100_000]]]

    def _sizes(self) -> list[Argv]:
        value = payload(self._random)
        units: list[list[Argv]] = [
            [[b"ECHO", value]],
            [[b"SET", b"large", value], words("MGET large large"), words("GETDEL large")],
        ]
        return self._random.choice(units)

    def _elsewhere(self) -> list[Argv]:
        """In a database on another shard, once by itself and once in a transaction."""
        away, back = (words(f"SELECT {n}") for n in (self._database % 15 + 1, self._database))
        work = [words("INCR elsewhere"), words("DBSIZE")]
        multi, unwatch, execute = words("MULTI"), words("UNWATCH"), words("EXEC")
        units: list[list[Argv]] = [
            [away, *work, back],
            [unwatch, multi, away, *work, execute, *work, back],
            [unwatch, multi, away, *work, back, execute],
        ]
        return self._random.choice(units)

    def _flush(self) -> list[Argv]:
        return [words("FLUSHDB"), [b"SET", WRONG_TYPE_KEY, b"text"]]
