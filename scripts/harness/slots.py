"""Where keys go."""

from binascii import crc_hqx

SLOTS = 16_384


def slot_of(hashed: bytes) -> int:
    """Takes a hash tag without its braces, or a key that has none."""
    return crc_hqx(hashed, 0) % SLOTS
