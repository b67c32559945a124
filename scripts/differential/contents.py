"""Compares everything that two servers hold."""

from collections.abc import Iterator
from typing import NamedTuple

from ..harness.resp import Argv, Connection, Reply, words
from .compare import agree, unsigned_zeros
from .modules import MODULES

READERS = {
    b"string": ["GET @"],
    b"list": ["LRANGE @ 0 -1"],
    b"set": ["SMEMBERS @"],
    b"zset": ["ZRANGE @ 0 -1 WITHSCORES"],
    b"hash": ["HGETALL @"],
    b"stream": ["XINFO STREAM @ FULL COUNT 0"],
    b"array": ["ARSCAN @ 0 18446744073709551614", "ARNEXT @"],
    **{kind: lines for module in MODULES.values() for kind, lines in module.readers.items()},
}


class Difference(NamedTuple):
    argv: Argv
    ours: Reply
    theirs: Reply


def keys(connection: Connection) -> list[bytes]:
    return sorted(key.text for key in connection.call("KEYS *").items)


def questions(connection: Connection, ignored: bytes | None) -> Iterator[Argv]:
    """Commands whose replies, taken together, show all the data."""
    yield words("KEYS *")
    for key in keys(connection):
        if key == ignored:
            continue
        kind = connection.call("TYPE", key).text
        for line in ["TYPE @", "PEXPIRETIME @", *READERS[kind]]:
            yield [key if word == b"@" else word for word in words(line)]
        if kind == b"hash":
            fields = [field.text for field in connection.call("HKEYS", key).items]
            yield [b"HPEXPIRETIME", key, b"FIELDS", b"%d" % len(fields), *fields]


def differences(
    ours: Connection, theirs: Connection, ignored: bytes | None = None
) -> list[Difference]:
    asked = list(questions(theirs, ignored))
    answers = zip(asked, ours.pipeline(asked), theirs.pipeline(asked), strict=True)
    return [Difference(*answer) for answer in answers if not is_same(*answer)]


def is_same(argv: Argv, ours: Reply, theirs: Reply) -> bool:
    """Both servers drop the sign of a zero score when they load a sorted set as a listpack."""
    if argv[0] == b"ZRANGE" and ours != theirs:
        ours, theirs = unsigned_zeros(ours), unsigned_zeros(theirs)
    return agree(argv, ours, theirs)


def copy_by_dump(source: Connection, target: Connection) -> None:
    target.call("FLUSHALL")
    for key in keys(source):
        deadline = max(0, int(source.call("PEXPIRETIME", key).text))
        payload = source.call("DUMP", key).text
        # A key that is refused shows up as missing.
        target.pipeline([[b"RESTORE", key, b"%d" % deadline, payload, b"ABSTTL"]])
