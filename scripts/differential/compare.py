"""Decides whether two replies agree, leaving out only what Redis leaves open."""

import re
from collections.abc import Callable
from itertools import pairwise

from ..harness.resp import Argv, Reply
from .modules import MODULES

View = Callable[[Reply], Reply]

#: How far apart the two servers' clocks may be when they run the same command.
CLOCK_SLACK_SECONDS = 100
TIMES = {
    **dict.fromkeys((b"TTL", b"EXPIRETIME", b"HTTL", b"HEXPIRETIME"), 1),
    **dict.fromkeys((b"PTTL", b"PEXPIRETIME", b"HPTTL", b"HPEXPIRETIME"), 1000),
}
#: Fields of XINFO that hold a time, or describe a structure that only Redis has.
INCOMPARABLE_FIELDS = {
    *(b"idle", b"inactive", b"seen-time", b"active-time"),
    *(b"radix-tree-keys", b"radix-tree-nodes"),
}
#: How many items at the start of ARINFO are not about the layout.
ARRAY_FACTS = 6
FLOAT = re.compile(rb"-?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+|\d{17})")
HIDDEN = Reply("hidden")


def unordered(reply: Reply) -> Reply:
    return reply._replace(items=tuple(sorted(reply.items)))


def unordered_pairs(reply: Reply) -> Reply:
    pairs = sorted(reply.items[at : at + 2] for at in range(0, len(reply.items), 2))
    return reply._replace(items=sum(pairs, ()))


def floats_by_value(reply: Reply) -> Reply:
    """Redis at times spells a float with more digits than it takes to read it back."""
    text = b"%r" % float(reply.text) if FLOAT.fullmatch(reply.text) else reply.text
    return Reply(reply.kind, text, tuple(map(floats_by_value, reply.items)))


def shape(reply: Reply) -> Reply:
    return Reply(reply.kind, b"", tuple(map(shape, reply.items)))


def scanned(view: View) -> View:
    return lambda reply: reply._replace(items=(*reply.items[:1], *map(view, reply.items[1:])))


def without_delivery_times(entries: Reply) -> Reply:
    """Each pending entry ends with a time and a delivery count."""
    hidden = (e._replace(items=(*e.items[:-2], HIDDEN, *e.items[-1:])) for e in entries.items)
    return entries._replace(items=tuple(hidden))


def pending(reply: Reply) -> Reply:
    is_summary = reply.items and reply.items[0].kind == ":"
    return reply if is_summary else without_delivery_times(reply)


def field(reply: Reply, name: bytes, default: int | None) -> int | None:
    values = (value for key, value in pairwise(reply.items) if key.text == name)
    return next((int(value.text) for value in values if value.kind == ":"), default)


def stream_info(reply: Reply, entries_added: int | None = None) -> Reply:
    entries_added = field(reply, b"entries-added", entries_added)
    # A client can set a group's count beyond the stream's, but no snapshot may hold that.
    read = field(reply, b"entries-read", None)
    is_beyond = read is not None and entries_added is not None and read >= entries_added
    hidden = INCOMPARABLE_FIELDS | ({b"entries-read", b"lag"} if is_beyond else set())
    items = [stream_info(item, entries_added) for item in reply.items]
    for at in range(1, len(items), 2):
        if items[at - 1].text in hidden:
            items[at] = HIDDEN
        elif items[at - 1].text == b"pending":
            items[at] = without_delivery_times(items[at])
    return reply._replace(items=tuple(items))


def claimed(reply: Reply) -> Reply:
    """With CLAIM, each entry ends with a time and a delivery count."""
    if [item.kind for item in reply.items] == ["$", "*", ":", ":"]:
        return reply._replace(items=(*reply.items[:2], HIDDEN, reply.items[3]))
    return reply._replace(items=tuple(map(claimed, reply.items)))


def array_info(reply: Reply) -> Reply:
    layout = (HIDDEN if at % 2 else item for at, item in enumerate(reply.items[ARRAY_FACTS:]))
    return reply._replace(items=(*reply.items[:ARRAY_FACTS], *layout))


def unsigned_zeros(reply: Reply) -> Reply:
    text = b"0" if reply.text == b"-0" else reply.text
    return Reply(reply.kind, text, tuple(map(unsigned_zeros, reply.items)))


VIEWS: dict[bytes, View] = {
    **dict.fromkeys((b"KEYS", b"HKEYS", b"HVALS"), unordered),
    **dict.fromkeys((b"SMEMBERS", b"SINTER", b"SUNION", b"SDIFF"), unordered),
    **dict.fromkeys((b"RANDOMKEY", b"SPOP"), shape),
    **dict.fromkeys((b"SRANDMEMBER", b"HRANDFIELD", b"ZRANDMEMBER"), shape),
    **dict.fromkeys((b"SCAN", b"SSCAN"), scanned(unordered)),
    b"HSCAN": scanned(unordered_pairs),
    b"ZSCAN": scanned(lambda found: unordered_pairs(floats_by_value(found))),
    b"HGETALL": unordered_pairs,
    b"XPENDING": pending,
    b"XINFO": stream_info,
    b"XREADGROUP": claimed,
    b"ARINFO": array_info,
    b"AROP": unsigned_zeros,
}


def times_agree(ours: Reply, theirs: Reply, slack: int) -> bool:
    if ours.kind == theirs.kind == ":" and min(int(ours.text), int(theirs.text)) > 0:
        return abs(int(ours.text) - int(theirs.text)) <= slack
    return (ours[:2], len(ours.items)) == (theirs[:2], len(theirs.items)) and all(
        times_agree(a, b, slack) for a, b in zip(ours.items, theirs.items, strict=True)
    )


def comparable(argv: Argv, reply: Reply) -> Reply:
    name = argv[0].upper()
    for module in MODULES.values():
        if name.startswith(module.prefix):
            return module.comparable(argv, reply)
    if name.startswith(b"GEO"):
        is_ordered = name in (b"GEOPOS", b"GEOHASH") or b"ASC" in argv or b"DESC" in argv
        return floats_by_value(reply if is_ordered else unordered(reply))
    view = scanned(unordered) if b"NOVALUES" in argv or b"NOSCORES" in argv else VIEWS.get(name)
    return view(reply) if view and reply.kind != "-" else reply


def agree(argv: Argv, ours: Reply, theirs: Reply) -> bool:
    name = argv[0].upper()
    if ours == theirs:
        return True
    if name in TIMES:
        return times_agree(ours, theirs, CLOCK_SLACK_SECONDS * TIMES[name])
    return comparable(argv, ours) == comparable(argv, theirs)
