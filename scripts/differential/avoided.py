"""Commands that are never sent, because Slotwise differs on purpose (see docs/commands.md)."""

from .resp import Argv

LARGEST = b"9223372036854775807"
SMALLEST = b"-9223372036854775808"


def is_avoided(argv: Argv) -> bool:
    name = argv[0].upper()
    # Redis cuts the index of a small list to 32 bits, and then sets the wrong element.
    if name == b"LSET":
        return LARGEST in argv[2:3] or SMALLEST in argv[2:3]
    # Redis's own overflow check overflows, and saturates in the wrong direction.
    if name == b"BITFIELD":
        return SMALLEST in argv
    # Redis passes over blanks before a stream ID.
    return name.startswith(b"X") and b" 1" in argv
