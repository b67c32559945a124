"""The Bloom filter commands to send."""

from ..harness.resp import Argv, Reply
from .values import Value, between, mostly, one_of

VALUES: dict[str, Value] = {
    # No other family uses these keys, since Redis refuses to COPY a filter.
    "filter": one_of("bf:1 bf:2 bf:3 bf:4"),
    "item": between(0, 400),
    "error_rate": mostly(one_of("0.01 0.1 0.25 0.5 0.001 1e-9"), one_of("0 1 -1 x")),
    "capacity": mostly(one_of("1 2 5 30 1000"), one_of("0 -1 x 30000 1073741825")),
    "expansion": mostly(between(0, 4), one_of("-1 x 32769")),
    "chunk_cursor": mostly(between(0, 40), one_of("-1 x 150 9999999")),
}

DAMAGEABLE = """
8 BF.ADD $filter $item
4 BF.MADD $filter {$item}
4 BF.EXISTS $filter $item
2 BF.MEXISTS $filter {$item}
BF.CARD $filter
2 BF.INFO $filter [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]
2 BF.SCANDUMP $filter $chunk_cursor
3 BF.RESERVE $filter $error_rate $capacity [EXPANSION $expansion] [NONSCALING]
"""

DESIGN = "[CAPACITY $capacity] [ERROR $error_rate] [EXPANSION $expansion] [NOCREATE] [NONSCALING]"

#: The module knows the options of BF.INSERT by their first letters, so damage would pass for one.
EXACT = f"""
3 BF.INSERT $filter {DESIGN} ITEMS {{$item}}
BF.LOADCHUNK $filter $chunk_cursor $item
BF.DEBUG $filter
2 (DEL | TYPE) $filter
(RENAME $filter $filter | SET bf:4 text | EXPIRE $filter $seconds)
"""

READERS = {b"MBbloom--": ["BF.SCANDUMP @ 0", "BF.SCANDUMP @ 1", "BF.SCANDUMP @ 9"]}


def comparable(argv: Argv, reply: Reply) -> Reply:
    """The module prints six digits of an error rate."""
    if argv[0] == b"BF.DEBUG":
        lines = (it._replace(text=it.text.split(b" ratio:")[0]) for it in reply.items)
        return reply._replace(items=tuple(lines))
    return reply
