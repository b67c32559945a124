"""Commands that are never sent, because Slotwise differs on purpose (see docs/commands.md)."""

import re
from itertools import pairwise

from ..harness.resp import Argv

LARGEST = b"9223372036854775807"
SMALLEST = b"-9223372036854775808"
COORDINATE = re.compile(rb"-?\d+\.\d+")
MALFORMED_REGEXES = (b"+", b"+1", b"(1", b"[a")
WIDEST_POLYGON = 170


def is_avoided(argv: Argv) -> bool:
    name = argv[0].upper()
    # Redis cuts the index of a small list to 32 bits, and then sets the wrong element.
    if name == b"LSET":
        return LARGEST in argv[2:3] or SMALLEST in argv[2:3]
    # Redis's own overflow check overflows, and saturates in the wrong direction. And when every
    # write fails, it lengthens the string but tells neither its replicas nor its watchers.
    if name == b"BITFIELD":
        return SMALLEST in argv or b"FAIL" in map(bytes.upper, argv[:4])
    # Given a deadline that has passed, Redis stores the keys and announces their expiry later.
    if name == b"MSETEX":
        return any(word in (b"EXAT", b"PXAT") and time == b"1" for word, time in pairwise(argv))
    # The two libraries of regular expressions refuse different mistakes, in different words.
    if name == b"ARGREP":
        return any(word == b"RE" and text in MALFORMED_REGEXES for word, text in pairwise(argv))
    # Valkey may miss places in a polygon that spans more than half the globe.
    if b"BYPOLYGON" in argv:
        numbers = [float(word) for word in argv if COORDINATE.fullmatch(word)]
        return max(numbers, default=0) - min(numbers, default=0) > WIDEST_POLYGON
    # RedisJSON's arithmetic overflows on this index.
    if name == b"JSON.ARRTRIM":
        return SMALLEST in argv
    # Redis passes over blanks before a stream ID.
    return name.startswith(b"X") and b" 1" in argv
