"""The arguments that templates ask for: few enough to collide, and rich in edge cases."""

from collections.abc import Callable
from random import Random

from ..harness.resp import words

Value = Callable[[Random], bytes]

#: Holds a string throughout, for the families whose keys must not be mixed with others.
WRONG_TYPE_KEY = b"wrong"
#: SPOP takes different members from this key on each server.
UNPREDICTABLE_KEY = b"unpredictable"

#: None of these is a small positive number, which as a lifetime would run out during a round.
JUNK = [
    b"",
    b" 1",
    *words("x -1 0 -5 1.5 +1 01 nan inf (1 [a - + 9223372036854775807 -9223372036854775808"),
    b"9223372036854775808",
]
FAR_FUTURE = 4_000_000_000
#: Streams with ids from here on give the same ids on each server, and forget no producer.
FUTURE_MS = b"4000000000000"
FAR_INDEXES = "4294967296 9223372036854775807 9223372036854775808 18446744073709551614"
SHARED_FAMILIES = ("string", "list", "set", "hash", "zset", "stream", "array")


def one_of(choices: str) -> Value:
    listed = words(choices)
    return lambda random: random.choice(listed)


def between(low: int, high: int, scale: int = 1) -> Value:
    return lambda random: b"%d" % (random.randint(low, high) * scale)


def mostly(usual: Value, rare: Value, share: float = 0.85) -> Value:
    return lambda random: (usual if random.random() < share else rare)(random)


def prefixed(prefixes: tuple[bytes, ...], value: Value) -> Value:
    return lambda random: random.choice(prefixes) + value(random)


def own_key(family: str) -> Value:
    return prefixed((family.encode() + b":",), between(0, 4))


def any_key(random: Random) -> bytes:
    return own_key(random.choice(SHARED_FAMILIES))(random)


def odd_text(random: Random) -> bytes:
    # Redis's SORT ALPHA reads up to a NUL, so a text that started with one would tie with "".
    fixed = (b"", b"z\x00\xff\r\n", b"-0", b"007", b"1.0", b"9223372036854775808")
    long = (b"w" * 64, b"w" * 65, b"long" * 50, b"xy" * 2500)
    wide = b"%d" % (random.choice((1, -1)) << random.choice((7, 12, 15, 23, 31, 62)))
    return random.choice((random.choice(fixed), random.choice(long), wide))


def coordinate(centre: float, reach: float) -> Value:
    return lambda random: b"%.6f" % (centre + random.uniform(-reach, reach))


def stream_id(random: Random) -> bytes:
    return b"%d-%d" % (random.randint(0, 30), random.randint(0, 2))


name = mostly(between(-3, 14), prefixed((b"m",), between(0, 14)), 0.55)
member = mostly(name, odd_text, 0.96)
score = mostly(between(-5, 12), one_of("inf -inf +inf 0.5 -2.25 0.1 1e20 1e-7 3.0 1e308"))

SCRIPTS = [
    b"return {KEYS[1], ARGV[1], 1, 2.7, true, false, 'after'}",
    b"return redis.call('GET', KEYS[1])",
    b"return redis.pcall('INCRBY', KEYS[1], ARGV[1])",
    b"redis.call('RPUSH', KEYS[1], ARGV[1]) return redis.call('LRANGE', KEYS[1], 0, -1)",
    b"redis.setresp(3) return redis.call('ZRANGE', KEYS[1], 0, 2, 'WITHSCORES')",
    b"redis.setresp(3) return redis.pcall('ZSCORE', KEYS[1], ARGV[1])",
    b"return redis.call('ZADD', KEYS[1], #ARGV[1] / 4, ARGV[1])",
    b"return redis.pcall('BLPOP', KEYS[1], 0)",
    b"return redis.pcall('HSET', KEYS[1], ARGV[1])",
    b"return {redis.sha1hex(ARGV[1]), cjson.encode({ARGV[1]}), cmsgpack.pack(ARGV)}",
    b"return {tonumber(ARGV[1]), bit.bxor(#ARGV[1], 5), struct.pack('>I2', #ARGV[1])}",
    b"return redis.status_reply('FINE')",
    b"return redis.error_reply('OWN error')",
    b"return {map = {a = {double = 1.5}}}",
    b"return undefined_name",
]

VALUES: dict[str, Value] = {
    **{family: mostly(own_key(family), any_key, 0.97) for family in SHARED_FAMILIES},
    **{
        family: mostly(own_key(family), lambda _: WRONG_TYPE_KEY, 0.97)
        for family in ("lex", "geo", "hll", "produced")
    },
    "key": any_key,
    "sortable": mostly(own_key("list"), mostly(own_key("set"), own_key("zset"), 0.5), 0.4),
    "operand": mostly(own_key("zset"), own_key("set")),
    "member": member,
    "name": name,
    "unique": between(0, 1 << 62),
    "text": mostly(name, odd_text, 0.7),
    "pattern": one_of("* m* ? [0-5]* *1 [^m]* \\* *:[12] s*"),
    "index": mostly(between(-8, 8), one_of("100 -100 9223372036854775807")),
    "count": mostly(between(1, 5), one_of("0 20 1000 -1")),
    "draws": between(-6, 20),
    "integer": mostly(between(-9, 9), one_of("9223372036854775807 -9223372036854775808")),
    "float": mostly(between(-9, 9), one_of("0.5 -1.25 0.1 1e3 3.0e-2 1e17 inf"), 0.5),
    "score": score,
    "score_bound": prefixed((b"", b"", b"("), score),
    "lex_bound": mostly(prefixed((b"[", b"("), name), one_of("- + [ (")),
    "weight": one_of("1 2 -1 0.5 3 inf"),
    "timeout": one_of("0 0.5 1 100"),
    # Lifetimes are far apart, so that clocks a moment apart agree on their order.
    "seconds": mostly(between(1000, 900_000, 1000), one_of("0 -1"), 0.93),
    "millis": mostly(between(1000, 900_000, 1_000_000), one_of("0 -1"), 0.93),
    "at_seconds": mostly(between(FAR_FUTURE, FAR_FUTURE + 4), one_of("1 0"), 0.93),
    "at_millis": mostly(between(FAR_FUTURE, FAR_FUTURE + 4, 1000), one_of("1 0"), 0.93),
    "offset": mostly(between(0, 40), between(0, 3000)),
    "bit": one_of("0 1"),
    "bit_type": one_of("u1 u4 u8 u16 u63 i1 i5 i8 i32 i64"),
    "bit_offset": prefixed((b"", b"#"), between(0, 20)),
    "longitude": mostly(coordinate(13, 2), coordinate(0, 181), 0.9),
    "latitude": mostly(coordinate(38, 2), coordinate(0, 86), 0.9),
    "distance": mostly(between(0, 400), between(0, 900_000)),
    "unit": one_of("m km KM mi ft"),
    "id": mostly(stream_id, between(0, 30)),
    "new_id": mostly(stream_id, lambda random: b"%d-*" % random.randint(0, 30), 0.3),
    "id_bound": mostly(prefixed((b"", b"", b"("), stream_id), one_of("- + 5 20"), 0.6),
    "group": one_of("g1 g1 g2"),
    "consumer": one_of("c1 c2 c3"),
    "position": mostly(between(0, 12), mostly(between(0, 9000), one_of(FAR_INDEXES), 0.6)),
    "ring": between(1, 9),
    "element": mostly(member, one_of("0.5 -1.25 2.0 1e3 -0.0 inf Mixed")),
    "regex": one_of(r"^m [0-9]{2} ^-?1$ m(1|2)+ ^[[:alpha:]]{2,}$ \d\d . x.*y (a)\1"),
    "future": prefixed((FUTURE_MS + b"-",), between(0, 12)),
    "producer": one_of("p1 p1 p2"),
    "sort_by": one_of("nosort string:* hash:*->m1 hash:*->1 missing:*"),
    "sort_get": one_of("# string:* hash:*->m1 hash:*-> constant"),
    "script": lambda random: random.choice(SCRIPTS),
}
